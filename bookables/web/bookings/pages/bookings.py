"""The booking calendar, a booking's own page, and the export of booking requests."""

from contextlib import suppress
from datetime import date

from flask import Blueprint, Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.ledger import ALWAYS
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
    gpu_choices,
    request_history,
    snapshot,
)
from bookables.web.base.error_responses import response_for
from bookables.web.base.formatting import format_span, wall_clock, zone
from bookables.web.base.forms import flashing_errors, go_back, local_path, referring_page
from bookables.web.base.refusals import render_refusal
from bookables.web.base.security import actor
from bookables.web.bookings import calendar, gpu_picker, offers
from bookables.web.bookings.forms import SpanForm
from bookables.web.bookings.links import calendar_url
from bookables.web.bookings.wording import booked_message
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
    form, profile = SpanForm(), request.form.get("profile") or request.args.get("profile")
    if form.validate_on_submit():
        with form.showing_errors(
            lambda no: offers.for_new_booking(no, desktop_id, form.span(), profile)
        ):
            booking = new_booking.book(
                actor(),
                desktop_id,
                form.span(),
                profile=profile,
                displace=_was_pressed("displace"),
                wait=_was_pressed("wait"),
            )
            flash(booked_message(booking), "success")
            return redirect(calendar_url(desktop, profile, wall_clock(booking.starts_at)), 303)
    # An address that names no known GPU shows the usual one. A booking with it is refused above.
    gpu = desktop.resource
    with suppress(Invalid):
        gpu = gpu_choices.resource_for(desktop, profile)
    options = gpu_picker.options(desktop, gpu)
    page = render_template(
        "bookings/calendar.html",
        desktop=desktop,
        others=fetch_all(own_desktops()),
        form=form,
        options=options,
        chosen=next(option for option in options if option.resource is gpu),
        refresh_address=calendar_url(desktop, gpu.profile, request.args.get("at")),
    )
    return page, form.status


@blueprint.get("/desktops/<id:desktop_id>/calendar/events", endpoint="events")
def calendar_events(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    window = calendar.days(_date_argument("start"), _date_argument("end"), zone())
    availability.check_window(window)
    gpu, found = gpu_choices.resource_for(desktop, request.args.get("profile")), []
    with suppress(Refused):
        shading = availability.calendar_shading(desktop, window, gpu)
        found += [calendar.shade_event(stretch, zone()) for stretch in shading]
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
    place, profile = waiting_list.place_in_line(booking), booking.resource.profile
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
        offers=offers.to_book(booking.desktop_id, other_times, profile=profile),
        calendar_url=calendar_url(booking.desktop, profile, wall_clock(booking.starts_at)),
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
        back = calendar_url(booking.desktop, request.form.get("profile"), wall_clock(span.start))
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
