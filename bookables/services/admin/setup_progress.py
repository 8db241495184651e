"""Tracks which of the first setup steps a new site has completed."""

from dataclasses import dataclass

from sqlalchemy import Select, func, select

from bookables.db import db
from bookables.models.desktops import Desktop
from bookables.models.hardware import CardProfile, Node
from bookables.models.people import User


@dataclass(frozen=True)
class Progress:
    # The id of the first node that was added, if there is one.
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

    return Progress(
        node_id=db.session.scalar(select(func.min(Node.id))),
        profile=exists(select(CardProfile.id).filter_by(enabled=True)),
        people=exists(select(User.id).offset(1)),
        desktop=exists(select(Desktop.id)),
    )
