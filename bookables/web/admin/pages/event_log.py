"""The page on which admins and managers read the event log."""

from typing import Any

from flask import Blueprint
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import aliased

from bookables.core.i18n import _, pgettext
from bookables.models.notices_and_events import Event
from bookables.models.people import User
from bookables.services.base import events, permissions
from bookables.services.people import users
from bookables.web.base.formatting import change_lines, text_of
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table
from bookables.web.bookings.links import booking_url

blueprint = Blueprint("event_log", __name__, url_prefix="/admin/events")


@blueprint.get("")
def index() -> ResponseReturnValue:
    permissions.require_staff(actor())
    visible = events.visible_events(actor())
    subject = aliased(User)
    query = visible.outerjoin(Event.actor).outerjoin(subject, Event.subject)
    columns = [
        Column("when", _("When"), lambda event: event.at, Event.at, "second"),
        Column(
            "who", _("Who"), lambda e: e.actor.username if e.actor else _("The site"), User.username
        ),
        Column(
            "about",
            pgettext("an event", "About"),
            lambda e: e.subject and e.subject.username,
            subject.username,
        ),
        Column("what", _("What"), text_of, Event.text, link=lambda e: booking_url(e.booking_id)),
        Column("changes", _("Old and new values"), change_lines, style="lines"),
    ]

    def by_or_about(username: str) -> Any:
        user = users.find_user(username)
        return (Event.actor_id == user.id) | (Event.subject_id == user.id) if user else Event.id < 0

    filters = [
        Filter("from", _("From"), lambda at: Event.at >= at, is_time=True),
        Filter("to", _("To"), lambda at: Event.at < at, is_time=True),
        Filter("person", _("By or about"), by_or_about),
    ]
    search = [events.mentioning]
    table = Table("events", query, columns, "-when", search, filters, Event.id, unjoined=visible)
    return table.respond("admin/event_log.html")
