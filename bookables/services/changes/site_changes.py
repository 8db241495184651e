"""The transaction in which every change that can cost a booking is made.

    with site_change(actor, Message("cause.node_drained"), dry_run=dry_run) as change:
        node.drained = True
    return change.effects

The block only edits the site. When it ends, the site is compared with how it was. Bookings that
can no longer come true are moved, displaced or cancelled, and their owners are told. The effects
are then read from the bookings themselves, so a preview, which is the same block rolled back,
cannot describe anything but what saving does.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import _
from bookables.core.ledger import ALWAYS
from bookables.core.lifecycle import BookingState
from bookables.core.messages import Message
from bookables.db import db, fetch_rows, in_one_part, writing
from bookables.errors import Conflict
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.bookings import access, reseating, waiting_list
from bookables.services.bookings.impact import Effect, ImpactKind
from bookables.services.changes import consequences, site_state
from bookables.services.changes.consequences import RemovedPlan
from bookables.services.changes.site_state import BookingStatus, SiteState
from bookables.services.priorities import effective_rules
from bookables.services.priorities.effective_rules import Shift

# The owners of displaced bookings are told this if the change has no cause, or several.
GENERAL_CAUSE = Message("cause.cards_changed")


@dataclass
class SiteChange:
    """What a change does. Its first three lists are filled in when the outermost block ends."""

    effects: list[Effect] = field(default_factory=list)
    # The groups of people whose rule or limits change.
    shifts: list[Shift] = field(default_factory=list)
    removed_plans: list[RemovedPlan] = field(default_factory=list)
    # Whatever else the admin should know before saving. The block adds these itself.
    notes: list[Message] = field(default_factory=list)
    _causes: list[Message] = field(default_factory=list)
    _card_ids: set[int] = field(default_factory=set)

    def check_cards(self, card_ids: Iterable[int]) -> None:
        """Has every booking on these cards checked, even if a card is out of service just now.

        A change names the cards that it edits, or whose plans it edits.
        """
        self._card_ids.update(card_ids)

    @property
    def fingerprint(self) -> str:
        """A digest that is the same for two changes only if their consequences are the same."""
        shown = (self.effects, self.shifts, self.removed_plans, self.notes)
        return hashlib.sha256(repr(shown).encode()).hexdigest()


NO_EFFECT = SiteChange().fingerprint


class EffectsDiffer(Conflict):
    """A change was not saved, because it would not have done what its preview showed."""

    def __init__(self, change: SiteChange) -> None:
        super().__init__(_("The effect has changed since the preview, so nothing was saved."))
        self.change = change


_current: ContextVar[SiteChange | None] = ContextVar("site_change", default=None)


@contextmanager
def site_change(
    actor: User | None, cause: Message | None = None, *, dry_run: bool = False, expected: str = ""
) -> Iterator[SiteChange]:
    """Runs a block as one transaction, and then deals with the bookings that it has affected.

    `cause` is a sentence that tells the owners of displaced bookings why. A nested block joins the
    outer one, so a page or a route previews a service by calling it inside a dry run. If `expected`
    is the fingerprint of a preview, any other outcome is rolled back and raises `EffectsDiffer`.
    """
    outer = _current.get()
    change = outer or SiteChange()
    if cause and cause not in change._causes:
        change._causes.append(cause)
    if outer:
        assert not (dry_run or expected), "only the outer block can be previewed"
        yield change
        return
    if actor is not None:
        permissions.require_staff(actor)
    with writing(dry_run=dry_run), in_one_part():
        now = clock.now()
        before, bookings = SiteState.read(now), site_state.read_bookings(now)
        token = _current.set(change)
        try:
            yield change
        finally:
            _current.reset(token)
        _follow_through(actor, change, before, bookings, now)
        if expected and change.fingerprint != expected:
            raise EffectsDiffer(change)


def _follow_through(
    actor: User | None,
    change: SiteChange,
    before: SiteState,
    bookings: Mapping[int, BookingStatus],
    now: datetime,
) -> None:
    # Loaded rows do not show bulk writes, or the shares that are deleted along with a group.
    db.session.flush()
    db.session.expire_all()
    after = SiteState.read(now)
    consequences.remove_former_teachers(actor, before, after)
    if after.without_access:
        # They are found again, since a class that has just been handed over has access after all.
        consequences.cancel_bookings(actor, access.bookings_without_access())
    card_ids = change._card_ids | site_state.cards_to_check(before, after)
    change.removed_plans = consequences.remove_unusable_plans(actor, card_ids)
    reseating.reseat(card_ids, change._causes[0] if len(change._causes) == 1 else GENERAL_CAUSE)
    timed = consequences.apply_stricter_timeouts(before, after)
    waiting_list.serve(ALWAYS)
    finishing = consequences.left_to_finish(before, after)
    outcomes = _compare(bookings, site_state.read_bookings(now), finishing, timed)
    change.effects = _describe(actor, outcomes, bookings)
    change.shifts = effective_rules.shifts_between(before.rules, after.rules)


def _compare(
    before: Mapping[int, BookingStatus],
    after: Mapping[int, BookingStatus],
    finishing: Collection[int],
    timed: Collection[int],
) -> dict[int, ImpactKind]:
    """Returns, by booking id, the worst thing that has happened to each affected booking."""
    outcomes = {}
    for key, old in before.items():
        new, running = after.get(key), old.state is BookingState.ACTIVE
        if old.is_ending:
            continue
        if new is None or new.is_ending:
            outcomes[key] = ImpactKind.ENDED if running else ImpactKind.CANCELLED
        elif new.state is BookingState.DISPLACED and old.state is BookingState.CONFIRMED:
            outcomes[key] = ImpactKind.DISPLACED
        elif new.organiser_id != old.organiser_id:
            outcomes[key] = ImpactKind.HANDED_OVER
        elif old.state is BookingState.CONFIRMED and (
            new.card_ids != old.card_ids or new.span.start != old.span.start
        ):
            outcomes[key] = ImpactKind.MOVED
        elif key in timed:
            outcomes[key] = ImpactKind.STRICTER_TIMEOUT
        elif running and key in finishing:
            outcomes[key] = ImpactKind.FINISHES
    return outcomes


def _describe(
    actor: User | None, outcomes: Mapping[int, ImpactKind], before: Mapping[int, BookingStatus]
) -> list[Effect]:
    """Lists the effects by kind and start. A booking that the actor may not see has empty names."""
    if not outcomes:
        return []
    query = (
        select(Booking.id, Desktop.name, User.username)
        .join(Desktop, Desktop.id == Booking.desktop_id)
        .join(User, User.id == Booking.owner_id)
        .where(Booking.id.between(min(outcomes), max(outcomes)))
    )
    if actor is not None:
        query = query.where(permissions.visible_to(actor, Booking.owner_id))
    rank = list(ImpactKind).index
    names = {key: (desktop, owner) for key, desktop, owner in fetch_rows(query)}
    return [
        Effect(key, *names.get(key, ("", "")), before[key].span, outcomes[key])
        for key in sorted(outcomes, key=lambda key: (rank(outcomes[key]), before[key].span, key))
    ]
