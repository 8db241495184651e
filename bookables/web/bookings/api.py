"""API routes for making, reading, changing and ending bookings."""

from apiflask import Schema
from flask import url_for
from marshmallow import ValidationError, fields, validates_schema
from sqlalchemy.orm import joinedload, selectinload

from bookables.core import max_lengths
from bookables.core.lifecycle import BookingState, EndReason
from bookables.core.spans import Span
from bookables.db import fetch_all
from bookables.models.bookings import Booking as BookingRow
from bookables.models.people import User
from bookables.services.base import events
from bookables.services.bookings import (
    booking_changes,
    booking_lookup,
    check_ins,
    new_booking,
)
from bookables.services.desktops import desktops
from bookables.services.people import users
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    Flag,
    Json,
    Paging,
    Time,
    filtered,
    list_of,
    page,
    single_page,
    text,
)
from bookables.web.base.message_fields import message_field, text_field
from bookables.web.base.security import actor

blueprint = shared_blueprints.BOOKINGS_API


class Booking(Schema):
    id = fields.Integer()
    desktop = fields.String(attribute="desktop.name")
    owner = fields.String(attribute="owner.username")
    profile = fields.String(attribute="resource.profile")
    start = Time(attribute="starts_at")
    end = Time(attribute="ends_at")
    finish_by = Time(allow_none=True)
    floats = fields.Boolean(metadata={"description": "Whether `start` and `end` may still change."})
    unattended = fields.Function(
        lambda booking: booking.command is not None,
        metadata={"type": "boolean", "description": "Whether it has a command."},
    )
    state = fields.Enum(BookingState, by_value=True)
    priority = fields.Integer()
    class_id = fields.Integer(attribute="course_id", allow_none=True)
    date_id = fields.Integer(attribute="meeting_id", allow_none=True)
    rule = fields.String(attribute="rule.name")
    card_ids = fields.List(fields.Integer())
    end_reason = fields.Enum(EndReason, by_value=True, allow_none=True)


class BookingEvent(Schema):
    at = Time()
    actor = fields.String(attribute="actor.username")
    text = text_field()
    message = message_field()


class NewBooking(Schema):
    desktop = text(max_lengths.SEARCH, required=True)
    start = Time(required=True)
    end = Time(required=True)
    finish_by = Time(allow_none=True)
    command = fields.String(allow_none=True)
    profile = text(max_lengths.PROFILE)
    displace = Flag(load_default=False)
    wait = Flag(load_default=False)


class BookingChange(Schema):
    start = Time()
    end = Time()
    finish_by = Time(allow_none=True)
    displace = Flag(load_default=False)

    @validates_schema
    def needs_a_time(self, data: Json, **_: object) -> None:
        if not any(map(data.get, ("start", "end", "finish_by"))):
            raise ValidationError("Give start, end or finish_by.")


class BookingFilter(Paging):
    desktop = text(max_lengths.SEARCH)
    owner = text(max_lengths.NAME)
    category = text(max_lengths.NAME)
    profile = text(max_lengths.PROFILE)
    state = fields.Enum(BookingState, by_value=True)
    since = Time(data_key="from")
    until = Time(data_key="to")


class Ending(Schema):
    reason = text(max_lengths.REASON, may_be_empty=True, load_default="")


@blueprint.post("/bookings")
@blueprint.input(NewBooking)
@blueprint.output(Booking, 201)
def create_booking(json_data: Json) -> tuple[BookingRow, int, dict[str, str]]:
    """Book a desktop's GPU

    With `profile`, this booking has that GPU in place of the desktop's usual one. With
    `finish_by`, it may run later than asked, at the same length, as long as it ends by then. A
    `command` is run in the guest once it is up, and the booking ends when that exits.
    """
    desktop = desktops.get_named(actor(), json_data["desktop"])
    span = Span(json_data["start"], json_data["end"])
    booking = new_booking.book(
        actor(),
        desktop.id,
        span,
        profile=json_data.get("profile"),
        displace=json_data["displace"],
        wait=json_data["wait"],
        finish_by=json_data.get("finish_by"),
        command=json_data.get("command"),
    )
    return booking, 201, {"Location": url_for(".get_booking", booking_id=booking.id)}


@blueprint.get("/bookings")
@blueprint.input(BookingFilter, location="query")
@blueprint.output(list_of(Booking))
def list_bookings(query_data: Json) -> Json:
    """List bookings, oldest first"""
    conditions = {
        "desktop": lambda name: BookingRow.desktop_id == desktops.get_named(actor(), name).id,
        "owner": lambda name: BookingRow.owner.has(username=users.normalize_username(name)),
        "category": lambda name: BookingRow.owner.has(User.category.has(name=name)),
        "profile": lambda name: BookingRow.resource.has(profile=name),
        "state": BookingRow.state.__eq__,
        "since": BookingRow.ends_at.__gt__,
        "until": BookingRow.starts_at.__lt__,
    }
    query = filtered(booking_lookup.visible(actor()), query_data, conditions)
    query = query.options(joinedload(BookingRow.rule), selectinload(BookingRow.seats))
    return page(query, BookingRow.id, query_data, fetch_all)


@blueprint.get("/bookings/<id:booking_id>")
@blueprint.output(Booking)
def get_booking(booking_id: int) -> BookingRow:
    """Read a booking"""
    return booking_lookup.get_booking(actor(), booking_id)


@blueprint.get("/bookings/<id:booking_id>/history")
@blueprint.output(list_of(BookingEvent))
def get_booking_history(booking_id: int) -> Json:
    """List what has happened to a booking"""
    return single_page(events.history(booking_lookup.get_booking(actor(), booking_id)))


@blueprint.patch("/bookings/<id:booking_id>")
@blueprint.input(BookingChange)
@blueprint.output(Booking)
def change_booking(booking_id: int, json_data: Json) -> BookingRow:
    """Move, extend or shorten a booking

    With `finish_by`, the booking floats from then on. Without it, a new `start` is a fixed one.
    """
    start, end, finish_by = map(json_data.get, ("start", "end", "finish_by"))
    return booking_changes.change(
        actor(), booking_id, start, end, displace=json_data["displace"], finish_by=finish_by
    )


@blueprint.delete("/bookings/<id:booking_id>")
@blueprint.input(Ending, location="query")
@blueprint.output({}, 204)
def end_booking(booking_id: int, query_data: Json) -> str:
    """Cancel a booking, or end its session early"""
    booking_changes.end(actor(), booking_id, query_data["reason"])
    return ""


@blueprint.post("/bookings/<id:booking_id>/restart")
@blueprint.output(Booking, 202)
def allow_restart(booking_id: int) -> BookingRow:
    """Allow a running desktop to be restarted, so that this booking's GPU can be attached"""
    booking_changes.allow_restart(actor(), booking_id)
    return booking_lookup.get_booking(actor(), booking_id)


@blueprint.post("/bookings/<id:booking_id>/check-in")
@blueprint.output(Booking)
def check_in(booking_id: int) -> BookingRow:
    """Claim the seat, so that it is not released as a no-show"""
    return check_ins.check_in(actor(), booking_id)
