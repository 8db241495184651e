"""Decides whether a share list includes a person."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Role(StrEnum):
    ADMIN = "admin"
    MANAGER = "manager"
    TEACHER = "teacher"
    USER = "user"


class ShareKind(StrEnum):
    """Whom a share names. The kinds are in order, from the least specific to the most."""

    EVERYONE = "everyone"
    ROLE = "role"
    CATEGORY = "category"
    GROUP = "group"
    USER = "user"


_SPECIFICITY = {kind: rank for rank, kind in enumerate(ShareKind)}


@dataclass(frozen=True, slots=True)
class Person:
    """The facts about a user that a share can match."""

    id: int
    role: Role
    category_id: int | None = None
    group_ids: frozenset[int] = frozenset()


@dataclass(frozen=True, slots=True)
class Share:
    """One entry of a share list."""

    kind: ShareKind
    # The target is a role, or the id of a category, group or user. It is None for everyone.
    target: Role | int | None = None
    expires_at: datetime | None = None

    @property
    def specificity(self) -> int:
        return _SPECIFICITY[self.kind]

    def includes(self, person: Person, now: datetime) -> bool:
        if self.expires_at is not None and self.expires_at <= now:
            return False
        match self.kind:
            case ShareKind.EVERYONE:
                return True
            case ShareKind.ROLE:
                return self.target == person.role
            case ShareKind.CATEGORY:
                return self.target == person.category_id
            case ShareKind.GROUP:
                return self.target in person.group_ids
            case ShareKind.USER:
                return self.target == person.id


EVERYONE = Share(ShareKind.EVERYONE)


def best_share(shares: Iterable[Share], person: Person, now: datetime) -> Share | None:
    """Returns the most specific share that includes the person, or None if no share does."""
    matching = (share for share in shares if share.includes(person, now))
    return max(matching, key=lambda share: share.specificity, default=None)
