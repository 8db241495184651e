"""Serves calendar feeds, and the page on which a person manages their feeds' addresses."""

from flask import Blueprint, Response, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _
from bookables.core.text import MAX_INTEGER
from bookables.db import fetch_all
from bookables.services.series import calendar_feeds
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table

blueprint = Blueprint("feeds", __name__)


def feed_url(secret: str) -> str:
    return url_for("feeds.read", secret=secret, _external=True)


@blueprint.get("/feeds/<secret>.ics")
def read(secret: str) -> ResponseReturnValue:
    response = Response(calendar_feeds.publish(secret, request.url_root), mimetype="text/calendar")
    response.add_etag()
    return response.make_conditional(request)


@blueprint.route("/account/feeds", methods=["GET", "POST"])
def index() -> ResponseReturnValue:
    made = None
    if request.method == "POST":
        course_id = request.form.get("course_id", type=int)
        made = feed_url(
            calendar_feeds.create(actor(), course_id and min(abs(course_id), MAX_INTEGER))
        )
    columns = [
        Column("name", _("Feed"), calendar_feeds.name_of),
        Column("created", _("Address made"), lambda feed: feed.created_at, style="moment"),
    ]
    table = Table("feeds", fetch_all(calendar_feeds.feeds_of(actor())), columns, "name")
    return table.respond("series/feeds.html", made=made)


@blueprint.post("/account/feeds/<id:feed_id>/revoke")
def revoke(feed_id: int) -> ResponseReturnValue:
    calendar_feeds.revoke(actor(), feed_id)
    flash(_("Revoked the address."), "success")
    return redirect(url_for(".index"), 303)
