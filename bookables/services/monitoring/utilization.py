"""Charts the cards held against the cards available, for each model.

The past comes from counts that are stored as time passes. The future is worked out from bookings
and plans.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from sqlalchemy import func, select

from bookables import clock
from bookables.core.lifecycle import HOLDING
from bookables.core.spans import MINUTE, Span
from bookables.db import cached_time, db, fetch_all, fetch_rows, writing
from bookables.models.bookings import Booking, Seat
from bookables.models.fleets import CapacitySample
from bookables.models.people import User
from bookables.models.plans import Plan
from bookables.services.base import permissions
from bookables.services.capacity import availability
from bookables.services.monitoring import card_status
from bookables.services.monitoring.card_status import CardUse, Use

# Counts are stored for each quarter of an hour, which is this many seconds.
QUARTER_HOUR_SECONDS = 900
MOST_POINTS = 750
# A chart's step is one of these numbers of quarters: the shortest that keeps to `MOST_POINTS`.
_STEPS = (1, 2, 4, 8, 12, 24, 48)

# There is one value for each step, which is None where it is not known.
Values = list[float | None]


@dataclass(frozen=True)
class ModelSeries:
    model: str
    held: Values
    available: Values
    simulated: bool


@dataclass(frozen=True)
class Chart:
    # The start of each step, in POSIX seconds.
    times: list[int]
    step_seconds: int
    series: list[ModelSeries]


def count_cards() -> None:
    """Adds the cards that are held and available now to this quarter's counts.

    The scheduler calls it each minute. Cards whose state is unknown are left out, so a model with
    only such cards gets no count.
    """
    by_model = defaultdict(list)
    for each in card_status.of_every_card():
        if each.known:
            by_model[each.card.model].append(each.use)
    if not by_model:
        return
    quarter = int(clock.now().timestamp()) // QUARTER_HOUR_SECONDS
    with writing():
        for model, uses in by_model.items():
            row = db.session.get(CapacitySample, (quarter, model)) or CapacitySample(
                quarter=quarter, model=model, counts=0, held=0, available=0
            )
            row.counts += 1
            row.held += uses.count(Use.HELD)
            row.available += len(uses) - uses.count(Use.UNSCHEDULABLE)
            db.session.add(row)


def chart(actor: User, window: Span, cards: list[CardUse] | None = None) -> Chart:
    """Returns the chart for a window. Each value is the mean number of cards over its step."""
    permissions.require_admin(actor)
    availability.check_window(window)
    cards = card_status.of_every_card() if cards is None else cards
    quarters = window.length.total_seconds() / QUARTER_HOUR_SECONDS
    size = next(size for size in _STEPS if quarters / size <= MOST_POINTS)
    step = size * QUARTER_HOUR_SECONDS
    first = int(window.start.timestamp()) // step
    times = list(range(first * step, int(window.end.timestamp()), step))
    simulated = {each.card.model for each in cards if each.card.simulated}
    series: dict[str, ModelSeries] = {}

    def series_of(model: str) -> ModelSeries:
        if model not in series:
            gaps: Values = [None] * len(times)
            series[model] = ModelSeries(model, gaps, list(gaps), model in simulated)
        return series[model]

    for model, values in _booked(cards, times, step).items():
        for index, held, available in values:
            series_of(model).held[index], series_of(model).available[index] = held, available
    sample = CapacitySample
    index_of = ((sample.quarter - first * size) // size).label("step")
    counted = (
        select(sample.model, index_of, func.sum(sample.counts))
        .add_columns(func.sum(sample.held), func.sum(sample.available))
        .where(sample.quarter >= first * size, sample.quarter < (first + len(times)) * size)
        .group_by(sample.model, "step")
    )
    for model, index, counts, held, available in db.session.connection().execute(counted):
        one = series_of(model)
        one.held[index], one.available[index] = (
            round(held / counts, 2),
            round(available / counts, 2),
        )
    for each in cards:
        if not each.card.removed:
            series_of(each.card.model)
    return Chart(times, step, [series[model] for model in sorted(series)])


def _booked(
    cards: list[CardUse], times: list[int], step: int
) -> dict[str, list[tuple[int, float, float]]]:
    """Returns, for each model, the index of each future step with its cards held and available."""
    if not times:
        return {}
    origin, end = max(int(clock.now().timestamp()) // 60 * 60, times[0]), times[-1] + step
    if origin >= end:
        return {}
    ahead = Span(datetime.fromtimestamp(origin, UTC), datetime.fromtimestamp(end, UTC))
    length = ahead.length // MINUTE
    steps = [
        (index, max(0, at - origin) // 60, (at + step - origin) // 60)
        for index, at in enumerate(times)
        if at + step > origin
    ]
    holds, pins, blocks = _spans_by_card(ahead)
    sums: dict[str, list[list[int]]] = {}
    for each in cards:
        card = each.card
        if card.unreadable:
            continue
        totals = sums.setdefault(card.model, [[0] * len(steps), [0] * len(steps)])
        if each.lasting:
            continue
        # Each array has one byte for each minute, which is 1 while the card is held, or available.
        held, available = bytearray(length), bytearray([not card.planned_only]) * length
        _fill(available, pins[card.id], 1)
        _fill(held, holds[card.id], 1)
        _fill(available, blocks[card.id], 0)
        _fill(held, blocks[card.id], 0)
        for total, minutes in zip(totals, (held, available), strict=True):
            total[:] = [
                before + minutes.count(1, start, stop)
                for before, (_, start, stop) in zip(total, steps, strict=True)
            ]
    return {
        model: [
            (index, round(held / (stop - start), 2), round(available / (stop - start), 2))
            for (index, start, stop), held, available in zip(steps, *totals, strict=True)
        ]
        for model, totals in sums.items()
    }


_ByCard = dict[int, list[tuple[int, int]]]


def _spans_by_card(ahead: Span) -> tuple[_ByCard, _ByCard, _ByCard]:
    """Returns each card's bookings, pinned plans and blocks, in minutes from the span's start."""

    @cache
    def minute(moment: datetime) -> int:
        return (min(max(moment, ahead.start), ahead.end) - ahead.start) // MINUTE

    booked = (
        select(Seat.card_id, cached_time(Booking.starts_at), cached_time(Booking.ends_at))
        .select_from(Booking)
        .join(Seat)
        .where(Booking.state.in_(HOLDING), Booking.ends_at > ahead.start)
        .where(Booking.starts_at < ahead.end)
        .distinct()
    )
    holds, pins, blocks = (defaultdict[int, list[tuple[int, int]]](list) for _ in range(3))
    for card_id, start, end in fetch_rows(booked):
        holds[card_id].append((minute(start), minute(end)))
    for plan in fetch_all(
        select(Plan).where(Plan.ends_at > ahead.start, Plan.starts_at < ahead.end)
    ):
        kind = pins if plan.profile else blocks
        kind[plan.card_id].append((minute(plan.starts_at), minute(plan.ends_at)))
    return holds, pins, blocks


def _fill(minutes: bytearray, spans: Iterable[tuple[int, int]], value: int) -> None:
    byte = bytes([value])
    for start, stop in spans:
        minutes[start:stop] = byte * (stop - start)
