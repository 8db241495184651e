"""The booking calendar, a booking's own page, and the export of booking requests."""

from contextlib import suppress
from datetime import date

from flask import Blueprint, Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables import clock
from bookables.core.ledger import ALWAYS
from bookables.core.lifecycle import BookingState
from bookables.core.wallclock import EARLIEST, LATEST
from bookables.db import fetch_all
from bookables.errors import Invalid, Refused
from bookables.services.base import events, permissions, task_schedule
from bookables.services.bookings import (
    booking_changes,
    booking_lookup,
    check_ins,
    new_booking,
    waiting_list,
)
from bookables.services.capacity import (
    alternatives,
    availability,
    extensions,
    request_history,
    snapshot,
)
from bookables.services.hardware import catalog
from bookables.web.base.error_responses import response_for
from bookables.web.base.formatting import format_span, wall_clock, zone
from bookables.web.base.forms import flashing_errors, go_back, local_path, referring_page
from bookables.web.base.refusals import render_refusal
from bookables.web.base.security import actor
from bookables.web.bookings import calendar, offers
from bookables.web.bookings.forms import SpanForm
from bookables.web.desktops.pages.desktops import own_desktops

blueprint = Blueprint("bookings", __name__)


@blueprint.get("/calendar")
def first_calendar() -> ResponseReturnValue:
    """Redirects to the calendar of the person's first desktop."""
    if own := fetch_all(own_desktops().limit(1)):
        return redirect(url_for(".book", desktop_id=own[0].id))
    return render_template("bookings/no_desktop.html")


@blueprint.route("/desktops/<id:desktop_id>/calendar", methods=["GET", "POST"])
def book(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    form = SpanForm()
    if form.validate_on_submit():
        with form.showing_errors(lambda no: offers.for_new_booking(no, desktop_id, form.span())):
            booking = new_booking.book(
                actor(),
                desktop_id,
                form.span(),
                displace=_was_pressed("displace"),
                wait=_was_pressed("wait"),
            )
            waits = booking.state is BookingState.WAITING
            name = desktop.name
            if desktop.owner_id != actor().id:
                name = f"{desktop.owner.display_name}'s {name}"
            done = f"{name} is on the waiting list" if waits else f"Booked {name}"
            flash(f"{done} for {format_span(booking.span)}.", "success")
            day = wall_clock(booking.starts_at)
            return redirect(url_for(".book", desktop_id=desktop_id, at=day), 303)
    rule, no_rule = None, None
    try:
        rule = snapshot.rule_of(desktop)
    except Refused as refused:
        no_rule = str(refused)
    now = clock.now()
    page = render_template(
        "bookings/calendar.html",
        desktop=desktop,
        others=fetch_all(own_desktops()),
        form=form,
        rule=rule,
        no_rule=no_rule,
        opens=rule.earliest_start(now) if rule else now,
        simulated=any(o.simulated for o in catalog.offers() if o.resource is desktop.resource),
    )
    return page, form.status


@blueprint.get("/desktops/<id:desktop_id>/calendar/events", endpoint="events")
def calendar_events(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    window = calendar.days(_date_argument("start"), _date_argument("end"), zone())
    availability.check_window(window)
    found = []
    with suppress(Refused):
        found += [
            calendar.shade_event(s, zone()) for s in availability.calendar_shading(desktop, window)
        ]
    found += calendar.clock_change_events(window, zone())
    booked = booking_lookup.within(actor(), desktop.owner_id, window)
    return found + [calendar.booking_event(booking, desktop_id, zone()) for booking in booked]


@blueprint.route("/bookings/<id:booking_id>", methods=["GET", "POST"])
def show(booking_id: int) -> ResponseReturnValue:
    booking = booking_lookup.get_booking(actor(), booking_id)
    form = SpanForm.showing(booking.span)
    if form.validate_on_submit():
        back = local_path(request.args.get("next"))
        with form.showing_errors(lambda no: offers.for_change(no, booking, span, back)):
            span = form.span(booking.span)
            booking_changes.change(
                actor(), booking_id, span.start, span.end, displace=_was_pressed("displace")
            )
            flash(f"The booking is now {format_span(span)}.", "success")
            return redirect(back or request.path, 303)
    place = waiting_list.place_in_line(booking)
    other_times = alternatives.other_times_for_booking(booking) if place else []
    page = render_template(
        "bookings/show.html",
        booking=booking,
        form=form,
        times=task_schedule.timeline_of(booking),
        history=events.history(booking),
        pinned=snapshot.pinned_plans(booking),
        extensions=extensions.choices_for(booking),
        place=place,
        offers=offers.to_book(booking.desktop_id, other_times),
    )
    return page, form.status


@blueprint.post("/bookings/<id:booking_id>/drag")
def drag(booking_id: int) -> ResponseReturnValue:
    """Moves or resizes a booking that was dragged on the calendar."""
    booking = booking_lookup.get_booking(actor(), booking_id)
    form = SpanForm()
    if not form.validate():
        raise Invalid({name: errors[0] for name, errors in form.errors.items()})
    span = form.dragged_span(booking.span)
    try:
        booking_changes.change(
            actor(), booking_id, span.start, span.end, displace=_was_pressed("displace")
        )
    except Refused as refused:
        back = url_for(".book", desktop_id=booking.desktop_id, at=wall_clock(span.start))
        message = render_refusal(refused, offers.for_change(refused, booking, span, back))
        return response_for(refused, message=message)
    return {"detail": f"The booking is now {format_span(span)}."}


@blueprint.post("/bookings/<id:booking_id>/extend")
def extend(booking_id: int) -> ResponseReturnValue:
    booking = booking_lookup.get_booking(actor(), booking_id)
    minutes = request.form.get("minutes", 0, int)
    with flashing_errors(lambda no: offers.for_extension(no, booking, minutes, referring_page())):
        booking = booking_changes.extend(actor(), booking_id, minutes)
        flash(f"Extended. The booking is now {format_span(booking.span)}.", "success")
    return go_back(url_for(".show", booking_id=booking_id))


@blueprint.post("/bookings/<id:booking_id>/end")
def end(booking_id: int) -> ResponseReturnValue:
    with flashing_errors():
        booking_changes.end(actor(), booking_id, request.form.get("reason", "").strip())
        began = booking_lookup.get_booking(actor(), booking_id).session
        flash("The booking is ending." if began else "The booking is cancelled.", "success")
    return go_back(url_for(".show", booking_id=booking_id))


@blueprint.post("/bookings/<id:booking_id>/restart")
def restart(booking_id: int) -> ResponseReturnValue:
    with flashing_errors():
        booking_changes.allow_restart(actor(), booking_id)
    return go_back(url_for(".show", booking_id=booking_id))


@blueprint.post("/bookings/<id:booking_id>/check-in")
def check_in(booking_id: int) -> ResponseReturnValue:
    with flashing_errors():
        check_ins.check_in(actor(), booking_id)
        flash("You are checked in, and the seat is yours.", "success")
    return go_back(url_for(".show", booking_id=booking_id))


@blueprint.get("/admin/demand.csv")
def export_demand() -> Response:
    """Sends past booking requests as CSV, for replay."""
    first = _date_argument("from") if "from" in request.args else ALWAYS.start.date()
    after = _date_argument("to") if "to" in request.args else ALWAYS.end.date()
    text = request_history.export(actor(), calendar.days(first, after, zone()))
    saved_as = {"Content-Disposition": "attachment; filename=demand.csv"}
    return Response(text, headers=saved_as, mimetype="text/csv")


def _was_pressed(button: str) -> bool:
    return request.form.get("choice") == button


def _date_argument(name: str) -> date:
    with suppress(ValueError):
        day = date.fromisoformat(request.args.get(name, "")[:10])
        if EARLIEST.date() <= day <= LATEST.date():
            return day
    raise Invalid({name: "Give a date, such as 2027-03-28."})
