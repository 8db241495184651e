"""The field types, schemas and paging that the API's routes share."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar

from apiflask import Schema
from flask import Response, make_response, request, url_for
from marshmallow import ValidationError, fields, post_load, validate
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute

from bookables.core import max_lengths
from bookables.core.admission import RefusalCode
from bookables.core.sharing import Role
from bookables.core.text import MAX_INTEGER, text_problem
from bookables.core.wallclock import ImpossibleTime, check_range
from bookables.services.base import wording
from bookables.services.bookings.impact import ImpactKind
from bookables.services.changes.site_changes import SiteChange
from bookables.services.people.share_lists import ShareNames
from bookables.web.base.formatting import zone

Row = TypeVar("Row")
Json = dict[str, Any]

LARGEST_PAGE = 500
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[ +-]\d\d:\d\d)", re.ASCII)

PROBLEM = {
    "type": "object",
    "required": ["title", "status", "detail", "code"],
    "properties": {
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "detail": {"type": "string"},
        "code": {
            "type": "string",
            "description": f"Refusals give one of: {', '.join(RefusalCode)}.",
        },
        "fields": {"type": "object", "description": "What is wrong with each field."},
        "nearest": {"type": "object", "description": "A start and end that would be accepted."},
        "times": {"type": "array", "description": "Up to three such spans, nearest first."},
        "profiles": {"type": "array", "description": "Other profiles free at the time asked."},
        "displaces": {"type": "integer", "description": "The bookings that would be displaced."},
    },
}


class Time(fields.DateTime):
    """A time in RFC 3339 form. Input must have an offset, and is converted to UTC."""

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> datetime:
        try:
            if not isinstance(value, str) or not _RFC_3339.fullmatch(value.upper()):
                raise ValueError(value)
            # In a query string, an offset's unescaped plus sign arrives as a space.
            moment = datetime.fromisoformat(re.sub(r" (\d\d:\d\d)$", r"+\1", value.upper()))
            check_range(moment)
        except ImpossibleTime as error:
            raise ValidationError(str(error)) from None
        except ValueError:
            example = "2027-03-01T09:00:00+01:00"
            raise ValidationError(f"Give a time with an offset, such as {example}.") from None
        return moment.astimezone(UTC)


class Flag(fields.Boolean):
    """A boolean that accepts only JSON's true and false, and no string or number."""

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> bool:
        if not isinstance(value, bool):
            raise ValidationError("Give true or false.")
        return value


def text(longest: int, *, may_be_empty: bool = False, **options: Any) -> fields.String:
    """A string field of limited length, which `text_problem` checks."""

    def check(value: str) -> None:
        if problem := text_problem(value, longest, required=not may_be_empty):
            raise ValidationError(problem)

    return fields.String(validate=check, metadata={"maxLength": longest}, **options)


def id_argument(**options: Any) -> fields.Integer:
    """An id in a query string, where it arrives as text."""
    return fields.Integer(validate=validate.Range(0, MAX_INTEGER), **options)


class Paging(Schema):
    """Asks for one page of a list: up to `limit` rows whose ids are greater than `after`."""

    after = id_argument(load_default=0)
    limit = fields.Integer(
        load_default=100,
        validate=validate.Range(1, LARGEST_PAGE, error="Choose from {min} to {max}."),
    )


def number(**options: Any) -> fields.Integer:
    """An integer in a JSON body, limited to what the database can store."""
    within = validate.Range(-MAX_INTEGER, MAX_INTEGER)
    return fields.Integer(strict=True, validate=within, **options)


class Search(Paging):
    q = text(max_lengths.SEARCH)


class Period(Search):
    """Paging and a search text, with an optional range of time."""

    since = Time(data_key="from")
    until = Time(data_key="to")


class DryRun(Schema):
    dry_run = fields.Boolean(load_default=False, metadata={"description": "Only show the effect."})


class Share(Schema):
    """A share list, which says who may use something."""

    everyone = Flag()
    roles = fields.List(fields.Enum(Role, by_value=True))
    categories = fields.List(text(max_lengths.NAME))
    groups = fields.List(text(max_lengths.NAME))
    users = fields.List(text(max_lengths.NAME))
    expires = fields.Dict(
        text(100), Time(), metadata={"description": "Ends of shares, by keys such as user:u1."}
    )

    @post_load
    def to_names(self, data: Json, **_: object) -> ShareNames:
        return ShareNames(**data)


class Effect(Schema):
    """What a change does to one booking. The names are empty if you may not see the booking."""

    booking_id = fields.Integer()
    desktop = fields.String()
    owner = fields.String()
    start = Time(attribute="span.start")
    end = Time(attribute="span.end")
    outcome = fields.Enum(ImpactKind, by_value=True)


class Shift(Schema):
    """How a change of the rules affects some people: their rule before and after it."""

    family = fields.String(data_key="rule")
    before = fields.String(allow_none=True)
    after = fields.String(allow_none=True)
    gains = fields.List(fields.String())
    losses = fields.List(fields.String())
    usernames = fields.List(fields.String())


class RemovedPlan(Schema):
    """A pinned plan that a change removes, because its card no longer offers its profile."""

    plan_id = fields.Integer()
    node = fields.String()
    card = fields.String()
    profile = fields.String()
    start = Time(attribute="span.start")
    end = Time(attribute="span.end")


class _Words(fields.String):
    """A message, put into words in the caller's time zone."""

    def _serialize(self, value: Any, attr: str | None, obj: Any, **kwargs: Any) -> str:
        return wording.word(value, zone())


class Effects(Schema):
    """What a change does. Only the response to a change has these fields."""

    effects = fields.List(fields.Nested(Effect), dump_only=True)
    shifts = fields.List(fields.Nested(Shift), dump_only=True)
    removed_plans = fields.List(fields.Nested(RemovedPlan), dump_only=True)
    notes = fields.List(_Words(), dump_only=True)


def with_effects(body: Json, change: SiteChange, status: int = 200) -> Response:
    """Returns the response to a change, given the JSON of the thing that was changed."""
    return make_response(body | Effects().dump(change), status)


def single_page(items: Sequence[Any]) -> Json:
    """Returns a whole list in the form of a paged one that has no next page."""
    return {"items": items, "next": None}


@cache
def list_of(item: type[Schema]) -> type[Schema]:
    """Returns the schema of one page of `item`s."""
    keys = {
        "items": fields.List(fields.Nested(item), required=True),
        "next": fields.String(allow_none=True, required=True),
    }
    return type(f"{item.__name__}List", (Schema,), keys)


def page(
    query: Select[Any],
    key: InstrumentedAttribute[int],
    paging: Json,
    fetch: Callable[[Select[Any]], Sequence[Any]],
    id_of: Callable[[Any], int] = lambda row: row.id,
) -> Json:
    """Fetches one page of a query in the order of `key`, with the address of the next page.

    `id_of` reads the value of `key` from a row that `fetch` returned.
    """
    limit = paging["limit"]
    rows = fetch(query.where(key > paging["after"]).order_by(None).order_by(key).limit(limit + 1))
    following = next_url(id_of(rows[limit - 1])) if rows[limit:] else None
    return {"items": rows[:limit], "next": following}


def next_url(after: int) -> str:
    """Returns the current request's address, changed to ask for the rows after this id."""
    arguments: Json = {k: v for k, v in request.args.items() if not k.startswith("_")}
    arguments |= {"after": after} | (request.view_args or {})
    return url_for(request.endpoint or "", _external=True, **arguments)


def filtered(query: Select[Row], given: Json, conditions: Mapping[str, Any]) -> Select[Row]:
    """Applies each filter that has a value in `given`.

    `conditions` maps a filter's name to a function that turns its value into an SQL condition.
    """
    return query.where(*(make(given[key]) for key, make in conditions.items() if key in given))
