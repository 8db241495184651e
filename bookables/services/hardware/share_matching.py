"""Asks a few share lists about many people, without a query for each person."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from sqlalchemy import ColumnElement, select, true

from bookables import clock
from bookables.core.lifecycle import HOLDING
from bookables.core.sharing import Person, Share, best_share
from bookables.db import db, fetch_rows
from bookables.models.bookings import Booking
from bookables.models.people import User, memberships
from bookables.models.shares import ShareList

_HOLDS_SEATS = User.id.in_(select(Booking.owner_id).where(Booking.state.in_(HOLDING)))


class ShareMatcher:
    """Loads each share list and each person once, and leaves the matching to `core.sharing`."""

    def __init__(self, at: datetime | None = None) -> None:
        """With `at`, the shares that had not yet expired at that time count too."""
        self._now = at or clock.now()
        self._shares: dict[int, tuple[Share, ...]] = {}
        self._people: dict[int, Person] = {}
        self._batches_loaded = 0

    def includes(self, share_list_id: int, user_id: int) -> bool:
        if share_list_id not in self._shares:
            self._shares[share_list_id] = db.session.get_one(ShareList, share_list_id).shares
        if user_id not in self._people:
            self._load(self._next_batch(user_id))
        person = self._people.get(user_id)
        return bool(person and best_share(self._shares[share_list_id], person, self._now))

    def people(self, user_ids: Collection[int]) -> dict[int, Person]:
        """Returns what share lists are matched against for each of these users, by id."""
        self._load(User.id.in_(user_ids))
        return {user_id: self._people[user_id] for user_id in user_ids}

    def _next_batch(self, user_id: int) -> ColumnElement[bool]:
        """Chooses whom to load. Each batch is wider than the last, so three queries are enough.

        Most callers ask about one person. One that loads a ledger goes on to ask about everyone who
        holds seats. One that places a class may ask about anyone.
        """
        self._batches_loaded += 1
        if self._batches_loaded == 1:
            return User.id == user_id
        if self._batches_loaded == 2:
            return (User.id == user_id) | _HOLDS_SEATS
        return true()

    def _load(self, condition: ColumnElement[bool]) -> None:
        query = (
            select(User.id, User.role, User.category_id, memberships.c.group_id)
            .outerjoin(memberships)
            .where(condition)
        )
        group_ids = defaultdict(list)
        for user_id, role, category_id, group_id in fetch_rows(query):
            group_ids[user_id, role, category_id].append(group_id)
        for (user_id, role, category_id), ids in group_ids.items():
            self._people[user_id] = Person(user_id, role, category_id, frozenset(filter(None, ids)))
