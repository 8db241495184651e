"""The page that lists a person's notices."""

from enum import StrEnum

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import func

from bookables.core.i18n import _
from bookables.db import db
from bookables.models.notices_and_events import Notice
from bookables.services.base import events
from bookables.web.base.formatting import text_of
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table
from bookables.web.bookings.links import booking_url

blueprint = Blueprint("inbox", __name__, url_prefix="/inbox")


class NoticeState(StrEnum):
    NEW = "new"
    READ = "read"


def _link(notice: Notice) -> str | None:
    return request.script_root + notice.path if notice.path else booking_url(notice.booking_id)


@blueprint.get("")
def show() -> ResponseReturnValue:
    notices = events.inbox(actor())
    columns = [
        Column("when", _("When"), lambda n: n.created_at, Notice.created_at, "moment"),
        Column("text", _("Notice"), text_of, Notice.text, link=_link),
        Column(
            "state",
            _("State"),
            lambda n: NoticeState.READ if n.read_at else NoticeState.NEW,
            Notice.read_at,
            "state",
        ),
    ]
    table = Table("inbox", notices, columns, "-when", [Notice.text], tiebreak=Notice.id)
    unread = notices.filter_by(read_at=None).with_only_columns(func.max(Notice.id))
    return table.respond("notifications/inbox.html", newest_unread=db.session.scalar(unread))


@blueprint.post("/read/<id:up_to_id>")
def mark_read(up_to_id: int) -> ResponseReturnValue:
    events.mark_read(actor(), up_to_id)
    return redirect(url_for(".show"), 303)
