"""The fields with which the API gives a notice or an event, both as words and as data."""

from marshmallow import fields

from bookables.core.messages import to_json
from bookables.web.base.formatting import text_of


def text_field() -> fields.Function:
    return fields.Function(
        text_of, metadata={"type": "string", "description": "The words, in your time zone."}
    )


def message_field() -> fields.Function:
    description = "The same as data: a `key` and its `values`. Null where only words were stored."
    return fields.Function(
        lambda row: to_json(row.message),
        metadata={"type": ["object", "null"], "description": description},
    )
