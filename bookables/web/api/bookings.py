from apiflask import Schema
from flask import url_for
from marshmallow import ValidationError, fields, validates_schema

from bookables.core.lifecycle import BookingState
from bookables.core.spans import Span
from bookables.db import fetch_all
from bookables.models.bookings import Booking as BookingRow
from bookables.services import availability, bookings, desktops
from bookables.web.api.common import Flag, Json, Paging, Time, list_of, page, subject, text
from bookables.web.security import actor

blueprint = subject("bookings")


class Booking(Schema):
    id = fields.Integer()
    desktop = fields.String(attribute="desktop.name")
    owner = fields.String(attribute="owner.username")
    profile = fields.String(attribute="resource.profile")
    start = Time(attribute="starts_at")
    end = Time(attribute="ends_at")
    state = fields.Enum(BookingState, by_value=True)
    priority = fields.Integer()


class NewBooking(Schema):
    desktop = text(200, required=True)
    start = Time(required=True)
    end = Time(required=True)
    displace = Flag(load_default=False)
    wait = Flag(load_default=False)


class BookingChange(Schema):
    start = Time()
    end = Time()
    displace = Flag(load_default=False)

    @validates_schema
    def needs_a_time(self, data: Json, **_: object) -> None:
        if not data.keys() & {"start", "end"}:
            raise ValidationError("Give start, end or both.")


class BookingFilter(Paging):
    desktop = text(200)
    state = fields.Enum(BookingState, by_value=True)
    since = Time(data_key="from")
    until = Time(data_key="to")


class AvailabilityQuery(Schema):
    profile = text(120, required=True)
    since = Time(data_key="from", required=True)
    until = Time(data_key="to", required=True)


class Availability(Schema):
    start = Time()
    end = Time()
    free = fields.Integer()


@blueprint.post("/bookings")
@blueprint.input(NewBooking)
@blueprint.output(Booking, 201)
def create_booking(json_data: Json) -> tuple[BookingRow, int, dict[str, str]]:
    """Book a desktop's GPU"""
    desktop = desktops.get_named(actor(), json_data["desktop"])
    span = Span(json_data["start"], json_data["end"])
    booking = bookings.book(
        actor(), desktop.id, span, displace=json_data["displace"], wait=json_data["wait"]
    )
    return booking, 201, {"Location": url_for(".get_booking", booking_id=booking.id)}


@blueprint.get("/bookings")
@blueprint.input(BookingFilter, location="query")
@blueprint.output(list_of(Booking))
def list_bookings(query_data: Json) -> Json:
    """List bookings, oldest first"""
    query = bookings.visible(actor())
    if "desktop" in query_data:
        desktop = desktops.get_named(actor(), query_data["desktop"])
        query = query.where(BookingRow.desktop_id == desktop.id)
    if "state" in query_data:
        query = query.where(BookingRow.state == query_data["state"])
    if "since" in query_data:
        query = query.where(BookingRow.ends_at > query_data["since"])
    if "until" in query_data:
        query = query.where(BookingRow.starts_at < query_data["until"])
    return page(query, BookingRow.id, query_data, fetch_all)


@blueprint.get("/bookings/<id:booking_id>")
@blueprint.output(Booking)
def get_booking(booking_id: int) -> BookingRow:
    """Read a booking"""
    return bookings.get_booking(actor(), booking_id)


@blueprint.patch("/bookings/<id:booking_id>")
@blueprint.input(BookingChange)
@blueprint.output(Booking)
def change_booking(booking_id: int, json_data: Json) -> BookingRow:
    """Move, extend or shorten a booking"""
    start, end = json_data.get("start"), json_data.get("end")
    return bookings.change(actor(), booking_id, start, end, displace=json_data["displace"])


@blueprint.delete("/bookings/<id:booking_id>")
@blueprint.output({}, 204)
def end_booking(booking_id: int) -> str:
    """Cancel a booking, or end its session early"""
    bookings.end(actor(), booking_id)
    return ""


@blueprint.post("/bookings/<id:booking_id>/restart")
@blueprint.output(Booking, 202)
def allow_restart(booking_id: int) -> BookingRow:
    """Allow a running desktop to be restarted, so that this booking's GPU can be attached"""
    bookings.allow_restart(actor(), booking_id)
    return bookings.get_booking(actor(), booking_id)


@blueprint.get("/availability")
@blueprint.input(AvailabilityQuery, location="query")
@blueprint.output(list_of(Availability))
def get_availability(query_data: Json) -> Json:
    """Free seats of a profile, in steps that cover the range"""
    window = Span(query_data["since"], query_data["until"])
    steps = availability.seats_of_profile(actor(), query_data["profile"], window)
    items = [{"start": span.start, "end": span.end, "free": free} for span, free in steps]
    return {"items": items, "next": None}
