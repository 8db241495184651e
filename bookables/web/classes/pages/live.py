"""The page on which a teacher follows and controls one date of a class."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _, ngettext
from bookables.core.web_apps import streamed_desktop
from bookables.errors import NotFound
from bookables.services.classes import live, readiness
from bookables.services.desktops import visitors
from bookables.services.remote import access
from bookables.services.series import series_lookup
from bookables.web.base.formatting import format_span
from bookables.web.base.forms import flashing_errors
from bookables.web.base.security import actor
from bookables.web.bookings.offers import to_displace
from bookables.web.remote.app_frames import allow_app_frame

blueprint = Blueprint("live_class", __name__, url_prefix="/dates/<id:meeting_id>")


@blueprint.get("")
def show(meeting_id: int) -> str:
    meeting, course = live.get_meeting(actor(), meeting_id)
    return render_template(
        "classes/live.html",
        meeting=meeting,
        course=course,
        entry=series_lookup.summary_of(meeting),
        why_left_out=series_lookup.why_left_out(meeting),
        seats=live.attendance(actor(), meeting_id),
        extensions=live.extensions(meeting, course),
        checking=readiness.is_checking(meeting),
    )


@blueprint.get("/screens/<id:desktop_id>")
def watch(meeting_id: int, desktop_id: int) -> ResponseReturnValue:
    """Shows a student's streamed desktop to a teacher, or else the console."""
    meeting = live.get_meeting(actor(), meeting_id)[0]
    bookings = series_lookup.bookings_of(meeting, series_lookup.ALL_STATES)
    seat = next((b.desktop for b in bookings if b.desktop_id == desktop_id), None)
    if seat is None:
        raise NotFound(_("The class has no such desktop."))
    stream = streamed_desktop(access.apps_of(seat))
    return render_template(
        "classes/watch.html",
        meeting=meeting,
        seat=seat,
        desktop=visitors.in_class_of(actor(), desktop_id),
        stream=stream if stream and allow_app_frame() is None else None,
    )


@blueprint.post("/power/<any(on, off):wish>")
def power(meeting_id: int, wish: str) -> ResponseReturnValue:
    with flashing_errors():
        count = live.power_all(actor(), meeting_id, on=wish == "on")
        if wish == "on":
            done = ngettext("Starting %(num)s desktop.", "Starting %(num)s desktops.", count)
        else:
            done = ngettext(
                "Shutting down %(num)s desktop.", "Shutting down %(num)s desktops.", count
            )
        flash(done, "success")
    return redirect(url_for(".show", meeting_id=meeting_id), 303)


@blueprint.post("/force-off")
@blueprint.post("/desktops/<id:desktop_id>/force-off")
def force_off(meeting_id: int, desktop_id: int | None = None) -> ResponseReturnValue:
    with flashing_errors():
        count = live.force_off(actor(), meeting_id, desktop_id)
        done = ngettext("Forcing off %(num)s desktop.", "Forcing off %(num)s desktops.", count)
        flash(done if count else _("Already off."), "success")
    return redirect(url_for(".show", meeting_id=meeting_id), 303)


@blueprint.post("/extend")
def extend(meeting_id: int) -> ResponseReturnValue:
    """Extends every seat. If that would displace bookings, the page first asks to confirm."""
    minutes, displace = request.form.get("minutes", 0, int), "displace" in request.form
    action = url_for(".extend", meeting_id=meeting_id)
    again = {"minutes": str(minutes), "displace": "1"}
    with flashing_errors(lambda no: to_displace(no, "extend", action, again)):
        meeting = live.extend_all(actor(), meeting_id, minutes, displace=displace)
        flash(_("Extended. The class is now %(span)s.", span=format_span(meeting.span)), "success")
    return redirect(url_for(".show", meeting_id=meeting_id), 303)


@blueprint.post("/check")
def check(meeting_id: int) -> ResponseReturnValue:
    with flashing_errors():
        readiness.check_now(actor(), meeting_id)
    return redirect(url_for(".show", meeting_id=meeting_id), 303)
