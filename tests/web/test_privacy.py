"""Nobody reads about people who are not theirs.

The stranger is in the category "law". Their username, name, address and desktops all contain
"zed", which no page that is meant for someone else may show.
"""

import csv
import io
import re
from datetime import timedelta

import pytest
from flask import url_for

from tests.support.sites import at
from tests.support.teaching import book_class, school, tuesdays

STRANGER = {"username": "zed", "name": "Zed Ortiz", "category": "law", "groups": ["cad"]}


@pytest.fixture(autouse=True)
def people(site):
    site.apply(school(1, people=1))
    art = [{"username": name, "category": "art"} for name in ("t1", "s01", "u1")]
    boss = {"username": "boss", "role": "manager", "category": "art"}
    other_admin = {"username": "dean", "role": "admin", "category": "art"}
    desktop = {"name": "zed-own", "owner": "zed", "profile": "A40-12Q"}
    site.apply({"users": [*art, boss, other_admin, STRANGER], "desktops": [desktop]})


def user_id(site, username):
    return site.api("root", "GET", f"/users?q={username}")[1]["items"][0]["id"]


def log_of(site, username):
    text = site.pages(username).get("/admin/events?format=csv").text
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def naming_the_stranger(site, username):
    """Returns the pages, exports and API routes in which this person can read "zed"."""
    pages, bearer = site.pages(username), {"Authorization": f"Bearer {site.token(username)}"}
    week = {"from": at("08:00").isoformat(), "to": (at("08:00") + timedelta(days=6)).isoformat()}
    found, opened = set(), 0
    for route in site.app.url_map.iter_rules():
        if "GET" not in route.methods or route.endpoint in ("static", "openapi.spec"):
            continue
        known = {"name": "d1", "kind": "groups", "server": "mail", "wish": "add"}
        with site.app.test_request_context():
            path = url_for(route.endpoint, **{key: known.get(key, 1) for key in route.arguments})
        is_api = path.startswith("/api")
        for query in ({}, week) if is_api else ({}, {"format": "csv", "tab": "all"}):
            answer = pages.client.get(path, query_string=query, headers=bearer if is_api else {})
            opened += answer.status_code == 200
            if re.search(r"(?i)\bzed\b", answer.text):
                found.add(path)
            if answer.status_code in (403, 404) or (is_api and answer.status_code == 200):
                break
    assert opened > 30
    return found


def test_a_manager_s_log_has_only_events_about_their_people(site):
    book_class(site)
    site.api("t1", "POST", "/classes/1/reset", desktop="cad-zed")
    site.api("t1", "PATCH", "/classes/1", co_teachers=["t2"])
    site.api("dean", "PATCH", f"/users/{user_id(site, 'zed')}", email="zed@campus.test")
    site.api("dean", "POST", "/pools", name="lab", share={"users": ["zed"]})
    site.apply({"users": [{"username": "dean", "role": "teacher"}]})

    rows = log_of(site, "boss")

    assert {row["About"] for row in rows} == {"boss", "dean", "s01", "t1", "u1"}
    assert [row for row in rows if "zed" in str(row) or "t2" in str(row)] == []
    said = {(row["Who"], row["About"], row["What"]) for row in rows}
    assert ("t1", "s01", "Booked cad-s01, Tue 2 Mar, 09:00–11:00") in said
    assert ("t1", "t1", "Created the class CAD") in said
    assert site.api("boss", "GET", "/events?q=zed")[1]["items"] == []
    assert len(site.api("root", "GET", "/events?q=zed")[1]["items"]) > 5


def test_a_series_is_logged_as_about_its_owner_and_not_about_who_booked_it(site):
    assert site.api("dean", "POST", "/desktops/zed-own/series", **tuesdays())[0] == 201
    site.apply({"users": [{"username": "dean", "role": "teacher"}]})

    assert [row for row in log_of(site, "boss") if "zed" in str(row)] == []
    assert {row["About"] for row in log_of(site, "root") if "3 dates" in row["What"]} == {"zed"}


def test_a_desktop_s_past_stays_with_its_former_owner(site):
    assert site.api("zed", "POST", "/desktops/zed-own/series", **tuesdays())[0] == 201
    assert site.api("root", "DELETE", "/bookings/1", reason="Zed is ill.")[0] == 204
    assert site.api("zed", "DELETE", "/dates/2?scope=all")[0] in (200, 204)
    site.apply({"desktops": [{"name": "zed-own", "owner": "u1", "profile": "A40-12Q"}]})

    tasks = site.api("boss", "GET", "/tasks")[1]["items"]
    assert tasks
    assert [task for task in tasks if task["booking_id"]] == []
    assert [row for row in log_of(site, "boss") if "zed" in str(row)] == []
    for username in ("u1", "boss"):
        assert site.pages(username).get("/series/1").status_code == 404
    assert site.pages("zed").get("/series/1").status_code == 200


def test_no_page_export_or_route_names_a_stranger(site):
    site.book(1, "08:00", "09:00")
    book_class(site, last_day="2027-03-02")
    assert site.api("zed", "POST", "/desktops/zed-own/start", minutes=60)[0] == 202
    site.work()

    for username in ("boss", "u1", "s01", "t2"):
        assert naming_the_stranger(site, username) == set(), username
    # The class's own teacher may read about the stranger, so the search is able to find them.
    assert "/classes/1/people" in naming_the_stranger(site, "t1")
