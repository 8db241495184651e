"""Works out which rule applies to each person and why, and who gains or loses by a change."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import select, true

from bookables import clock
from bookables.core.i18n import _
from bookables.core.priorities import (
    DEFAULT_FAMILY,
    RuleTerms,
    SharedRule,
    gains_and_losses,
    ranked_rules,
)
from bookables.core.sharing import Person, Role, ShareKind
from bookables.db import db, fetch_rows
from bookables.models.hardware import Resource
from bookables.models.people import Category, User, memberships
from bookables.services.base import permissions
from bookables.services.hardware import catalog
from bookables.services.people import share_lists
from bookables.services.priorities import quota_usage, rules


class Member(NamedTuple):
    """An active user, with only the fields that matching and listing rules need."""

    id: int
    role: Role
    category_id: int
    username: str
    name: str
    category: str
    group_ids: frozenset[int]


@dataclass(frozen=True, slots=True)
class RuleMatch:
    """The rule that applies to a person, if any does, and why it was chosen."""

    rule: RuleTerms | None = None
    # Describes the entry of the rule's share list that matched the person.
    share: str = ""
    # Describes each other rule that matched, and why it was not chosen.
    lost: tuple[str, ...] = ()


@dataclass(frozen=True)
class Limits:
    """What one person may do with the resources of one family."""

    family: str
    match: RuleMatch
    open_resources: list[Resource]
    closed_resources: list[Resource]
    allowances: list[quota_usage.Allowance]


@dataclass
class Shift:
    """A group of people whom a change of rules affects in the same way."""

    family: str
    before: str | None
    after: str | None
    gains: list[str]
    losses: list[str]
    usernames: list[str]


@dataclass(frozen=True)
class RuleSet:
    """The site's rules, and the family that each resource names, as plain values."""

    rules: list[RuleTerms]
    # Maps a resource's id to its family.
    families: Mapping[int, str]

    @classmethod
    def read(cls) -> "RuleSet":
        rows = fetch_rows(select(Resource.id, Resource.family))
        return cls(_terms(), {row.id: row.family for row in rows})


def families() -> list[str]:
    """Returns the families that resources or rules name, with the default family first."""
    named = {*db.session.scalars(select(Resource.family)), *(r.family for r in rules.all_rules())}
    return [DEFAULT_FAMILY, *sorted(named - {DEFAULT_FAMILY})]


def rules_by_user(actor: User, family: str) -> list[tuple[Member, RuleMatch]]:
    """Returns each active user whom the actor may see, with their rule in this family."""
    permissions.require_staff(actor)
    terms, members = _terms(), _members(actor)
    return list(zip(members, _matches(terms, family, members), strict=True))


def limits_of(user: User) -> list[Limits]:
    """Returns the user's rule, resources and remaining quota in each family."""
    terms, by_family = _terms(), defaultdict(list)
    for offer in catalog.offers():
        by_family[offer.resource.family].append(offer.resource)
    found = []
    for family, resources in (by_family or {DEFAULT_FAMILY: []}).items():
        (match,) = _matches(terms, family, [user.person])
        opened = [r for r in resources if permissions.is_shared_with(r.share_list, user)]
        closed = [resource for resource in resources if resource not in opened]
        left = quota_usage.allowances(user.id, match.rule) if match.rule else []
        found.append(Limits(family, match, opened, closed, left))
    return found


def shifts_between(before: RuleSet, after: RuleSet) -> list[Shift]:
    """Returns who gains and who loses when the rules, or the families of resources, change."""
    touched = {rule.family for rule in set(before.rules) ^ set(after.rules)}
    if DEFAULT_FAMILY in touched:
        # Every resource's family can fall back on the default family's rules.
        touched.update(after.families.values())
    pairs = {(before.families.get(key, new), new) for key, new in after.families.items()}
    pairs = {(old, new) for old, new in pairs if old != new} | {(name, name) for name in touched}
    members = _members(None) if pairs else []
    return [
        shift for old, new in sorted(pairs) for shift in _shifts(old, before, new, after, members)
    ]


def _shifts(
    old_family: str, before: RuleSet, family: str, after: RuleSet, members: list[Member]
) -> Iterator[Shift]:
    alike: dict[tuple[int | None, ...], Shift] = {}
    old_matches = _matches(before.rules, old_family, members)
    pairs = zip(old_matches, _matches(after.rules, family, members), strict=True)
    for member, (was, will_be) in zip(members, pairs, strict=True):
        old, new = was.rule, will_be.rule
        key = (old.id if old else None, new.id if new else None)
        if key not in alike:
            names = (old.name if old else None, new.name if new else None)
            alike[key] = Shift(family, *names, *gains_and_losses(old, new), usernames=[])
        alike[key].usernames.append(member.username)
    return (shift for shift in alike.values() if shift.gains or shift.losses)


def _terms() -> list[RuleTerms]:
    return [rule.terms for rule in rules.all_rules()]


def _members(actor: User | None) -> list[Member]:
    groups = defaultdict(set)
    for user_id, group_id in fetch_rows(select(memberships)):
        groups[user_id].add(group_id)
    query = (
        select(User.id, User.role, User.category_id, User.username, User.name, Category.name)
        .join(Category)
        .where(User.active, permissions.visible_to(actor, User.id) if actor else true())
        .order_by(User.username)
    )
    no_groups = frozenset[int]()
    return [
        Member(*row, frozenset(groups[row[0]]) if row[0] in groups else no_groups)
        for row in fetch_rows(query)
    ]


def _matches(
    terms: list[RuleTerms], family: str, persons: Sequence[Person | Member]
) -> list[RuleMatch]:
    """Returns each person's rule.

    Most people match the same shares, so the rule is worked out once for all who are alike.
    """
    now, all_shares = clock.now(), [share for rule in terms for share in rule.shares]
    name_of = share_lists.name_lookup(all_shares)
    named_users = {share.target for share in all_shares if share.kind is ShareKind.USER}
    groups = {share.target for share in all_shares if share.kind is ShareKind.GROUP}
    known: dict[object, RuleMatch] = {}
    found = []
    for person in persons:
        own = person.id if person.id in named_users else None
        key = (own, person.role, person.category_id, person.group_ids & groups)
        if key not in known:
            known[key] = RuleMatch()
            facts = Person(person.id, person.role, person.category_id, person.group_ids)
            if ranked := ranked_rules(terms, family, facts, now):
                winner = ranked[0]
                share = share_lists.share_label(winner.share.kind, name_of(winner.share))
                lost = tuple(_why_lost(loser, winner) for loser in ranked[1:])
                known[key] = RuleMatch(winner.rule, share, lost)
        found.append(known[key])
    return found


def _why_lost(loser: SharedRule, winner: SharedRule) -> str:
    name, priority = loser.rule.name, loser.rule.priority
    if priority < winner.rule.priority:
        return _("%(rule)s (priority %(priority)s)", rule=name, priority=priority)
    if loser.share.specificity < winner.share.specificity:
        return _("%(rule)s (same priority, wider share)", rule=name)
    return _("%(rule)s (same priority, newer rule)", rule=name)
