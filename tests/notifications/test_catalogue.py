"""Checks the catalogue against the code that uses it, without running that code."""

import ast
import fnmatch
from datetime import UTC, date, timedelta
from pathlib import Path
from string import Formatter

import pytest

from bookables.core.messages import Message, from_json, to_json
from bookables.core.spans import Span
from bookables.services.base.wording import catalogue, word
from tests.support.sites import MADRID, at

SOURCES = sorted((Path(__file__).parents[2] / "bookables").rglob("*.py"))
# Each function that makes a message, with the values that it adds by itself.
MAKERS = {"Message": set(), "booking_message": {"desktop", "span"}}


@pytest.fixture(scope="module")
def trees():
    return [ast.parse(path.read_text()) for path in SOURCES]


def placeholders(key):
    wording = catalogue()[key]
    forms = [wording] if isinstance(wording, str) else wording.values()
    named = {name for form in forms for _, name, _, _ in Formatter().parse(form) if name}
    return named if isinstance(wording, str) else named | {"count"}


def strings_in(node):
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def calls_in(node):
    for call in ast.walk(node):
        if isinstance(call, ast.Call) and call.args:
            name = ast.unparse(call.func).split(".")[-1]
            if name in MAKERS and all(keyword.arg for keyword in call.keywords):
                yield call, MAKERS[name] | {keyword.arg for keyword in call.keywords}


def matching(formatted):
    """Returns the keys that an f-string such as f"cause.{part}_down" can give."""
    parts = (getattr(part, "value", None) for part in formatted.values)
    pattern = "".join(part if isinstance(part, str) else "*" for part in parts)
    return set(fnmatch.filter(catalogue(), pattern))


def keys_of(call, function):
    """Returns the keys that the call can be given, directly or through a local variable."""
    key = call.args[0]
    if isinstance(key, ast.JoinedStr):
        return matching(key)
    if not isinstance(key, ast.Name):
        return strings_in(key)
    assigned = (
        node.value
        for node in ast.walk(function)
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == key.id
    )
    return {text for value in assigned for text in strings_in(value) if "." in text}


def test_every_message_has_a_wording_and_all_of_its_values(trees):
    checked = set()
    for tree in trees:
        for statement in ast.walk(tree):
            if isinstance(statement, ast.FunctionDef | ast.Assign):
                for call, given in calls_in(statement):
                    for key in keys_of(call, statement):
                        assert placeholders(key) <= given, ast.unparse(call)
                        checked.add(key)
    assert len(checked) > len(catalogue()) * 0.8


def test_every_wording_is_used(trees):
    used = {text for tree in trees for text in strings_in(tree)}
    for tree in trees:
        used.update(key for call, _ in calls_in(tree) for key in keys_of(call, call))

    assert catalogue().keys() - used == set()


def test_every_plural_has_both_forms():
    plurals = [forms for forms in catalogue().values() if not isinstance(forms, str)]

    assert {frozenset(forms) for forms in plurals} == {frozenset({"one", "other"})}


def test_every_type_of_value_survives_storage():
    span = Span(at("09:00"), at("10:00"))
    values = {"time": span.start, "date": date(2027, 3, 1), "seconds": timedelta(minutes=90)}
    inner = Message("inner", span=span, key="{not a placeholder}", values=None)
    message = Message("outer", nested=[inner, span], count=3, **values)

    assert from_json(to_json(message)) == message


def test_a_message_is_worded_in_the_given_zone_and_leaves_no_gap_for_a_missing_cause(site):
    span = Span(at("09:00"), at("10:00"))
    one = Message("series.cancelled", actor="{span}", name="CAD", count=1, span=span, reason=None)
    several = one.with_values(count=2, reason=Message("cause.reason", reason="Ill."))

    with site.app.app_context():
        assert word(one, MADRID) == "{span} cancelled CAD for Mon 1 Mar, 09:00–10:00."
        assert word(several, UTC) == (
            "{span} cancelled CAD for 2 dates, the first on Mon 1 Mar, 08:00–09:00. Reason: Ill."
        )
