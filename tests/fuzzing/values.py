"""Requests that the filled site accepts, and values that are known to break programs."""

from fnmatch import fnmatch

from tests.support.filled import FOREIGN_DOMAIN, REPORT
from tests.support.sites import PASSWORD

START, END = "2027-03-01T12:00:00+01:00", "2027-03-01T13:00:00+01:00"
# For the fields that a route requires, by name. An id that is not here is 1.
USUAL = {
    **{"start": START, "end": END, "from": START, "to": END, "minutes": 30, "first": "2027-06-01"},
    **{"first_day": "2027-03-03", "last_day": "2027-03-10", "weekdays": ["wed"]},
    **{"name": "new", "label": "new", "username": "new", "directory_group": "new"},
    **{"desktop": "d1", "profile": "A40-12Q", "group": "cad", "template": "Tiny guest"},
    **{"card_ids": [2], "card_id": 2, "up_to_id": 1, "gib": 1, "keys": [], "expected": True},
    **{"current": PASSWORD, "password": "another password", "timezone": "Asia/Tokyo"},
    **{"url": "https://chat.test/", "exporter": None, "uri": "simulated", "address": "simulated"},
    **{"fleet": "lab", "kind": "node", "node": "gpu-1", "nodes": ["node-1"]},
    **{"report": REPORT, "interval": 20},
}
USUAL_IN_PATH = {"name": "d1", "user_id": 2, "template_id": 2, "booking_id": 2, "wish": "check"}
HOURS = {"start": "12:00", "end": "13:00"}
# What some routes need besides, or instead.
BY_ROUTE = {
    "POST */series": HOURS,
    "POST */classes": HOURS,
    "PATCH */dates/*": HOURS,
    "PATCH */bookings/*": {"start": START, "end": END},
    "POST */nodes": {"simulated": ["NVIDIA A40"]},
    "PATCH */nodes/*": {"name": "renamed", "fleet": "lab"},
    "POST */adopt": {"domain": FOREIGN_DOMAIN, "owner": "u1"},
    "POST */group-mappings": {"role": "teacher"},
    "POST */templates": {"name": "new"},
    "POST */template": {"name": "d3"},
    "POST */versions": {"size": 4096},
    "PUT */image": {"number": 2},
    "POST */launch": {"name": "d2"},
    "POST */start": {"name": "d2", "minutes": 30},
    "POST */*drain": {"fleet_id": 2, "node": "node-1"},
    "PATCH */cards/*": {"card_id": 1},
    "GET */bookings/*/use": {"booking_id": 1},
    "POST */bookings/*": {"booking_id": 1},
    "DELETE */classes/*/desktops/*": {"desktop_id": 4},
}

_TEXTS = [
    "",
    " ",
    "a\0b",
    "\ud800",
    "x" * 5000,
    "İ\u202e😀" * 20,
    "%_\\'\"{0}",
    "a\nb",
    "²",
    "../a",
]
_TEXTS += ["9" * 400, "http://[", "1-" + "9" * 30]
_DAYS = ["0001-01-01", "9999-12-31", "2000-01-01", "2199-12-31", "2027-03-28", "2027-10-31"]
_TIMES = [f"{day}T{rest}" for day in _DAYS for rest in ("00:00:00+23:59", "23:59:59.999999-23:59")]
_NUMBERS = [0, -1, 2, 10**6, 2**31 - 1, -(2**31) + 1, 2**31, 2**63, -(10**30), 10**400, 1.5, 1e400]
_OTHER_TYPES = [None, {"\ud800": "\0"}, [[]], True]


def usual_for(label):
    return {
        k: v for name, more in BY_ROUTE.items() if fnmatch(label, name) for k, v in more.items()
    }


def awkward(schema, schemas, usual=None):
    """Values for a field. Those of a list or an object are awkward in one place each."""
    schema = resolved(schema, schemas)
    kind = str(schema.get("type"))
    if "array" in kind:
        items = awkward(schema["items"], schemas, usual[0] if usual else None)
        return [[], (usual or []) * 2, *([item] for item in items), None]
    if "properties" in schema:
        usual = usual or {}
        return _OTHER_TYPES + [
            usual | {name: value}
            for name, field in schema["properties"].items()
            for value in awkward(field, schemas, usual.get(name))
        ]
    if "object" in kind:
        return [*({text: END} for text in _TEXTS), *({"user:u1": time} for time in _TIMES)]
    if "enum" in schema:
        return [*schema["enum"], "\0", *_OTHER_TYPES]
    if "pattern" in schema:
        return ["00:00", "02:30", "23:59", "24:00", "09:00Z", "\ud800", *_OTHER_TYPES]
    by_format = {"date": _DAYS, "date-time": _TIMES}
    if schema.get("format") in by_format:
        return [*by_format[schema["format"]], "\ud800", 1, *_OTHER_TYPES]
    return (_NUMBERS if "integer" in kind else [False] if "bool" in kind else _TEXTS) + _OTHER_TYPES


def resolved(schema, schemas):
    return schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
