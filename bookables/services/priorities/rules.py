"""Reading, saving and deleting priority rules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise

from sqlalchemy import func, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.lifecycle import HOLDING
from bookables.core.messages import Message
from bookables.core.priorities import (
    DEFAULT_FAMILY,
    RuleTerms,
    applicable_rule,
    forbid_time_problem,
)
from bookables.core.spans import Span, levels, peak
from bookables.core.text import number_problem, text_problem
from bookables.db import cached_time, db, fetch_rows, writing
from bookables.errors import NotFound, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.models.rules import Rule
from bookables.models.shares import ShareList
from bookables.services.base import events, permissions
from bookables.services.base.site import get_site
from bookables.services.people import share_lists
from bookables.services.people.share_lists import ShareNames

YEAR_MINUTES = 366 * 24 * 60
_NOT_DELETED = (
    select(Rule)
    .filter_by(deleted_at=None)
    .options(joinedload(Rule.share_list))
    .order_by(Rule.family, Rule.priority.desc(), Rule.id)
)
RANGES = {
    "priority": (0, 1_000_000),
    "forbid_time": (0, 2 * YEAR_MINUTES),
    "max_time": (1, YEAR_MINUTES),
    "max_items": (0, 1_000_000),
    "cooldown": (0, YEAR_MINUTES),
    "idle_minutes": (5, YEAR_MINUTES),
    "no_show_minutes": (1, 24 * 60),
    "no_gpu_minutes": (5, YEAR_MINUTES),
    "no_gpu_items": (0, 1_000_000),
    "max_upcoming": (1, 1_000_000),
    "max_gpus": (1, 1_000_000),
    "weekly_hours": (1, 1_000_000),
    "days_ahead": (1, 3660),
}


@dataclass(frozen=True)
class RuleDraft:
    name: str
    description: str = ""
    family: str = DEFAULT_FAMILY
    priority: int = 100
    forbid_time: int = 180
    max_time: int = 120
    max_items: int = 1000
    start_now: bool = False
    cooldown: int = 0
    idle_minutes: int | None = None
    no_show_minutes: int | None = None
    no_gpu_minutes: int | None = None
    no_gpu_items: int = 10
    max_upcoming: int | None = None
    max_gpus: int | None = None
    weekly_hours: int | None = None
    days_ahead: int | None = None

    @classmethod
    def of(cls, rule: Rule) -> "RuleDraft":
        return cls(**{field.name: getattr(rule, field.name) for field in fields(cls)})


def all_rules() -> Sequence[Rule]:
    return db.session.scalars(_NOT_DELETED).unique().all()


def find_rule(name: str) -> Rule | None:
    return db.session.scalar(select(Rule).filter_by(name=name, deleted_at=None))


def get_rule(actor: User | None, rule_id: int) -> Rule:
    permissions.require_admin(actor)
    rule = db.session.get(Rule, rule_id)
    if rule is None or rule.deleted_at:
        raise NotFound(_("There is no such rule."))
    return rule


def rule_for(user: User, resource: Resource) -> RuleTerms | None:
    """Returns the rule that applies now to the user's bookings of this resource, if any."""
    terms = [rule.terms for rule in all_rules()]
    return applicable_rule(terms, resource.family, user.person, clock.now())


def save_rule(
    actor: User | None, rule_id: int | None, draft: RuleDraft, share: ShareNames | None
) -> tuple[Rule, bool]:
    """Creates or changes a rule. Returns the rule, and whether anything changed.

    If `share` is None, the rule keeps its share list.
    """
    with writing():
        permissions.require_admin(actor)
        _check(rule_id, draft)
        if rule_id is None:
            rule, changes = Rule(**asdict(draft), share_list=ShareList()), {}
            db.session.add(rule)
        else:
            rule = get_rule(actor, rule_id)
            changes = events.assign(rule, asdict(draft))
        if share is not None:
            changes |= share_lists.replace(rule.share_list, share)
        changed = rule_id is None or bool(changes)
        if changed:
            key = "site_event.rule_created" if rule_id is None else "site_event.rule_changed"
            events.log(actor, Message(key, rule=rule.name), changes=changes)
        db.session.flush()
        return rule, changed


def delete_rule(actor: User, rule_id: int) -> None:
    """Marks the rule as deleted. Its bookings remain, and still show its name."""
    with writing():
        rule = get_rule(actor, rule_id)
        rule.deleted_at = clock.now()
        events.log(actor, Message("site_event.rule_deleted", rule=rule.name))


def items_in_use(days: int = 7) -> dict[int, list[int]]:
    """Returns, by rule id, the number of items in use now and then each day's peak from today."""
    now, zone = clock.now(), get_site().zone
    today = datetime.combine(now.astimezone(zone).date(), time(), zone)
    edges = [now, *((today + timedelta(days=n + 1)).astimezone(UTC) for n in range(days))]
    windows = [Span(now, now + timedelta.resolution), *(Span(*pair) for pair in pairwise(edges))]
    query = (
        select(Booking.rule_id, cached_time(Booking.starts_at), cached_time(Booking.ends_at))
        .add_columns(func.count())
        .where(Booking.state.in_(HOLDING), Booking.ends_at > now, Booking.starts_at < edges[-1])
        .group_by(Booking.ends_at, Booking.starts_at, Booking.rule_id)
    )
    loads = defaultdict(list)
    for rule_id, start, end, items in fetch_rows(query):
        loads[rule_id].append((Span(start, end), items))
    steps = {rule.id: list(levels(loads[rule.id], Span(now, edges[-1]))) for rule in all_rules()}
    return {key: [peak(each, window) for window in windows] for key, each in steps.items()}


def bookings_over_limit(rule: Rule) -> list[tuple[Booking, str]]:
    """Returns the rule's bookings that exceed its limits, each with the reason.

    Such bookings can exist because changing a rule cancels nothing.
    """
    query = select(Booking).where(Booking.rule_id == rule.id, Booking.state.in_(HOLDING))
    bookings = db.session.scalars(query.order_by(Booking.starts_at)).all()
    loads = [(booking.span, 1) for booking in bookings]
    can_be_full = len(bookings) > rule.max_items
    over = []
    for booking in bookings:
        if booking.span.minutes > rule.max_time:
            over.append((booking, _("longer than max time")))
        elif can_be_full and peak(loads, booking.span) > rule.max_items:
            over.append((booking, _("more desktops than max items")))
    return over


def _check(rule_id: int | None, draft: RuleDraft) -> None:
    numbers = {name: value for name in RANGES if (value := getattr(draft, name)) is not None}
    problems = {name: number_problem(value, *RANGES[name]) for name, value in numbers.items()}
    problems["name"] = text_problem(draft.name, max_lengths.NAME)
    problems["description"] = text_problem(
        draft.description, max_lengths.DESCRIPTION, required=False
    )
    problems["family"] = text_problem(draft.family, max_lengths.NAME)
    if not problems["name"] and (other := find_rule(draft.name)) and other.id != rule_id:
        problems["name"] = _("Another rule has this name.")
    problems["forbid_time"] = problems["forbid_time"] or forbid_time_problem(
        draft.forbid_time, draft.max_time, allow_short_notice=get_site().allow_short_notice
    )
    if draft.days_ahead and draft.days_ahead * 24 * 60 <= draft.forbid_time:
        problems["days_ahead"] = _("This must reach beyond the forbid time.")
    raise_if_invalid(problems)
