"""What the API's routes share: tokens, field types and paging."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NoReturn, TypeVar

from apiflask import APIBlueprint, HTTPTokenAuth, Schema
from flask import abort, g, request, url_for
from marshmallow import ValidationError, fields, validate
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute

from bookables.core.admission import Code
from bookables.core.text import LARGEST_INTEGER, text_problem
from bookables.core.wallclock import ImpossibleTime, check_range
from bookables.models.people import User
from bookables.services import accounts

Row = TypeVar("Row")
Json = dict[str, Any]

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[ +-]\d\d:\d\d)", re.ASCII)

PROBLEM = {
    "type": "object",
    "required": ["title", "status", "detail", "code"],
    "properties": {
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "detail": {"type": "string"},
        "code": {"type": "string", "description": f"Refusals give one of: {', '.join(Code)}."},
        "fields": {"type": "object", "description": "What is wrong with each field."},
        "nearest": {"type": "object", "description": "A start and end that would be accepted."},
    },
}

tokens = HTTPTokenAuth()


@tokens.verify_token  # type: ignore[untyped-decorator]
def _verify(token: str) -> User | None:
    g.token_user = user = accounts.user_of_token(token) if token else None
    return user


@tokens.error_handler  # type: ignore[untyped-decorator]
def _refuse(status: int) -> NoReturn:
    abort(status)


def subject(name: str) -> APIBlueprint:
    """A blueprint whose every route needs a token."""
    blueprint = APIBlueprint(f"api_{name}", __name__, tag=name.capitalize())

    @blueprint.before_request
    @blueprint.auth_required(tokens)
    def require_token() -> None:
        return None

    return blueprint


class Time(fields.DateTime):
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
    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> bool:
        if not isinstance(value, bool):
            raise ValidationError("Give true or false.")
        return value


def text(longest: int, *, may_be_empty: bool = False, **options: Any) -> fields.String:
    def check(value: str) -> None:
        if problem := text_problem(value, longest, required=not may_be_empty):
            raise ValidationError(problem)

    return fields.String(validate=check, **options)


class Paging(Schema):
    after = fields.Integer(load_default=0, validate=validate.Range(0, LARGEST_INTEGER))
    limit = fields.Integer(load_default=100, validate=validate.Range(1, 500))


def list_of(item: type[Schema]) -> type[Schema]:
    keys = {
        "items": fields.List(fields.Nested(item), required=True),
        "next": fields.String(allow_none=True, required=True),
    }
    return type(f"{item.__name__}List", (Schema,), keys)


def page(
    query: Select[Row],
    key: InstrumentedAttribute[int],
    paging: Json,
    fetch: Callable[[Select[Row]], Sequence[Any]],
    id_of: Callable[[Any], int] = lambda row: row.id,
) -> Json:
    limit = paging["limit"]
    rows = fetch(query.where(key > paging["after"]).order_by(None).order_by(key).limit(limit + 1))
    following = None
    if len(rows) > limit:
        arguments: Json = request.args.to_dict() | {"after": id_of(rows[limit - 1])}
        following = url_for(request.endpoint or "", _external=True, **arguments)
    return {"items": rows[:limit], "next": following}
