"""What would become of a request: it fits, it displaces, or it is short by some seats."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from bookables.core.admission import (
    Code,
    Refusal,
    Situation,
    Start,
    ahead,
    broken_limit,
    plan,
    without_planning,
)
from bookables.core.ledger import Demand
from bookables.core.placement import arrange
from bookables.core.planner.programs import Solver
from bookables.core.spans import Span, peak


class Fit(StrEnum):
    FITS = "fits"
    DISPLACES = "displaces"
    SHORT = "short"
    CLOSED = "closed"
    # Its time happens twice that day.
    AMBIGUOUS = "ambiguous"
    REFUSED = "refused"


@dataclass(frozen=True, slots=True)
class Outlook:
    fit: Fit
    detail: str = ""
    displaces: int = 0
    short_by: int = 0

    @property
    def is_possible(self) -> bool:
        return self.fit in (Fit.FITS, Fit.DISPLACES)


def foresee(situation: Situation, span: Span, start: Start, solve: Solver | None) -> Outlook:
    """The solver is asked only before giving up a date, since a preview has many."""
    asked = len(situation.demands)
    if refusal := broken_limit(situation, span, start):
        if refusal.code is not Code.MAX_ITEMS:
            return Outlook(Fit.REFUSED, refusal.detail)
        items = peak(((other, 1) for other in situation.rule_spans), ahead(situation, span))
        short_by = min(asked, items + asked - situation.rule.max_items)
        return Outlook(Fit.SHORT, refusal.detail, short_by=short_by)
    if without_planning(situation, span, start):
        return Outlook(Fit.FITS)
    found = plan(situation, span, start, None, displacing=False)
    if isinstance(found, Refusal) and found.code is Code.NO_CAPACITY:
        seated = _most_seated(situation, ahead(situation, span))
        if solve:
            found = plan(situation, span, start, solve, displacing=False)
        if isinstance(found, Refusal) and found.code is Code.NO_CAPACITY:
            short_by = max(1, asked - seated)
            room = f"There is room for {asked - short_by} of {asked} desktops."
            return Outlook(Fit.SHORT, room if seated else found.detail, short_by=short_by)
    if not isinstance(found, Refusal):
        return Outlook(Fit.FITS)
    return Outlook(Fit.DISPLACES if found.displaces else Fit.REFUSED, found.detail, found.displaces)


def _most_seated(situation: Situation, span: Span) -> int:
    """By halving, among each set of desktops that reach the same cards."""
    alike = defaultdict(list)
    for demand in situation.demands:
        alike[demand.card_ids].append(demand)
    seated: list[Demand] = []

    def fit(more: Sequence[Demand]) -> bool:
        return bool(arrange(situation.ledger, [*seated, *more], span, None, situation.victims))

    for demands in alike.values():
        works, fails = 0, len(demands) + (len(alike) > 1)
        while fails - works > 1:
            middle = (works + fails) // 2
            works, fails = (middle, fails) if fit(demands[:middle]) else (works, middle)
        seated += demands[:works]
    return len(seated)
