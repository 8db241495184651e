"""The page on which admins and managers read the event log."""

from typing import Any

from flask import Blueprint
from flask.typing import ResponseReturnValue
from sqlalchemy import String, cast

from bookables.models.notices_and_events import Event
from bookables.models.people import User
from bookables.services.base import events, permissions
from bookables.services.people import users
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table
from bookables.web.bookings.links import booking_url

blueprint = Blueprint("event_log", __name__, url_prefix="/admin/events")


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = ", ".join(map(str, value)) if isinstance(value, list) else value
    return "none" if text in (None, "") else str(text)


def _changes(event: Event) -> list[str]:
    return [
        f"{key.replace('_', ' ').capitalize()}: {_format_value(old)} → {_format_value(new)}"
        for key, (old, new) in event.changes.items()
    ]


@blueprint.get("")
def index() -> ResponseReturnValue:
    permissions.require_staff(actor())
    visible = events.visible_events(actor())
    query = visible.outerjoin(Event.actor)
    columns = [
        Column("when", "When", lambda event: event.at, Event.at, "second"),
        Column("who", "Who", lambda e: e.actor.username if e.actor else "The site", User.username),
        Column(
            "what", "What", lambda e: e.text, Event.text, link=lambda e: booking_url(e.booking_id)
        ),
        Column("changes", "Old and new values", _changes, style="lines"),
    ]

    def by_or_about(username: str) -> Any:
        user = users.find_user(username)
        return (Event.actor_id == user.id) | (Event.subject_id == user.id) if user else Event.id < 0

    filters = [
        Filter("from", "From", lambda at: Event.at >= at, is_time=True),
        Filter("to", "To", lambda at: Event.at < at, is_time=True),
        Filter("person", "By or about", by_or_about),
    ]
    search = [Event.text, User.username, cast(Event.changes, String)]
    table = Table("events", query, columns, "-when", search, filters, Event.id, unjoined=visible)
    return table.respond("admin/event_log.html")
