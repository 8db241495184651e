"""The comparison of interfaces reports each kind of breaking change, and lets additions pass."""

import pytest

from tests.release.compatibility import command_breaks, missing_from, openapi_breaks
from tests.release.recordings import FOLDER, read_json

GONE = object()
LIST = ("paths", "/api/v1/bookings", "get")
ANSWER = ("components", "schemas", "Booking", "properties")
REQUEST = ("components", "schemas", "NewBooking")
FIELDS = (*REQUEST, "properties")
OPTION = {"required": False, "usage": {}, "values": {}}


def breaks_after(compare, file, path, value):
    """What `compare` reports once the value at `path` in a recorded file is replaced or removed."""
    old, new = (read_json(FOLDER / "cd7ef44" / file) for _ in range(2))
    parent = new
    for key in path[:-1]:
        parent = parent[key]
    if value is GONE:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return list(compare(old, new))


@pytest.mark.parametrize(
    ("path", "value", "reported"),
    [
        (LIST, GONE, "GET /api/v1/bookings is gone"),
        ((*LIST, "operationId"), "other", "operationId was"),
        ((*LIST, "responses", "404"), GONE, "404 is gone"),
        ((*LIST, "parameters", 0), GONE, "query:after is gone"),
        ((*LIST, "parameters", 0, "required"), True, "query:after is now required"),
        ((*LIST, "parameters", 1, "schema", "maximum"), 499, "had the maximum 500"),
        ((*LIST, "parameters", 6, "schema", "enum", 0), GONE, "lost the value 'waiting'"),
        ((*ANSWER, "owner"), GONE, "Booking.owner is gone"),
        ((*ANSWER, "owner", "type"), ["string", "null"], "Booking.owner had the type"),
        ((*ANSWER, "card_ids", "items", "type"), "string", "card_ids.items had the type"),
        ((*ANSWER, "state", "enum", 0), GONE, "Booking.state has lost the value"),
        ((*REQUEST, "required"), ["wait"], "NewBooking.wait is now required"),
        ((*FIELDS, "desktop", "minLength"), 2, "had the minLength None"),
        ((*FIELDS, "wait", "default"), True, "wait.default was False"),
        ((*FIELDS, "wait", "readOnly"), True, "wait is now readOnly"),
    ],
)
def test_a_breaking_change_of_the_api_is_reported(path, value, reported):
    (found,) = breaks_after(openapi_breaks, "openapi.json", path, value)
    assert reported in found


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("paths", "/api/v1/new"), {"get": {}}),
        ((*LIST, "summary"), "Other words"),
        ((*LIST, "parameters", 1, "schema", "maximum"), 501),
        ((*ANSWER, "finish_by"), {"type": "string"}),
        ((*FIELDS, "profile"), {"type": "string"}),
        ((*FIELDS, "desktop", "type"), ["string", "null"]),
        ((*REQUEST, "required"), []),
    ],
)
def test_an_addition_to_the_api_passes(path, value):
    assert breaks_after(openapi_breaks, "openapi.json", path, value) == []


@pytest.mark.parametrize(
    ("path", "value", "count"),
    [
        (("bookables serve",), GONE, 1),
        (("bookables serve", "--port"), GONE, 1),
        (("bookables serve", "--port", "usage", "default"), 80, 1),
        (("bookables serve", "--port", "values", "minimum"), 1024, 1),
        (("bookables serve", "--new"), OPTION | {"required": True}, 1),
        (("bookables serve", "--new"), OPTION, 0),
        (("bookables new",), {}, 0),
    ],
)
def test_a_command_may_gain_only_what_is_optional(path, value, count):
    assert len(breaks_after(command_breaks, "commands.json", path, value)) == count


def test_an_answer_may_gain_fields_but_not_lose_or_change_any():
    old = {"items": [{"id": 1}]}
    assert list(missing_from(old, {"items": [{"id": 1, "new": 2}]})) == []
    for changed in ([{"id": 2}], [{}], []):
        assert len(list(missing_from(old, {"items": changed}))) == 1
