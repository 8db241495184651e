"""The booking calendar, a booking's own page, and the export of booking requests."""

from contextlib import suppress
from datetime import date

from flask import Blueprint, Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict

from bookables.core.i18n import _
from bookables.core.ledger import ALWAYS
from bookables.core.lifecycle import BookingState
from bookables.core.spans import MINUTE, Span
from bookables.core.wallclock import EARLIEST, LATEST
from bookables.db import fetch_all
from bookables.errors import Conflict, Invalid, Refused
from bookables.models.bookings import Booking
from bookables.services.base import events, permissions, task_schedule
from bookables.services.bookings import (
    booking_changes,
    booking_lookup,
    check_ins,
    commands,
    new_booking,
    waiting_list,
)
from bookables.services.capacity import (
    alternatives,
    availability,
    extensions,
    floating_bookings,
    gpu_choices,
    request_history,
    snapshot,
)
from bookables.web.base.error_responses import response_for
from bookables.web.base.formatting import format_span, wall_clock, zone
from bookables.web.base.forms import flashing_errors, go_back, local_path, referring_page
from bookables.web.base.refusals import render_refusal
from bookables.web.base.security import actor
from bookables.web.bookings import calendar, gpu_picker, offers, wording
from bookables.web.bookings.floating_forms import Asked, DeadlineForm, FloatingForm
from bookables.web.bookings.forms import SpanForm
from bookables.web.bookings.links import calendar_url
from bookables.web.desktops.pages.desktops import own_desktops

blueprint = Blueprint("bookings", __name__)
blueprint.add_app_template_global(wording.floating_note)
blueprint.add_app_template_global(booking_lookup.is_tentative)


@blueprint.get("/calendar")
def first_calendar() -> ResponseReturnValue:
    """Redirects to the calendar of the person's first desktop."""
    if own := fetch_all(own_desktops().limit(1)):
        return redirect(url_for(".book", desktop_id=own[0].id))
    return render_template("bookings/no_desktop.html")


@blueprint.route("/desktops/<id:desktop_id>/calendar", methods=["GET", "POST"])
def book(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    profile = request.form.get("profile") or request.args.get("profile")
    floats = "finish_by" in (request.form or request.args)
    form = SpanForm(formdata=None) if floats else SpanForm()
    floating = _floating_form() if floats else FloatingForm(formdata=None)
    chosen_form = floating if floats else form
    if chosen_form.validate_on_submit():
        with chosen_form.showing_errors(
            lambda no: offers.for_new_booking(no, desktop_id, asked, profile)
        ):
            asked = floating.asked() if floats else Asked(form.span())
            booking = new_booking.book(
                actor(),
                desktop_id,
                asked.span,
                profile=profile,
                displace=_was_pressed("displace"),
                wait=_was_pressed("wait"),
                finish_by=asked.finish_by,
                command=asked.command,
            )
            flash(wording.booked_message(booking), "success")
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
        floating=floating,
        floats=floats,
        options=options,
        chosen=next(option for option in options if option.resource is gpu),
        refresh_address=calendar_url(desktop, gpu.profile, request.args.get("at")),
    )
    return page, chosen_form.status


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
    if "finish_by" in request.form:
        form, deadline = SpanForm.showing(booking.span, formdata=None), DeadlineForm()
        if deadline.validate() and _save_deadline(booking, deadline):
            return redirect(request.path, 303)
    else:
        form, deadline = SpanForm.showing(booking.span), DeadlineForm.showing(booking)
        if form.validate_on_submit():
            back, fixing = local_path(request.args.get("next")), "fix" in request.form
            with form.showing_errors(
                lambda no: offers.for_change(no, booking, span, back, fixing=fixing)
            ):
                span = form.span(booking.span)
                flash(_save_span(booking, span, fixing=fixing), "success")
                return redirect(back or request.path, 303)
    place, profile = waiting_list.place_in_line(booking), booking.resource.profile
    other_times = alternatives.other_times_for_booking(booking) if place else []
    command = booking.command if commands.may_read(actor(), booking) else None
    page = render_template(
        "bookings/show.html",
        booking=booking,
        form=form,
        deadline=deadline,
        may_float=_may_float(booking),
        times=task_schedule.timeline_of(booking),
        history=events.history(booking),
        pinned=snapshot.pinned_plans(booking),
        extensions=[] if booking_lookup.is_tentative(booking) else extensions.choices_for(booking),
        place=place,
        offers=offers.to_book(booking.desktop_id, other_times, profile=profile, command=command),
        calendar_url=calendar_url(booking.desktop, profile, wall_clock(booking.starts_at)),
    )
    return page, max(form.status, deadline.status)


@blueprint.post("/bookings/<id:booking_id>/drag")
def drag(booking_id: int) -> ResponseReturnValue:
    """Moves or resizes a booking that was dragged on the calendar."""
    booking = booking_lookup.get_booking(actor(), booking_id)
    form = SpanForm()
    if not form.validate():
        raise Invalid({name: errors[0] for name, errors in form.errors.items()})
    fixing = "fix" in request.form
    if booking_lookup.is_tentative(booking) and not fixing:
        raise Conflict(_("Nothing was changed, because this booking has begun to float meanwhile."))
    span = form.dragged_span(booking.span)
    try:
        return {"detail": _save_span(booking, span, fixing=fixing)}
    except Refused as refused:
        back = calendar_url(booking.desktop, request.form.get("profile"), wall_clock(span.start))
        others = offers.for_change(refused, booking, span, back, fixing=fixing)
        return response_for(refused, message=render_refusal(refused, others))


@blueprint.post("/bookings/<id:booking_id>/extend")
def extend(booking_id: int) -> ResponseReturnValue:
    booking = booking_lookup.get_booking(actor(), booking_id)
    minutes = request.form.get("minutes", 0, int)
    with flashing_errors(lambda no: offers.for_extension(no, booking, minutes, referring_page())):
        booking = booking_changes.extend(actor(), booking_id, minutes)
        flash(
            _("Extended. The booking is now %(span)s.", span=format_span(booking.span)), "success"
        )
    return go_back(url_for(".show", booking_id=booking_id))


@blueprint.post("/bookings/<id:booking_id>/end")
def end(booking_id: int) -> ResponseReturnValue:
    with flashing_errors():
        booking_changes.end(actor(), booking_id, request.form.get("reason", "").strip())
        began = booking_lookup.get_booking(actor(), booking_id).session
        flash(_("The booking is ending.") if began else _("The booking is cancelled."), "success")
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
        flash(_("You are checked in, and the seat is yours."), "success")
    return go_back(url_for(".show", booking_id=booking_id))


@blueprint.get("/admin/demand.csv")
def export_demand() -> Response:
    """Sends past booking requests as CSV, for replay."""
    first = _date_argument("from") if "from" in request.args else ALWAYS.start.date()
    after = _date_argument("to") if "to" in request.args else ALWAYS.end.date()
    text = request_history.export(actor(), calendar.days(first, after, zone()))
    saved_as = {"Content-Disposition": "attachment; filename=demand.csv"}
    return Response(text, headers=saved_as, mimetype="text/csv")


def _floating_form() -> FloatingForm:
    """Returns the form as it was posted, or else as the address fills it in."""
    if request.form:
        return FloatingForm()
    # A link that someone else wrote must not slip in a command.
    return FloatingForm(MultiDict({k: v for k, v in request.args.items() if k != "command"}))


def _save_span(booking: Booking, span: Span, *, fixing: bool) -> str:
    """Gives the booking this span, and returns a sentence that says so."""
    floated = booking_lookup.is_tentative(booking)
    # A new start fixes a booking by itself. One that stays is fixed by a deadline at its end.
    stays = floated and fixing and span.start == booking.starts_at
    changed = booking_changes.change(
        actor(),
        booking.id,
        span.start,
        span.end,
        displace=_was_pressed("displace"),
        finish_by=span.end if stays else None,
    )
    return wording.changed_message(changed, floated=floated)


def _save_deadline(booking: Booking, form: DeadlineForm) -> bool:
    """Lets the booking float as the form says, and returns whether that was accepted."""
    with form.showing_errors(lambda no: offers.for_deadline(no, booking, asked)):
        minutes, finish_by = form.minutes(), form.deadline(booking.finish_by)
        first = booking.window.start
        asked = Asked(Span(first, first + minutes * MINUTE), finish_by)
        # No start is sent, because the site may have moved the booking since the page was shown.
        resized = minutes != round(booking.span.minutes)
        end = booking.starts_at + minutes * MINUTE if resized else None
        changed = booking_changes.change(
            actor(), booking.id, None, end, displace=_was_pressed("displace"), finish_by=finish_by
        )
        flash(wording.changed_message(changed, floated=True), "success")
        return True
    return False


def _may_float(booking: Booking) -> bool:
    """Whether a deadline would let the site move the booking. It would not if it starts soon."""
    single = booking.state is BookingState.CONFIRMED and not booking.meeting_id
    return single and (booking.floats or booking.starts_at > floating_bookings.fixed_until())


def _was_pressed(button: str) -> bool:
    return request.form.get("choice") == button


def _date_argument(name: str) -> date:
    with suppress(ValueError):
        day = date.fromisoformat(request.args.get(name, "")[:10])
        if EARLIEST.date() <= day <= LATEST.date():
            return day
    raise Invalid({name: _("Give a date, such as 2027-03-28.")})
