"""Stores the readings of how a node's cards are used, and ends sessions that stay idle."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from statistics import mean

from sqlalchemy import bindparam, delete, func, insert, select

from bookables import clock
from bookables.core.lifecycle import EndReason
from bookables.core.messages import Message
from bookables.core.spans import MINUTE
from bookables.db import db, fetch_rows, require_writing
from bookables.models.bookings import Booking
from bookables.models.hardware import Card
from bookables.models.samples import CardSample, SessionSample
from bookables.models.set_aside import Duty
from bookables.services.base import events, isolation
from bookables.services.base.site import get_site
from bookables.services.bookings import transitions
from bookables.services.hardware.allocation import Allocation, SessionShare
from bookables.services.monitoring.guest_drivers import guests_of
from hypervisor.helper.protocol import CardHealth

INTERVAL = timedelta(seconds=30)
# Readings further apart than this say nothing of the time between them.
LONGEST_GAP = 3 * INTERVAL
# A session is idle while it uses less than this percentage of its own share.
IDLE_PERCENT = 5
# The owner is warned this long before an idle session is ended.
IDLE_WARNING = 5 * MINUTE
# Each call deletes at most this many seconds of expired samples, so the write lock is held briefly.
DELETE_BATCH_SECONDS = 600
_ALREADY_SAMPLED = select(CardSample.at).where(
    CardSample.card_id.in_(bindparam("ids")), CardSample.at == bindparam("at")
)
_OLDEST = {table: select(func.min(table.at)) for table in (CardSample, SessionSample)}

# A session's use of one card: the percentage of its share, and MiB of VRAM. None is unknown.
SessionUse = tuple[float | None, int | None]


def record(allocations: Sequence[Allocation], readings: Mapping[Card, CardHealth]) -> None:
    """Stores a sample for each card and session, unless the cards have one for this second."""
    require_writing()
    at = int(clock.now().timestamp())
    card_ids = [allocation.card.id for allocation in allocations]
    if not allocations or fetch_rows(_ALREADY_SAMPLED, ids=card_ids, at=at):
        return
    uses: dict[int, list[SessionUse]] = defaultdict(list)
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
            uses[tenant.booking.id].append(_use_of(tenant, allocation, reading))
    db.session.connection().execute(insert(CardSample), rows)
    isolation.for_each(Duty.MEASURE_SESSIONS, uses, lambda key: _record_session(key, uses[key], at))
    _delete_expired(at)


def _use_of(tenant: SessionShare, allocation: Allocation, reading: CardHealth) -> SessionUse:
    booking, card_percent = tenant.booking, reading.utilisation_percent
    guests = guests_of(booking, reading)
    loads = [g.utilisation_percent for g in guests if g.utilisation_percent is not None]
    memory = [g.memory_used_mib for g in guests if g.memory_used_mib is not None]
    alone = len(allocation.tenants) == 1 and not allocation.card.foreign_devices
    if loads:
        of_card: float = sum(loads)
    elif card_percent is not None and (alone or card_percent == 0):
        # The whole card's load is also this session's if it is alone on the card, or the load is 0.
        of_card = card_percent
    else:
        return None, None
    return min(100, 100 * of_card / (tenant.percent or 100)), sum(memory) if memory else None


def _record_session(booking_id: int, on_each_card: list[SessionUse], at: int) -> None:
    """Stores a session's sample, and updates its busy time and how long it has been idle."""
    booking = db.session.get_one(Booking, booking_id)
    now, session = clock.now(), booking.session
    assert session is not None
    percents = [percent for percent, _ in on_each_card if percent is not None]
    measured = len(percents) == len(on_each_card)
    busy = any(percent >= IDLE_PERCENT for percent in percents)
    since = now - session.measured_at if session.measured_at else None
    if busy or not measured or since is None or not timedelta() <= since <= LONGEST_GAP:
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
        session.busy_seconds += max(0, round(covered.total_seconds()))
        session.last_busy_at = now
    elif not (booking.meeting and now < booking.meeting.starts_at):
        # A desktop that booted ahead of its class does not count as idle before the class starts.
        session.idle_since = session.idle_since or now
        _enforce_idle_timeout(booking)


def _enforce_idle_timeout(booking: Booking) -> None:
    """Warns the owner as the rule's idle limit nears, and ends the session if it stays idle."""
    now, session, minutes = clock.now(), booking.session, booking.rule.idle_minutes
    if not (minutes and booking.is_open and session and session.idle_since):
        return
    lead = min(IDLE_WARNING, minutes * MINUTE / 2)
    if session.idle_warned_at is None:
        if now - session.idle_since >= minutes * MINUTE - lead:
            session.idle_warned_at = now
            warning = Message("booking.idle", desktop=booking.desktop.name, when=now + lead)
            events.notify(booking.owner_id, "idle", warning, booking)
    elif now - session.idle_warned_at >= lead:
        transitions.end(None, booking, Message("cause.idle", count=minutes), EndReason.IDLE)


def _delete_expired(at: int) -> None:
    cutoff = at - get_site().sample_days * 86400
    for table, query in _OLDEST.items():
        ((oldest,),) = fetch_rows(query)
        if oldest is not None and oldest < cutoff:
            old = delete(table).where(table.at < min(cutoff, oldest + DELETE_BATCH_SECONDS))
            db.session.execute(old, execution_options={"synchronize_session": False})
