"""What is free, for the API and for a desktop's calendar."""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from sqlalchemy import select

from bookables.core.availability import free_seats
from bookables.core.placement import Demand
from bookables.core.spans import Load, Span, levels
from bookables.core.text import is_plain
from bookables.db import db
from bookables.errors import Invalid
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node, Resource
from bookables.models.people import User
from bookables.services import access, capacity

LONGEST_RANGE = timedelta(days=366)


class Shade(StrEnum):
    PAST = "past"
    TOO_SOON = "too_soon"
    FULL = "full"
    RULE_FULL = "rule_full"
    FREE = "free"


@dataclass(frozen=True)
class Stretch:
    span: Span
    shade: Shade


def check_window(window: Span) -> None:
    if window.end <= window.start:
        raise Invalid({"to": "The end of the range must be after its start."})
    if window.length > LONGEST_RANGE:
        raise Invalid({"to": f"Ask for at most {LONGEST_RANGE.days} days at a time."})


def seats_of_profile(actor: User, profile: str, window: Span) -> list[Load]:
    check_window(window)
    query = select(Resource).filter_by(profile=profile)
    resource = db.session.scalar(query) if is_plain(profile) else None
    if not resource or not (actor.is_admin or access.is_shared_with(resource.share_list, actor)):
        raise Invalid({"profile": "No profile of that name is open to you."})
    ledger = capacity.load_ledger(db.session.scalars(select(Node)).all(), window)
    demand = Demand(profile, frozenset(card.id for card in ledger.cards))
    return free_seats(ledger, demand, window)


def shading(desktop: Desktop, window: Span) -> list[Stretch]:
    """Stretches that cover the window. Raises `Refused` if the owner cannot book at all."""
    check_window(window)
    situation = capacity.load_situation(desktop, window)
    now, rule = situation.now, situation.rule
    opens = max(now, rule.earliest_start(now))
    stretches = [
        Stretch(span.clipped(window), shade)
        for span, shade in (
            (Span(window.start, now), Shade.PAST),
            (Span(now, opens), Shade.TOO_SOON),
        )
        if span.start < span.end and span.overlaps(window)
    ]
    if opens >= window.end:
        return stretches
    rest = Span(max(opens, window.start), window.end)
    seats = free_seats(situation.ledger, situation.demand, rest)
    items = levels(((span, 1) for span in situation.rule_spans), rest)
    # A full rule weighs 2 and full cards 1, so that their sum tells which applies.
    closed = [(span, 1) for span, free in seats if not free]
    closed += [(span, 2) for span, used in items if used >= rule.max_items]
    shades = (Shade.FREE, Shade.FULL, Shade.RULE_FULL, Shade.RULE_FULL)
    return stretches + [Stretch(span, shades[weight]) for span, weight in levels(closed, rest)]
