"""API routes for booking a weekly series, and for moving or cancelling its dates."""

from datetime import time
from typing import Any

from apiflask import Schema
from marshmallow import ValidationError, fields, validate

from bookables.core import max_lengths
from bookables.core.forecast import Fit
from bookables.core.recurrence import MAX_DATES, WEEKDAYS, MeetingHours, WeeklyPattern
from bookables.core.wallclock import Occurrence, to_local
from bookables.models.courses import Meeting, Series
from bookables.services.desktops import desktops
from bookables.services.series import new_series, series_changes, series_lookup
from bookables.services.series.dates import Consent
from bookables.services.series.new_series import SeriesResult
from bookables.services.series.series_changes import Scope
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import (
    DryRun,
    Flag,
    Json,
    Time,
    list_of,
    number,
    single_page,
    text,
)
from bookables.web.base.security import actor

blueprint = api_blueprint("series")


class ClockTime(fields.Time):
    """A time of day in hours and minutes, with no offset."""

    def __init__(self, *, required: bool = False) -> None:
        super().__init__(required=required, metadata={"pattern": "^([01][0-9]|2[0-3]):[0-5][0-9]$"})

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> time:
        moment = super()._deserialize(value, attr, data, **kwargs)
        if moment.tzinfo or moment.second or moment.microsecond:
            raise ValidationError("Give hours and minutes with no offset, such as 09:00.")
        return moment


class Choice(Schema):
    """Whether to displace other bookings, and which dates to skip."""

    displace = Flag(load_default=False)
    skip = fields.List(fields.Date(), load_default=(), validate=validate.Length(max=MAX_DATES))


class NewHours(Choice):
    start = ClockTime()
    end = ClockTime()
    head_start = number(metadata={"description": "Minutes"})
    occurrence = fields.Enum(Occurrence, by_value=True)


class NewSeries(NewHours):
    start = ClockTime(required=True)
    end = ClockTime(required=True)
    weekdays = fields.List(fields.String(validate=validate.OneOf(WEEKDAYS)), required=True)
    first_day = fields.Date(required=True)
    last_day = fields.Date(required=True)


class DateChange(NewHours):
    day = fields.Date()
    scope = fields.Enum(Scope, by_value=True, load_default=Scope.ONE)


class Cancelling(Schema):
    scope = fields.Enum(Scope, by_value=True, load_default=Scope.ONE)
    reason = text(max_lengths.REASON, may_be_empty=True, load_default="")


class DateOutlook(Schema):
    """Whether one date fits, and whether it was saved."""

    day = fields.Date()
    start = Time(attribute="span.start")
    end = Time(attribute="span.end")
    fit = fields.Enum(Fit, by_value=True, attribute="forecast.fit")
    displaces = fields.Integer(attribute="forecast.displaces")
    short_by = fields.Integer(attribute="forecast.short_by")
    detail = fields.String(attribute="forecast.detail")
    done = fields.Boolean()


class SeriesOutcome(Schema):
    series_id = fields.Integer(attribute="series.id")
    class_id = fields.Integer(attribute="series.course_id", allow_none=True)
    dates = fields.List(fields.Nested(DateOutlook))


class SeriesDate(Schema):
    id = fields.Integer(attribute="meeting.id")
    series_id = fields.Integer(attribute="meeting.series_id")
    start = Time(attribute="meeting.starts_at")
    end = Time(attribute="meeting.ends_at")
    head_start = fields.Integer(attribute="meeting.head_start")
    state = fields.String()
    seats = fields.Integer()
    displaced = fields.Integer()
    note = fields.String(attribute="meeting.left_out", allow_none=True)


def consent_of(given: Json, query: Json) -> Consent | None:
    """Returns what the caller agrees to, or None for a dry run."""
    return None if query["dry_run"] else Consent(None, given["displace"], given["skip"])


def pattern_of(given: Json) -> WeeklyPattern:
    weekdays = frozenset(map(WEEKDAYS.index, given["weekdays"]))
    return WeeklyPattern(weekdays, given["first_day"], given["last_day"], _hours(given))


def created(outcome: SeriesResult) -> tuple[SeriesResult, int]:
    """Adds the HTTP status: 201 if a series was made, and 200 if none was."""
    return outcome, 201 if outcome.series else 200


def _hours(given: Json) -> MeetingHours:
    return MeetingHours(
        given["start"], given["end"], given.get("head_start", 0), given.get("occurrence")
    )


@blueprint.post("/desktops/<name>/series")
@blueprint.input(NewSeries)
@blueprint.input(DryRun, location="query")
@blueprint.output(SeriesOutcome, 201)
def create_series(name: str, json_data: Json, query_data: Json) -> tuple[SeriesResult, int]:
    """Book a desktop weekly, on the dates that fit. Times are in your zone."""
    desktop, consent = desktops.get_named(actor(), name), consent_of(json_data, query_data)
    return created(new_series.for_desktop(actor(), desktop.id, pattern_of(json_data), consent))


@blueprint.get("/series/<id:series_id>/dates")
@blueprint.output(list_of(SeriesDate))
def list_dates(series_id: int) -> Json:
    """List a series' dates, with those left out"""
    return single_page(
        series_lookup.date_summaries(Series.id == series_lookup.get_series(actor(), series_id).id)
    )


@blueprint.patch("/dates/<id:meeting_id>")
@blueprint.input(DateChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(SeriesOutcome)
def move_dates(meeting_id: int, json_data: Json, query_data: Json) -> SeriesResult:
    """Move one date, that and the following, or all"""
    given = _current_values(series_lookup.get_meeting(actor(), meeting_id)) | json_data
    consent = consent_of(json_data, query_data)
    return series_changes.move(
        actor(), meeting_id, given["scope"], given["day"], _hours(given), consent
    )


@blueprint.delete("/dates/<id:meeting_id>")
@blueprint.input(Cancelling, location="query")
@blueprint.output({}, 204)
def cancel_dates(meeting_id: int, query_data: Json) -> str:
    """Cancel one date, that and the following, or all"""
    series_changes.cancel(actor(), meeting_id, query_data["scope"], query_data["reason"])
    return ""


def _current_values(meeting: Meeting) -> Json:
    """Returns a date's day and times, as the defaults for a request that changes only some."""
    start, end = (to_local(at, meeting.series.zone) for at in (meeting.starts_at, meeting.ends_at))
    times = {"day": start.date(), "start": start.time(), "end": end.time()}
    return times | {"head_start": meeting.head_start}
