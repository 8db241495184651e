"""Updates an account at a campus sign-in, and follows the update through to its bookings."""

from contextlib import AbstractContextManager, nullcontext

from bookables.core.messages import Message
from bookables.db import db
from bookables.models.people import User
from bookables.services.changes import stakeholders
from bookables.services.changes.site_changes import site_change
from bookables.services.people import campus_accounts
from bookables.services.people.campus_accounts import CampusPerson
from bookables.services.people.campus_limits import Limits

CAUSE = Message("cause.campus_groups_changed")


def sync_account(person: CampusPerson, limits: Limits | None = None) -> User:
    """Returns the up-to-date account of a person whom the campus has signed in."""
    return campus_accounts.sync_account(person, _regrouping, limits)


def _regrouping(user: User) -> AbstractContextManager[object]:
    """Returns a site change, unless the user has nothing to lose, as at most first sign-ins."""
    has_stake = db.session.scalar(stakeholders.usernames().where(User.id == user.id))
    return site_change(None, CAUSE) if has_stake else nullcontext()
