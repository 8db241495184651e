"""Which priority rule applies to a person, and which rules may be saved."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from bookables.core.quotas import NO_QUOTA, Quota
from bookables.core.sharing import Person, Share, best_share
from bookables.core.spans import MINUTE, floor_minute

DEFAULT_FAMILY = "default"
LEAST_FORBID_TIME = 30


@dataclass(frozen=True, slots=True)
class RuleTerms:
    """A rule as the checks see it. Ids grow with age. Times are minutes."""

    id: int
    name: str
    family: str
    priority: int
    forbid_time: int
    max_time: int
    max_items: int
    start_now: bool = False
    cooldown: int = 0
    quota: Quota = NO_QUOTA
    shares: tuple[Share, ...] = ()

    def earliest_start(self, now: datetime) -> datetime:
        return floor_minute(now) + self.forbid_time * MINUTE


@dataclass(frozen=True, slots=True)
class Match:
    rule: RuleTerms
    share: Share


def ranked_rules(
    rules: Iterable[RuleTerms], family: str, person: Person, now: datetime
) -> list[Match]:
    """The rules that compete for a person, the winner first."""
    matches = [
        Match(rule, share)
        for rule in rules
        if rule.family in (family, DEFAULT_FAMILY)
        and (share := best_share(rule.shares, person, now))
    ]
    rivals = [match for match in matches if match.rule.family == family] or matches
    return sorted(rivals, key=lambda m: (-m.rule.priority, -m.share.specificity, m.rule.id))


def applicable_rule(
    rules: Iterable[RuleTerms], family: str, person: Person, now: datetime
) -> RuleTerms | None:
    ranked = ranked_rules(rules, family, person, now)
    return ranked[0].rule if ranked else None


def notice_problem(forbid_time: int, max_time: int, *, allow_short_notice: bool) -> str | None:
    """Why a rule with this forbid time may not be saved."""
    if allow_short_notice:
        return None
    if forbid_time < LEAST_FORBID_TIME:
        return f"Forbid time must be at least {LEAST_FORBID_TIME} minutes."
    if forbid_time <= max_time:
        return (
            f"Forbid time must be longer than max time ({max_time} minutes). With less notice "
            "than a booking's length, a GPU could be reserved while an earlier reservation "
            "of it is still running."
        )
    return None
