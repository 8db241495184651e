"""Pinned plans, planned-only cards and weekly plans."""

import pytest

from tests.support.admin_api import admin, outcomes, plan
from tests.support.sites import at, campus

pytestmark = pytest.mark.both_databases(long=True)


def plans(site, until="2027-05-01 00:00"):
    window = f"from={at('00:00').isoformat()}&to={at(until).isoformat()}"
    return admin(site, "GET", f"/plans?{window}")["items"]


def test_a_pinned_plan_holds_its_card_and_overlaps_are_refused(site):
    site.apply(campus(also=["A40-4Q"]))
    assert plan(site, "A40-4Q", "10:00", "12:00")[0] == 201

    assert site.refusal(1, "11:00", "13:00")["code"] == "no_capacity"
    assert site.ask(1, "12:00", "13:00")[0] == 201
    assert "overlaps another plan" in plan(site, None, "11:59", "12:30")[1]["detail"]
    assert "not enabled" in plan(site, "A40-8Q", "15:00", "16:00")[1]["detail"]
    assert [(p["kind"], p["profile"], p["booked"], p["offered"]) for p in plans(site)] == [
        ("pinned", "A40-4Q", 0, 12),
        ("automatic", "A40-48Q", 1, 1),
    ]


def test_a_planned_only_card_is_bookable_only_inside_its_plans(site):
    site.apply(campus())
    outside = site.book(2, "15:00", "16:00")
    (plan_id,) = plan(site, "A40-48Q", "10:00", "12:00")[1]["plan_ids"]

    assert outcomes(admin(site, "PATCH", "/cards/1", planned_only=True)) == {outside: "displaced"}
    assert site.refusal(1, "11:00", "12:01")["code"] == "no_capacity"
    inside = site.book(1, "11:00", "12:00")
    shorter = admin(site, "PATCH", f"/plans/{plan_id}?dry_run=1", end=at("11:30").isoformat())
    assert outcomes(shorter) == outcomes(admin(site, "DELETE", f"/plans/{plan_id}"))
    assert site.state(inside) == "displaced"


def test_a_weekly_plan_keeps_its_wall_clock_time(site):
    site.apply(campus())
    made = plan(site, None, "2027-03-23 09:00", "2027-03-23 11:00", weekly_until="2027-04-06")[1]

    assert [p["start"][5:16] for p in plans(site)] == ["03-23T08:00", "03-30T07:00", "04-06T07:00"]
    admin(site, "DELETE", f"/plans/{made['plan_ids'][1]}?following=true")
    assert len(plans(site)) == 1


@pytest.mark.parametrize(
    ("start", "end", "in_utc"),
    [
        ("02:30", "05:00", [("03-28T01:00", "03-28T03:00")]),
        ("01:00", "02:30", [("03-28T00:00", "03-28T01:00")]),
        ("02:00", "05:00", [("03-28T01:00", "03-28T03:00")]),
        ("02:10", "02:50", []),
    ],
)
def test_a_weekly_plan_loses_only_the_time_that_the_clocks_skip(site, start, end, in_utc):
    site.apply(campus())
    plan(site, None, f"2027-03-21 {start}", f"2027-03-21 {end}", weekly_until="2027-04-04")
    _, *on_the_day, last = plans(site)

    assert [(p["start"][5:16], p["end"][5:16]) for p in on_the_day] == in_utc
    assert last["start"] == at(f"2027-04-04 {start}").isoformat()


@pytest.mark.parametrize(
    ("until", "problem"),
    [("2027-03-20", "from the first"), ("9999-12-31", "weeks later")],
)
def test_weeks_that_cannot_be_planned_are_refused(site, until, problem):
    site.apply(campus())
    refusal = plan(site, None, "2027-03-21 04:00", "2027-03-21 05:00", weekly_until=until)[1]
    assert (problem in refusal["fields"]["weekly_until"], plans(site)) == (True, [])


def test_a_plan_does_not_cut_into_a_running_session(site):
    site.apply(campus())
    site.book(1, "09:00", "11:00")
    site.jump("09:00")

    assert "d1 is running" in plan(site, None, "10:00", "12:00")[1]["detail"]


def test_a_plan_that_is_dragged_to_end_at_a_skipped_time_keeps_its_length(site):
    site.apply(campus())
    (plan_id,) = plan(site, None, "2027-03-27 10:00", "2027-03-27 12:00")[1]["plan_ids"]
    dragged = f"/admin/planning/plans/{plan_id}?start=2027-03-28T00:00&end=2027-03-28T02:00"
    assert 'value="2027-03-28T03:00"' in site.pages("root").get(dragged).text
