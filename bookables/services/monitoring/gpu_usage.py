"""Compares the GPU share that was allocated with what was used, and finds where it is wasted."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import func, select

from bookables import clock
from bookables.core.spans import Span
from bookables.db import db
from bookables.models.bookings import Booking
from bookables.models.samples import CardSample, SessionSample
from bookables.services.hardware.allocation import Allocation
from bookables.services.monitoring import sampling
from hypervisor.helper.parsing import series

# A chart has about this many points at most.
POINTS = 240
# Waste is judged over this period. A session is judged only if it has enough readings in it.
WASTE_PERIOD = timedelta(minutes=30)
LEAST_READINGS = 3
# Waste counts as high only if at least this much of the cards is allocated.
HIGH_PERCENT = 50
# Use below this fraction of what is allocated counts as low.
LOW_FRACTION = 0.25

Values = list[float | None]


@dataclass(frozen=True)
class UsageSeries:
    """Percentages allocated and used, at times in POSIX seconds. None means no reading."""

    times: list[int]
    allocated: Values
    used: Values

    @property
    def is_empty(self) -> bool:
        return all(value is None for value in self.allocated)


@dataclass(frozen=True)
class Oversized:
    """A session that uses so little VRAM that a smaller profile would do."""

    booking: Booking
    peak_mib: int
    given_mib: int
    smaller_profile: str


@dataclass(frozen=True)
class Waste:
    """How much of what was allocated lately went unused, and which sessions are the cause."""

    # These two are mean percentages, over the cards whose use was measured.
    allocated: float | None
    used: float | None
    idle: list[Booking]
    oversized: list[Oversized]

    @property
    def is_high(self) -> bool:
        if self.allocated is None or self.used is None:
            return False
        return self.allocated >= HIGH_PERCENT and self.used < self.allocated * LOW_FRACTION


def of_cards(window: Span, card_id: int | None = None) -> UsageSeries:
    """Returns the use of one card, or the mean of all cards if no card is given."""
    step, times = _buckets(window)
    bucket = (CardSample.at // step).label("bucket")
    query = select(bucket, func.avg(CardSample.allocated), func.avg(CardSample.used)).where(
        CardSample.at >= times[0], CardSample.at <= window.end.timestamp()
    )
    if card_id is not None:
        query = query.where(CardSample.card_id == card_id)
    rows = {key * step: values for key, *values in db.session.execute(query.group_by(bucket))}
    allocated, used = ([_rounded(rows.get(at, (None, None))[n]) for at in times] for n in (0, 1))
    return UsageSeries(times, allocated, used)


def of_session(booking: Booking) -> UsageSeries:
    """Returns a session's use, as percentages of its own share of the card."""
    assert booking.session is not None
    window = Span(booking.session.started_at, booking.session.ended_at or clock.now())
    step, times = _buckets(window)
    bucket = (SessionSample.at // step).label("bucket")
    query = select(bucket, func.avg(SessionSample.used)).filter_by(booking_id=booking.id)
    rows = {key * step: used for key, used in db.session.execute(query.group_by(bucket))}
    return UsageSeries(times, [100.0] * len(times), [_rounded(rows.get(at)) for at in times])


def latest() -> dict[int, CardSample]:
    """Returns each card's latest sample, by card id. Cards with no recent sample are left out."""
    fresh = CardSample.at >= (clock.now() - sampling.LONGEST_GAP).timestamp()
    query = select(CardSample).where(fresh, CardSample.at <= clock.now().timestamp())
    return {row.card_id: row for row in db.session.scalars(query.order_by(CardSample.at))}


def waste(allocations: Sequence[Allocation]) -> Waste:
    since = int((clock.now() - WASTE_PERIOD).timestamp())
    means = select(func.avg(CardSample.allocated), func.avg(CardSample.used)).where(
        CardSample.at >= since,
        CardSample.used.is_not(None),
        CardSample.card_id.in_([allocation.card.id for allocation in allocations]),
    )
    allocated, used = db.session.execute(means).one()
    peaks = (
        select(SessionSample.booking_id, func.max(SessionSample.used))
        .add_columns(func.max(SessionSample.vram_used_mib))
        .where(SessionSample.at >= since)
        .group_by(SessionSample.booking_id)
        .having(func.count() >= LEAST_READINGS)
    )
    peak_of = {key: rest for key, *rest in db.session.execute(peaks)}
    idle, oversized = {}, {}
    for allocation in allocations:
        for tenant in allocation.tenants:
            booking = tenant.booking
            percent, mib = peak_of.get(booking.id, (None, None))
            if percent is not None and percent < sampling.IDLE_PERCENT:
                idle[booking.id] = booking
            if mib and len(booking.seats) == 1 and mib < tenant.vram_mib * LOW_FRACTION:
                # The smaller profile must have twice the peak use, and be of the same series.
                fitting = [
                    (row.vram_mib, row.profile)
                    for row in allocation.card.profiles
                    if row.vram_mib and 2 * mib <= row.vram_mib < tenant.vram_mib
                    if series(row.profile) == series(booking.resource.profile)
                ]
                if fitting:
                    oversized[booking.id] = Oversized(
                        booking, mib, tenant.vram_mib, min(fitting)[1]
                    )
    return Waste(_rounded(allocated), _rounded(used), [*idle.values()], [*oversized.values()])


def _buckets(window: Span) -> tuple[int, list[int]]:
    """Returns the length of a chart's steps in seconds, and the start of each step."""
    # A step spans at least two sampling intervals, so that a late reading leaves no false gap.
    step = int(max(window.length / POINTS, 2 * sampling.INTERVAL).total_seconds())
    first, last = int(window.start.timestamp()), int(window.end.timestamp())
    return step, list(range(first // step * step, max(first, last) + 1, step))


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 1)
