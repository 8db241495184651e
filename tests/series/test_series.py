"""Weekly series: the preview, booking, and changing one date, the following or all."""

import pytest
from sqlalchemy import select, update

from bookables.db import db, writing
from bookables.models.bookings import Booking
from bookables.models.courses import Course
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node
from tests.support.sites import at, campus, rule
from tests.support.teaching import (
    LIMITS,
    ask_for_class,
    book_class,
    close_site,
    dates,
    preview_class,
    school,
    tuesdays,
)

OWN = "/series/1/dates"


def weekly(site, query="", **more):
    return site.api("u1", "POST", f"/desktops/d1/series{query}", **tuesdays(**more))


def starts(found):
    return [one["start"][5:16] for one in found if one["state"] == "confirmed"]


def test_a_series_keeps_its_wall_clock_time_when_the_clocks_change(site):
    site.apply(campus())
    assert weekly(site, first_day="2027-03-09", last_day="2027-04-13")[0] == 201
    assert [b["start"][5:16] for b in site.api("u1", "GET", "/bookings")[1]["items"]] == [
        *("03-09T08:00", "03-16T08:00", "03-23T08:00"),
        *("03-30T07:00", "04-06T07:00", "04-13T07:00"),
    ]


def test_a_time_that_is_skipped_is_refused_and_one_that_repeats_is_asked_about(site):
    site.apply(campus())
    night = {"weekdays": ["sun"], "start": "02:30", "end": "04:00"}

    def on(day, **more):
        body = weekly(site, "?dry_run=true", first_day=day, last_day=day, **night, **more)[1]
        return body["dates"][0]

    assert "does not exist" in on("2027-03-28")["detail"]
    assert on("2027-10-31")["fit"] == "ambiguous"
    assert on("2027-10-31", occurrence="second")["start"] == "2027-10-31T01:30:00+00:00"


def test_the_preview_names_a_short_date_and_a_holiday_and_an_edit_leaves_them_out(site):
    site.apply(school(30, profile="A40-4Q", cards=3, people=14))
    site.apply({"rules": [rule("chiefs", priority=900, share={"roles": ["user"]}, **LIMITS)]})
    for number in range(1, 15):
        site.book(number, "2027-03-16 08:00", "2027-03-16 12:00")
    close_site(site, "2027-03-30", "Spring holiday")
    term = {"profile": "A40-4Q", "last_day": "2027-05-18"}

    preview = preview_class(site, **term)
    odd = {one["day"]: one for one in preview if one["fit"] != "fits"}
    assert (len(preview), list(odd)) == (12, ["2027-03-16", "2027-03-30"])
    assert (odd["2027-03-16"]["fit"], odd["2027-03-16"]["short_by"]) == ("short", 8)
    assert "Spring holiday" in odd["2027-03-30"]["detail"]
    assert (site.rows(select(Course)), len(site.rows(select(Desktop)))) == ([], 14)

    assert [one["day"] for one in book_class(site, **term) if not one["done"]] == list(odd)
    assert [one["seats"] for one in dates(site)] == [30, 30, 0, 30, 0, *[30] * 7]
    assert len(site.notices("s07", "confirmed")) == 1

    # On Wednesday afternoons, both weeks would have room.
    change = {"scope": "all", "day": "2027-03-03", "start": "14:00", "end": "16:00"}
    assert site.api("t1", "PATCH", "/dates/1", **change)[0] == 200
    after = dates(site)
    assert [one["state"] for one in after].count("skipped") == 2
    assert starts(after)[:4] == ["03-03T13:00", "03-10T13:00", "03-24T13:00", "04-07T12:00"]
    assert len(site.rows(select(Booking.id).filter_by(course_id=1))) == 300


def test_a_date_displaces_only_with_consent(site):
    site.apply(school())
    held = [site.book(number, "2027-03-09 10:00", "2027-03-09 12:00") for number in (1, 2, 3)]
    assert [(one["fit"], one["displaces"]) for one in preview_class(site)] == [
        *(("fits", 0), ("displaces", 2), ("fits", 0))
    ]
    assert [one["done"] for one in book_class(site, skip=["2027-03-16"])] == [True, False, False]
    assert [site.state(booking) for booking in held] == ["confirmed"] * 3
    again = tuesdays(first_day="2027-03-09", last_day="2027-03-09", displace=True)
    assert site.api("t1", "POST", "/classes/1/series", **again)[0] == 201
    assert [site.state(booking) for booking in held] == ["confirmed", "displaced", "displaced"]


def test_a_preview_counts_its_own_earlier_dates_toward_a_quota(site):
    site.apply(campus(rules=[rule(weekly_hours=4, **LIMITS)]))
    days = {"weekdays": ["tue", "wed", "thu"], "last_day": "2027-03-09"}
    preview = weekly(site, "?dry_run=true", **days)[1]["dates"]
    assert [one["fit"] for one in preview] == ["fits", "fits", "refused", "fits"]
    assert [one["done"] for one in weekly(site, **days)[1]["dates"]] == [True, True, False, True]


def test_one_date_the_following_or_all_move_and_cancel(site):
    site.apply(campus())
    weekly(site, last_day="2027-03-23")
    site.book(2, "2027-03-23 12:00", "2027-03-23 13:00")
    site.api("u1", "PATCH", "/dates/1", start="10:00", end="12:00")
    moved = site.api("u1", "PATCH", "/dates/3", start="11:00", end="13:00", scope="following")[1]
    assert [(one["fit"], one["done"]) for one in moved["dates"]] == [
        *(("fits", True), ("short", False))
    ]
    assert starts(dates(site, OWN)) == ["03-02T09:00", "03-09T08:00", "03-16T10:00", "03-23T08:00"]

    site.api("u1", "DELETE", "/dates/2")
    site.api("u1", "DELETE", "/dates/4?scope=following")
    site.change(1, 3, end="2027-03-16 14:00")
    assert dates(site, OWN)[2]["end"] == at("2027-03-16 14:00").isoformat()
    site.api("u1", "PATCH", "/dates/1", start="15:00", end="16:00", scope="all")
    assert starts(dates(site, OWN)) == ["03-02T14:00", "03-16T14:00"]
    site.jump("2027-03-02 15:00")
    assert site.desktop(1)["state"] == "running"
    site.api("u1", "DELETE", "/dates/3?scope=all")
    site.work()
    assert [site.state(n) for n in (1, 2, 3, 4)] == ["finished", *["cancelled"] * 3]


def test_dates_can_shift_onto_each_other(site):
    site.apply(campus())
    weekly(site)
    moved = site.api("u1", "PATCH", "/dates/1", day="2027-03-09", scope="all")[1]
    assert [one["done"] for one in moved["dates"]] == [True] * 3
    assert starts(dates(site, OWN)) == ["03-09T08:00", "03-16T08:00", "03-23T08:00"]


def test_bad_input_names_its_field_and_saves_nothing(site):
    site.apply(school())
    for field, values in [
        ("weekdays", {"weekdays": []}),
        ("weekdays", {"weekdays": ["sun"], "last_day": "2027-03-03"}),
        ("last_day", {"last_day": "2027-01-01"}),
        ("last_day", {"last_day": "2199-01-01"}),
        ("first_day", {"first_day": "0001-01-01"}),
        ("end", {"end": "09:00"}),
        ("start", {"start": "09:00+02:00"}),
        ("head_start", {"head_start": -1}),
        ("group", {"group": "nobody"}),
        ("template", {"template": "none"}),
        ("co_teachers", {"co_teachers": ["s01"]}),
        ("teacher", {"teacher": "t2"}),
    ]:
        status, body = ask_for_class(site, **values)
        assert (status, list(body["fields"])) == (422, [field]), values
    assert ask_for_class(site, who="s01")[0] == 403
    status, body = ask_for_class(site, end="21:00")
    assert (status, "max time of 600" in body["detail"]) == (409, True)
    assert site.rows(select(Course)) == []


@pytest.mark.parametrize(("size", "fit", "short_by"), [(8, "fits", 0), (10, "short", 2)])
def test_a_class_spreads_over_nodes_that_share_no_disks(site, size, fit, short_by):
    document = school(size, people=0)
    second = document["nodes"][0] | {"name": "node-2"}
    site.apply(document | {"nodes": [*document["nodes"], second]})
    # Nodes with one URI share their disks. No task runs here, so no host is called.
    with site.app.app_context(), writing():
        db.session.execute(update(Node).filter_by(name="node-2").values(uri="another"))
    assert {(one["fit"], one["short_by"]) for one in preview_class(site)} == {(fit, short_by)}
    if not short_by:
        assert all(one["done"] for one in book_class(site))
        assert sorted(site.rows(select(Desktop.node_id))) == [1] * 4 + [2] * 4
