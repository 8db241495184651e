"""Stores a node's readings of use, and ends idle sessions. Call inside `writing`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from statistics import mean

from sqlalchemy import bindparam, delete, func, insert, select

from bookables import clock
from bookables.core.lifecycle import EndReason
from bookables.core.spans import MINUTE
from bookables.core.wallclock import say_clock
from bookables.db import db, fetch_rows
from bookables.models.bookings import Booking
from bookables.models.hardware import Card
from bookables.models.samples import CardSample, SessionSample
from bookables.services.base import events
from bookables.services.base.site import get_site, zone_of
from bookables.services.bookings import transitions
from bookables.services.hardware.allocation import Allocation, Tenancy
from hypervisor.helper.wire import CardHealth

INTERVAL = timedelta(seconds=30)
# Readings further apart than this say nothing of the time between them.
LONGEST_GAP = 3 * INTERVAL
# Of the session's own share.
IDLE_PERCENT = 5
IDLE_WARNING = 5 * MINUTE
# Each round deletes at most this much of the oldest readings, to keep the lock briefly.
TRIMMED_SECONDS = 600
_TAKEN = select(CardSample.at).where(
    CardSample.card_id.in_(bindparam("ids")), CardSample.at == bindparam("at")
)
_OLDEST = {table: select(func.min(table.at)) for table in (CardSample, SessionSample)}

Use = tuple[float | None, int | None]


def record(allocations: Sequence[Allocation], readings: Mapping[Card, CardHealth]) -> None:
    at = int(clock.now().timestamp())
    card_ids = [allocation.card.id for allocation in allocations]
    if not allocations or fetch_rows(_TAKEN, ids=card_ids, at=at):
        return
    uses: dict[Booking, list[Use]] = defaultdict(list)
    rows = []
    for allocation in allocations:
        reading = readings.get(allocation.card) or CardHealth("", "")
        rows.append(
            {
                "card_id": allocation.card.id,
                "at": at,
                "allocated": allocation.percent,
                "used": reading.utilisation_percent,
                "vram_allocated_mib": allocation.vram_mib,
                "vram_used_mib": reading.memory_used_mib,
                "celsius": reading.celsius,
            }
        )
        for tenant in allocation.tenants:
            uses[tenant.booking].append(_use_of(tenant, allocation, reading))
    db.session.connection().execute(insert(CardSample), rows)
    for booking, on_each_card in uses.items():
        _follow(booking, on_each_card, at)
    _trim(at)


def _use_of(tenant: Tenancy, allocation: Allocation, reading: CardHealth) -> Use:
    booking, card_percent = tenant.booking, reading.utilisation_percent
    names = {booking.desktop.uuid, *(device.uuid for device in booking.live_devices)}
    guests = [guest for guest in reading.guests if names & {guest.vm_id, guest.device_id}]
    loads = [g.utilisation_percent for g in guests if g.utilisation_percent is not None]
    memory = [g.memory_used_mib for g in guests if g.memory_used_mib is not None]
    alone = len(allocation.tenants) == 1 and not allocation.card.foreign_devices
    if loads:
        of_card: float = sum(loads)
    elif card_percent is not None and (alone or card_percent == 0):
        # The card's own figure says something of one session only in these two cases.
        of_card = card_percent
    else:
        return None, None
    return min(100, 100 * of_card / (tenant.percent or 100)), sum(memory) if memory else None


def _follow(booking: Booking, on_each_card: list[Use], at: int) -> None:
    now, session = clock.now(), booking.session
    assert session is not None
    percents = [percent for percent, _ in on_each_card if percent is not None]
    measured = len(percents) == len(on_each_card)
    busy = any(percent >= IDLE_PERCENT for percent in percents)
    since = now - session.measured_at if session.measured_at else None
    if busy or not measured or since is None or since > LONGEST_GAP:
        session.idle_since = session.idle_warned_at = None
    if not measured:
        return
    memory = [mib for _, mib in on_each_card if mib is not None]
    used = {"used": mean(percents), "vram_used_mib": sum(memory) if memory else None}
    db.session.add(SessionSample(booking_id=booking.id, at=at, **used))
    session.measured_at, session.busy_seconds = now, session.busy_seconds or 0
    if busy:
        covered = (
            since if since and since <= LONGEST_GAP else min(INTERVAL, now - session.started_at)
        )
        session.busy_seconds += round(covered.total_seconds())
        session.last_busy_at = now
    elif not (booking.meeting and now < booking.meeting.starts_at):
        # A desktop that booted ahead of its class is not idle until the bell.
        session.idle_since = session.idle_since or now
        _enforce_idle_timeout(booking)


def _enforce_idle_timeout(booking: Booking) -> None:
    now, session, minutes = clock.now(), booking.session, booking.rule.idle_minutes
    if not (minutes and booking.is_open and session and session.idle_since):
        return
    lead = min(IDLE_WARNING, minutes * MINUTE / 2)
    if session.idle_warned_at is None:
        if now - session.idle_since >= minutes * MINUTE - lead:
            session.idle_warned_at = now
            moment = say_clock(now + lead, zone_of(booking.owner))
            text = (
                f"{booking.desktop.name} has an idle GPU. Unless you use it, it stops at {moment}."
            )
            events.notify(booking.owner_id, "idle", text, booking)
    elif now - session.idle_warned_at >= lead:
        transitions.end(None, booking, f"Its GPU was idle for {minutes} minutes.", EndReason.IDLE)


def _trim(at: int) -> None:
    cutoff = at - get_site().sample_days * 86400
    for table, query in _OLDEST.items():
        ((oldest,),) = fetch_rows(query)
        if oldest is not None and oldest < cutoff:
            old = delete(table).where(table.at < min(cutoff, oldest + TRIMMED_SECONDS))
            db.session.execute(old, execution_options={"synchronize_session": False})
