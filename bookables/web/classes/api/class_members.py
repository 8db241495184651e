"""API routes for adding and removing a class's students, and for its join link."""

from apiflask import Schema
from flask import request, url_for
from marshmallow import fields

from bookables.core import max_lengths
from bookables.errors import BadFile, NotFound
from bookables.services.base import uploads
from bookables.services.classes import join_links, students
from bookables.services.people import list_files, people_search, teaching
from bookables.services.series.dates import Consent
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import DryRun, Flag, Json, id_argument, number, text
from bookables.web.base.security import actor
from bookables.web.people.api.group_members import people_list
from bookables.web.series.api.series import Choice, DateOutlook, consent_of

blueprint = api_blueprint("class_members")


class PersonSearch(Schema):
    q = text(max_lengths.SEARCH, required=True)


class FoundPerson(Schema):
    username = fields.String()
    name = fields.String()


class FoundPeople(Schema):
    items = fields.List(fields.Nested(FoundPerson), attribute="people")
    needs_more = fields.Boolean(metadata={"description": "The search is too short or too vague."})


class StudentList(Schema):
    people = people_list(required=True)


class NewStudents(StudentList, Choice):
    pass


class StudentFile(DryRun):
    username_column = id_argument(metadata={"description": "It counts from 1."})
    displace = fields.Boolean(load_default=False)


class StudentListOutcome(Schema):
    changed = fields.Pluck(FoundPerson, "username", many=True)
    unchanged = fields.Pluck(FoundPerson, "username", many=True)
    # A schema has an option of its own that is named `unknown`.
    not_found = fields.List(fields.String(), attribute="unknown", data_key="unknown")
    ambiguous = fields.List(fields.String())
    notes = fields.List(fields.String())
    dates = fields.List(fields.Nested(DateOutlook))


class JoinLinkChange(Schema):
    seats = number(required=True, metadata={"description": "The most students in the class."})
    replace = Flag(load_default=False)


class JoinLink(Schema):
    url = fields.String(allow_none=True)
    seats = fields.Integer()
    taken = fields.Integer()


class JoinRequest(Schema):
    secret = text(max_lengths.NAME, required=True)


class JoinedDate(DateOutlook):
    """Whether the student got a seat on one date, without the details of the teacher's rule."""

    class Meta:
        exclude = ("detail", "displaces")


class Joined(Schema):
    class_id = fields.Integer()
    dates = fields.List(fields.Nested(JoinedDate))


@blueprint.get("/people/search")
@blueprint.input(PersonSearch, location="query")
@blueprint.output(FoundPeople)
def search_people(query_data: Json) -> people_search.Matches:
    """Find a few people to add to a class, by name, username or whole address"""
    return people_search.search(actor(), query_data["q"])


@blueprint.post("/classes/<id:course_id>/students")
@blueprint.input(NewStudents)
@blueprint.input(DryRun, location="query")
@blueprint.output(StudentListOutcome)
def add_students(course_id: int, json_data: Json, query_data: Json) -> students.ListOutcome:
    """Add students, each with a desktop and seats on the dates that fit"""
    return students.add(actor(), course_id, json_data["people"], consent_of(json_data, query_data))


@blueprint.post("/classes/<id:course_id>/students/import")
@blueprint.input(StudentFile, location="query")
@blueprint.output(StudentListOutcome)
def add_from_list(course_id: int, query_data: Json) -> Json:
    """Add the students in a CSV or xlsx file, sent as the body"""
    teaching.get_taught_course(actor(), course_id)
    listed = list_files.read(uploads.read(request.stream), query_data.get("username_column"))
    if listed.column is None:
        headings = ", ".join(f"{each.number} ({each.heading})" for each in listed.columns[:20])
        raise BadFile(f"Give username_column, as one of: {headings}.")
    consent = None if query_data["dry_run"] else Consent(displace=query_data["displace"])
    outcome = students.add(actor(), course_id, listed.entries, consent)
    return vars(outcome) | {"notes": [*listed.problems, *listed.notes]}


@blueprint.post("/classes/<id:course_id>/students/remove")
@blueprint.input(StudentList)
@blueprint.input(DryRun, location="query")
@blueprint.output(StudentListOutcome)
def remove_students(course_id: int, json_data: Json, query_data: Json) -> students.ListOutcome:
    """Remove students, release their seats and delete their class desktops"""
    return students.remove(actor(), course_id, json_data["people"], **query_data)


@blueprint.get("/classes/<id:course_id>/join-link")
@blueprint.output(JoinLink)
def get_join_link(course_id: int) -> Json:
    """Read a class's join link"""
    return _link(course_id)


@blueprint.put("/classes/<id:course_id>/join-link")
@blueprint.input(JoinLinkChange)
@blueprint.output(JoinLink)
def save_join_link(course_id: int, json_data: Json) -> Json:
    """Turn the join link on, change its limit, or replace its address"""
    join_links.save(actor(), course_id, **json_data)
    return _link(course_id)


@blueprint.delete("/classes/<id:course_id>/join-link")
@blueprint.output({}, 204)
def turn_off_join_link(course_id: int) -> str:
    """Turn the join link off. Those who have joined stay."""
    join_links.turn_off(actor(), course_id)
    return ""


@blueprint.post("/classes/join")
@blueprint.input(JoinRequest)
@blueprint.input(DryRun, location="query")
@blueprint.output(Joined)
def join_class(json_data: Json, query_data: Json) -> Json:
    """Join a class. The secret is the last part of its join link."""
    course_id = join_links.get_link(json_data["secret"]).course_id
    return {"class_id": course_id, "dates": join_links.join(actor(), **json_data, **query_data)}


def _link(course_id: int) -> Json:
    if (link := join_links.status(actor(), course_id)) is None:
        raise NotFound("The class's join link is turned off.")
    url = link.secret and url_for("joining.join", secret=link.secret, _external=True)
    return {"url": url, "seats": link.seats, "taken": link.taken}
