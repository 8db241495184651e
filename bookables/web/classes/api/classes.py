"""API routes for a class, its members, its dates and the end of its term."""

from apiflask import Schema
from marshmallow import fields, validate

from bookables.core import max_lengths
from bookables.db import fetch_all
from bookables.models.courses import Course, MemberSource, Series
from bookables.services.classes import (
    class_changes,
    class_desktops,
    class_seats,
    live,
    members,
    new_class,
    readiness,
)
from bookables.services.people import teaching
from bookables.services.series import series_lookup
from bookables.services.series.new_series import SeriesResult
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import (
    DryRun,
    Effects,
    Flag,
    Json,
    Paging,
    Time,
    id_argument,
    list_of,
    number,
    page,
    single_page,
    text,
)
from bookables.web.base.security import actor
from bookables.web.people.api.group_members import people_list
from bookables.web.series.api.series import (
    Choice,
    NewSeries,
    SeriesDate,
    SeriesOutcome,
    consent_of,
    created,
    pattern_of,
)

blueprint = api_blueprint("classes")


class Class(Schema):
    id = fields.Integer()
    name = fields.String()
    teacher = fields.String(attribute="teacher.username")
    co_teachers = fields.Function(
        lambda course: [user.username for user in course.co_teachers],
        metadata={"type": "array", "items": {"type": "string"}},
    )
    group = fields.String(attribute="group.name")
    template = fields.String(attribute="template.name")
    profile = fields.String(attribute="resource.profile")
    sizes = fields.Function(
        class_desktops.sizes_of, metadata={"type": "object", "description": "Of each desktop."}
    )
    ended_at = Time(allow_none=True)


class ClassChange(Schema):
    name = text(max_lengths.DISPLAY_NAME)
    teacher = text(max_lengths.NAME)
    co_teachers = fields.List(text(max_lengths.NAME), validate=validate.Length(max=100))


class NewClass(ClassChange, NewSeries):
    name = text(max_lengths.DISPLAY_NAME, required=True)
    group = text(max_lengths.NAME)
    students = people_list()
    template = text(max_lengths.NAME, required=True)
    profile = text(max_lengths.PROFILE, required=True)
    data_gib = number()


class ClassDesktopsChange(Schema):
    template = text(max_lengths.NAME)
    profile = text(max_lengths.PROFILE)
    memory_mib = number()
    vcpus = number()
    disk_gib = number()
    data_gib = number()


class ClassPerson(Schema):
    username = fields.String(attribute="person.username")
    is_member = fields.Boolean()
    removed = fields.Boolean()
    source = fields.Enum(MemberSource, by_value=True)
    desktop = fields.String(attribute="desktop.name")
    desktop_id = fields.Integer(attribute="desktop.id")
    state = fields.String(allow_none=True)


class ClassSeat(Schema):
    username = fields.String(attribute="person.username")
    desktop = fields.String(attribute="desktop.name")
    booking_id = fields.Integer(attribute="booking.id")
    state = fields.String()
    problem = fields.String(allow_none=True)
    connected = fields.Boolean()
    claimed = fields.Boolean()
    given_back = fields.Boolean()


class Reset(Schema):
    desktop_id = id_argument()


class WhichDesktop(Schema):
    desktop_id = id_argument()


class WhichSeats(DryRun):
    username = text(max_lengths.NAME)
    date_id = id_argument()


class Extension(Schema):
    minutes = number(required=True)
    displace = Flag(load_default=False)


@blueprint.post("/classes")
@blueprint.input(NewClass)
@blueprint.input(DryRun, location="query")
@blueprint.output(SeriesOutcome, 201)
def create_class(json_data: Json, query_data: Json) -> tuple[SeriesResult, int]:
    """Make a class with its desktops, and book the dates that fit. Times are in your zone."""
    keys = ("name", "template", "profile", "co_teachers", "teacher", "data_gib", "students")
    given = {key: json_data[key] for key in keys if key in json_data}
    draft = class_changes.CourseDraft(group=json_data.get("group"), **given)
    consent = consent_of(json_data, query_data)
    return created(new_class.create(actor(), draft, pattern_of(json_data), consent))


@blueprint.get("/classes")
@blueprint.input(Paging, location="query")
@blueprint.output(list_of(Class))
def list_classes(query_data: Json) -> Json:
    """List the classes that you teach or attend"""
    return page(teaching.visible(actor()), Course.id, query_data, fetch_all)


@blueprint.get("/classes/<id:course_id>")
@blueprint.output(Class)
def get_class(course_id: int) -> Course:
    """Read a class"""
    return teaching.get_course(actor(), course_id)


@blueprint.patch("/classes/<id:course_id>")
@blueprint.input(ClassChange)
@blueprint.output(Class)
def change_class(course_id: int, json_data: Json) -> Course:
    """Rename a class, hand it over, or set its co-teachers"""
    return class_changes.change(actor(), course_id, **json_data)


@blueprint.patch("/classes/<id:course_id>/desktops")
@blueprint.input(ClassDesktopsChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def change_class_desktops(course_id: int, json_data: Json, query_data: Json) -> Json:
    """Change the GPU, size or template of all its desktops. Another template resets them."""
    return vars(class_desktops.change(actor(), course_id, json_data, **query_data))


@blueprint.delete("/classes/<id:course_id>")
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def end_term(course_id: int, query_data: Json) -> Json:
    """End the term: cancel what is booked, and delete the desktops"""
    return {"effects": class_changes.end_term(actor(), course_id, **query_data)}


@blueprint.get("/classes/<id:course_id>/dates")
@blueprint.output(list_of(SeriesDate))
def get_dates(course_id: int) -> Json:
    """List a class's dates, with those left out"""
    course = teaching.get_course(actor(), course_id)
    return single_page(series_lookup.date_summaries(Series.course_id == course.id))


@blueprint.post("/classes/<id:course_id>/series")
@blueprint.input(NewSeries)
@blueprint.input(DryRun, location="query")
@blueprint.output(SeriesOutcome, 201)
def add_dates(course_id: int, json_data: Json, query_data: Json) -> tuple[SeriesResult, int]:
    """Book more dates"""
    consent = consent_of(json_data, query_data)
    return created(new_class.add_dates(actor(), course_id, pattern_of(json_data), consent))


@blueprint.get("/classes/<id:course_id>/people")
@blueprint.output(list_of(ClassPerson))
def get_people(course_id: int) -> Json:
    """List the members, those who were removed, and those who left the group with a desktop"""
    return single_page(
        members.members_of(teaching.get_taught_course(actor(), course_id, changing=False))
    )


@blueprint.post("/classes/<id:course_id>/seats")
@blueprint.input(Choice)
@blueprint.input(WhichSeats, location="query")
@blueprint.output(SeriesOutcome)
def add_seats(course_id: int, json_data: Json, query_data: Json) -> SeriesResult:
    """Give each member a desktop, and a seat on each date still to come

    A seat that was given back, or a member who was removed, is added only if `username` names them.
    """
    which = query_data.get("username"), query_data.get("date_id")
    return class_seats.add_seats(actor(), course_id, consent_of(json_data, query_data), *which)


@blueprint.post("/classes/<id:course_id>/reset")
@blueprint.input(Reset, location="query")
@blueprint.output({}, 202)
def reset_desktops(course_id: int, query_data: Json) -> Json:
    """Put all of a class's desktops, or one, back as the template makes them"""
    class_changes.reset(actor(), course_id, query_data.get("desktop_id"))
    return {}


@blueprint.delete("/classes/<id:course_id>/desktops/<id:desktop_id>")
@blueprint.output({}, 204)
def delete_class_desktop(course_id: int, desktop_id: int) -> str:
    """Delete one desktop of a class, and release its seats"""
    class_changes.remove_desktop(actor(), course_id, desktop_id)
    return ""


@blueprint.get("/dates/<id:meeting_id>/seats")
@blueprint.output(list_of(ClassSeat))
def get_seats(meeting_id: int) -> Json:
    """List whose desktop is running, who is connected, and what would keep a seat from starting"""
    return single_page(live.attendance(actor(), meeting_id))


@blueprint.post("/dates/<id:meeting_id>/<any(start, stop, check):wish>")
@blueprint.output({}, 202)
def act_on_all(meeting_id: int, wish: str) -> Json:
    """Start or shut down all desktops of a running class, or check those of a coming one"""
    if wish == "check":
        readiness.check_now(actor(), meeting_id)
    else:
        live.power_all(actor(), meeting_id, on=wish == "start")
    return {}


@blueprint.post("/dates/<id:meeting_id>/force-off")
@blueprint.input(WhichDesktop, location="query")
@blueprint.output({}, 202)
def force_off_all(meeting_id: int, query_data: Json) -> Json:
    """Cut the power of all desktops of a running class, or of one. Disks and seats are kept."""
    live.force_off(actor(), meeting_id, query_data.get("desktop_id"))
    return {}


@blueprint.post("/dates/<id:meeting_id>/extend")
@blueprint.input(Extension)
@blueprint.output(SeriesDate)
def extend_all(meeting_id: int, json_data: Json) -> series_lookup.DateSummary:
    """Extend every seat, or none"""
    return series_lookup.summary_of(live.extend_all(actor(), meeting_id, **json_data))
