"""Which priority rule applies to a person, and which rules may be saved."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from bookables.core.i18n import _
from bookables.core.quotas import NO_QUOTA, Quota
from bookables.core.sharing import Person, Share, best_share
from bookables.core.spans import MINUTE, floor_minute

DEFAULT_FAMILY = "default"
MIN_FORBID_TIME = 30


@dataclass(frozen=True, slots=True)
class RuleTerms:
    """A priority rule as plain values. Times are in minutes, and a newer rule has a higher id."""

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
    no_show_minutes: int | None = None
    idle_minutes: int | None = None
    no_gpu_minutes: int | None = None
    no_gpu_items: int = 0

    def earliest_start(self, now: datetime) -> datetime:
        """Returns the first start that the forbid time allows. Seconds on the clock are ignored."""
        return floor_minute(now) + self.forbid_time * MINUTE


@dataclass(frozen=True, slots=True)
class SharedRule:
    """A rule that is shared with a person, and the share through which it applies to them."""

    rule: RuleTerms
    share: Share


def ranked_rules(
    rules: Iterable[RuleTerms], family: str, person: Person, now: datetime
) -> list[SharedRule]:
    """Returns the family's rules that are shared with the person, with the one that applies first.

    If the family has none, the default family's are used. The highest priority wins, then the more
    specific share, then the older rule.
    """
    matches = [
        SharedRule(rule, share)
        for rule in rules
        if rule.family in (family, DEFAULT_FAMILY)
        and (share := best_share(rule.shares, person, now))
    ]
    candidates = [match for match in matches if match.rule.family == family] or matches
    return sorted(candidates, key=lambda m: (-m.rule.priority, -m.share.specificity, m.rule.id))


def applicable_rule(
    rules: Iterable[RuleTerms], family: str, person: Person, now: datetime
) -> RuleTerms | None:
    ranked = ranked_rules(rules, family, person, now)
    return ranked[0].rule if ranked else None


def forbid_time_problem(forbid_time: int, max_time: int, *, allow_short_notice: bool) -> str | None:
    """Returns why a rule with this forbid time may not be saved, or None if it may."""
    if allow_short_notice:
        return None
    way_out = _("To allow it, turn on the site setting Allow short notice (allow_short_notice).")
    if forbid_time < MIN_FORBID_TIME:
        return _(
            "Forbid time must be at least %(min_forbid_time)s minutes. %(way_out)s",
            min_forbid_time=MIN_FORBID_TIME,
            way_out=way_out,
        )
    if forbid_time <= max_time:
        return _(
            "Forbid time must be longer than max time (%(max_time)s minutes). With less "
            "notice than a booking's length, a GPU could be reserved while an earlier "
            "reservation of it is still running. %(way_out)s",
            max_time=max_time,
            way_out=way_out,
        )
    return None


def gains_and_losses(old: RuleTerms | None, new: RuleTerms | None) -> tuple[list[str], list[str]]:
    """Returns what a person gains and loses when `new` applies to them instead of `old`."""
    if old is None or new is None:
        return [_("can book")] * (new is not None), [_("can no longer book")] * (old is not None)
    # The sign is 1 if a higher value is better for the person, and -1 if a lower one is.
    limits = [
        (_("priority"), 1, old.priority, new.priority),
        (_("forbid time"), -1, old.forbid_time, new.forbid_time),
        (_("max time"), 1, old.max_time, new.max_time),
        (_("max items"), 1, old.max_items, new.max_items),
        (_("cool-down"), -1, old.cooldown, new.cooldown),
        (_("no-show timeout"), 1, old.no_show_minutes, new.no_show_minutes),
        (_("idle timeout"), 1, old.idle_minutes, new.idle_minutes),
        (_("minutes without a GPU"), 1, old.no_gpu_minutes or 0, new.no_gpu_minutes or 0),
        (_("desktops without a GPU"), 1, old.no_gpu_items, new.no_gpu_items),
        (_("upcoming bookings"), 1, old.quota.max_upcoming, new.quota.max_upcoming),
        (_("GPUs at once"), 1, old.quota.max_gpus, new.quota.max_gpus),
        (_("GPU hours a week"), 1, old.quota.weekly_hours, new.quota.weekly_hours),
        (_("days ahead"), 1, old.quota.days_ahead, new.quota.days_ahead),
    ]
    gains: list[str] = []
    losses: list[str] = []
    for name, sign, was, will_be in limits:
        if was != will_be:
            better = will_be is None or (was is not None and (will_be - was) * sign > 0)
            shown = (_("no limit") if value is None else str(value) for value in (was, will_be))
            (gains if better else losses).append(f"{name} {' → '.join(shown)}")
    if old.start_now != new.start_now:
        (gains if new.start_now else losses).append(_("Start now"))
    return gains, losses
