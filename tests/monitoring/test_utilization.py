import pytest
from sqlalchemy import update

from bookables.db import db, writing
from bookables.models.bookings import GpuSession
from bookables.services.monitoring import utilization
from tests.support.sites import at, campus

pytestmark = pytest.mark.both_databases


def get(site, what, start, end, more=""):
    span = f"from={at(start).isoformat()}&to={at(end).isoformat()}"
    return site.api("root", "GET", f"/capacity/{what}?{span}{more}")[1]


def count(site, moment):
    site.jump(moment)
    with site.app.app_context():
        utilization.count_cards()


def uses(site):
    return [(c["use"], c["reason"]) for c in site.api("root", "GET", "/capacity/cards")[1]["items"]]


def test_the_chart_has_counts_for_the_past_gaps_for_none_and_bookings_for_the_future(site):
    site.apply(campus(cards=2, profile="A40-24Q"))
    for number in (1, 2):
        site.book(number, "08:10", "08:50")
    site.book(3, "09:05", "09:15")
    block = {"start": at("09:15").isoformat(), "end": at("09:30").isoformat()}
    assert site.api("root", "POST", "/plans", card_ids=[2], profile=None, **block)[0] < 300
    count(site, "08:05")
    count(site, "08:10")
    assert uses(site) == [("held", None), ("idle", None)]
    site.jump("08:30")
    site.api("root", "POST", "/fleets/1/drain", node="node-1")
    count(site, "08:31")
    assert uses(site) == [("unschedulable", "Its node is drained.")] * 2
    site.api("root", "POST", "/fleets/1/undrain", node="node-1")
    site.jump("08:45")
    (series,) = get(site, "utilization", "08:00", "09:30")["series"]
    assert series["held"] == [0.5, None, 0, 0.33, 0.67, 0]
    assert series["available"] == [2, None, 0, 2, 2, 1]


def test_hours_by_category_group_and_profile(site):
    site.apply(campus())
    people = [("u1", "art", ["=cad", "film"]), ("u2", "art", []), ("u3", "law", ["film"])]
    site.apply({"users": [{"username": u, "category": c, "groups": g} for u, c, g in people]})
    site.book(1, "09:00", "11:00")
    site.book(2, "12:00", "13:00")
    site.api("u2", "DELETE", f"/bookings/{site.book(2, '14:00', '15:00')}")
    for end in ("10:30", "10:45"):
        site.refusal(3, "09:00", end)
    site.jump("09:00")
    site.jump("10:00")

    def hours(by, start="08:00", end="18:00"):
        items = get(site, "hours", start, end, f"&by={by}")["items"]
        keys = ("booked", "attached", "busy", "refused", "refusals")
        return {row["name"]: [row[key] and round(row[key], 1) for key in keys] for row in items}

    assert hours("category") == {"art": [3, 1, None, 0, 0], "law": [0, 0, None, 1.5, 1]}
    with site.app.app_context(), writing():
        db.session.execute(update(GpuSession).values(busy_seconds=2160))
    assert hours("group") == {
        "=cad": [2, 1, 0.6, 0, 0],
        "film": [2, 1, 0.6, 1.5, 1],
        "(No group)": [1, 0, None, 0, 0],
    }
    assert hours("profile", "09:30", "12:30") == {"A40-48Q": [2, 0.5, 0.3, 1, 1]}
    pages = site.pages("root")
    rows = pages.get("/admin/capacity?by=group&format=csv").text.splitlines()
    assert rows[1].startswith("'=cad,2.0,1.0,") and rows[3] == "(No group),1.0,0.0,0,,0,0"
    backwards = pages.get("/admin/capacity?from=2027-03-02T10:00&to=2027-03-01T10:00")
    assert backwards.status_code == 422 and "must be after its start" in backwards.text
