"""Samples of what a site file may hold: every key, with each choice and each limit of its value."""

import inspect
from bisect import bisect

from marshmallow import fields, validate

from bookables.errors import BookablesError
from tests.support.sites import check_site

# The required keys of each table, with values that pass.
SMALLEST = {
    "fleets": {"name": "a"},
    "nodes": {"name": "a", "uri": "simulated"},
    "nodes.cards": {"card": "a"},
    "nodes.simulated_cards": {"model": "NVIDIA A40"},
    "users": {"username": "a"},
    "rules": {"name": "a"},
    "resources": {"profile": "a"},
    "categories": {"name": "a"},
    "pools": {"name": "a"},
    "templates": {"name": "a"},
    "desktops": {"name": "a", "owner": "a", "profile": "a"},
}
# Values for the keys that do not take just any text.
SPECIAL_TEXT = {
    "nodes.uri": ["local", "simulated", "qemu+ssh://gpu-1.test/system"],
    "nodes.helper": ["/usr/local/bin/bookables-helper"],
    "nodes.simulated_cards.model": ["NVIDIA A40"],
    "nodes.simulated_cards.profiles": ["A40-4Q"],
}


def document_with(key, value):
    """The smallest site file in which the dotted `key` has `value`."""
    *tables, last = key.split(".")
    document = {last: value}
    while tables:
        smallest = SMALLEST.get(".".join(tables))
        document = {tables.pop(): [smallest | document] if smallest else document}
    return document


def refusal(key, value):
    """Why a site file with this value is refused, or None if it passes."""
    try:
        check_site(document_with(key, value))
    except BookablesError as error:
        return str(error)
    return None


def accepted_values():
    """Values that pass, by dotted key."""
    samples = dict(_samples(inspect.getmodule(check_site)._SITE(), ""))
    for key, values in samples.items():
        assert [refusal(key, value) for value in values] == [None] * len(values), key
    return samples


def _samples(schema, prefix):
    for name, field in schema.fields.items():
        is_list = isinstance(field, fields.List)
        inner = field.inner if is_list else field
        if isinstance(inner, fields.Nested):
            yield from _samples(inner.schema, f"{prefix}{name}.")
        else:
            values = _values(prefix + name, inner, is_list)
            yield prefix + name, [[value] for value in values] if is_list else values


def _values(key, field, is_list):
    def is_refused(text):
        return refusal(key, [text] if is_list else text) is not None

    if isinstance(field, fields.Enum):
        return [member.value for member in field.enum]
    if isinstance(field.validate, validate.OneOf):
        return [str(choice) for choice in field.validate.choices]
    if isinstance(field.validate, validate.Range):
        return [field.validate.min, field.validate.max]
    if not isinstance(field, fields.String):
        return [False, True]
    if key in SPECIAL_TEXT:
        return SPECIAL_TEXT[key]
    longest = bisect(range(1, 10_000), False, key=lambda length: is_refused("a" * length))
    return ["a" if is_refused("") else "", "a" * longest]
