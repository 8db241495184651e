"""The pages on which an admin edits priority rules."""

import pytest
from sqlalchemy import select

from bookables.models.rules import Rule
from tests.support.forms import error_beside
from tests.support.sites import campus

RULE = {
    "name": "Students",
    "family": "default",
    "priority": "300",
    "forbid_time": "180",
    "max_time": "120",
    "max_items": "10",
    "cooldown": "0",
    "share": ["role:user"],
}


@pytest.fixture(autouse=True)
def people(site):
    site.apply(campus())


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("forbid_time", "29", "at least 30"),
        ("forbid_time", "120", "while an earlier reservation"),
        ("max_time", "two", "whole number"),
        ("priority", "9" * 30, "Choose a number"),
        ("name", "default", "Another rule"),
        ("name", " ", "cannot be empty"),
        ("share", "user:nobody", "no user named"),
    ],
)
def test_a_bad_rule_is_explained_beside_its_field(site, field, value, message):
    site.apply({"allow_short_notice": False})
    fields = RULE | {field: value, "description": "kept"}

    response = site.pages("root").post("/admin/priorities/new", **fields)

    assert message in error_beside(response, field)
    assert 'value="kept"' in response.text
    assert len(site.rows(select(Rule.id))) == 2


def test_editing_a_rule_shows_the_bookings_that_now_exceed_it(site):
    booking = site.book(1, "10:00", "14:00")

    response = site.pages("root").confirm("/admin/priorities/1", **RULE | {"name": "default"})

    assert "1 booking now exceeds this rule" in response.text
    assert site.state(booking) == "confirmed"


def test_a_deleted_rules_bookings_still_open(site):
    booking = site.book(1, "10:00", "11:00")
    site.pages("root").confirm("/admin/priorities/1/delete")

    assert site.pages("u1").get(f"/bookings/{booking}").status_code == 200
    assert site.refusal(1, "12:00", "13:00")["code"] == "no_rule"
