"""Tracks which of the first setup steps a new site has completed."""

from dataclasses import dataclass

from sqlalchemy import Select, select

from bookables.db import db
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card, CardProfile, Node
from bookables.models.people import User


@dataclass(frozen=True)
class Progress:
    # The node on which to enable profiles: the newest of those that answer and have cards, or
    # else of any.
    node_id: int | None
    profile: bool
    people: bool
    desktop: bool

    @property
    def complete(self) -> bool:
        return self.node_id is not None and self.profile and self.people and self.desktop


def progress() -> Progress:
    def exists(query: Select[int]) -> bool:
        return db.session.scalar(query.limit(1)) is not None

    nodes = select(Node.id).filter_by(deleted_at=None)
    best_first = (~Node.cards.any(~Card.removed), Node.error.is_not(None), Node.id.desc())
    return Progress(
        node_id=db.session.scalar(nodes.order_by(*best_first).limit(1)),
        profile=exists(select(CardProfile.id).filter_by(enabled=True)),
        people=exists(select(User.id).offset(1)),
        desktop=exists(select(Desktop.id)),
    )
