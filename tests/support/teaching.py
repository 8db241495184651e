"""A campus with teachers and a group of students, and what tests of classes ask of it."""

from datetime import date

from bookables.db import db, writing
from bookables.models.closed_days import ClosedDay
from tests.support.sites import campus, rule

LIMITS = {"forbid_time": 0, "max_time": 600}


def students(first, last, groups=("cad",)):
    return [{"username": f"s{n:02}", "groups": list(groups)} for n in range(first, last + 1)]


def school(size=3, *, profile="A40-12Q", teaching=(), **more):
    """Teachers t1 and t2 at priority 500, students s01..., and u1... with desktops of their own."""
    rules = [
        rule(**LIMITS),
        rule("teaching", priority=500, share={"roles": ["teacher"]}, **LIMITS | dict(teaching)),
    ]
    site = campus(profile=profile, rules=rules, **more)
    teachers = [{"username": f"t{n}", "name": f"Teacher {n}", "role": "teacher"} for n in (1, 2)]
    return site | {"users": [*site["users"], *teachers, *students(1, size)]}


def tuesdays(last_day="2027-03-16", **more):
    days = {"weekdays": ["tue"], "first_day": "2027-03-02", "last_day": last_day}
    return days | {"start": "09:00", "end": "11:00"} | more


def ask_for_class(site, query="", *, profile="A40-12Q", who="t1", **more):
    template = site.api("t1", "GET", "/templates")[1]["items"][0]["name"]
    body = {"name": "CAD", "group": "cad", "template": template, "profile": profile}
    given = {key: value for key, value in (body | tuesdays(**more)).items() if value is not None}
    return site.api(who, "POST", f"/classes{query}", **given)


def preview_class(site, **more):
    status, body = ask_for_class(site, "?dry_run=true", **more)
    assert status == 200, body
    return body["dates"]


def book_class(site, **more):
    status, body = ask_for_class(site, **more)
    assert status == 201, body
    return body["dates"]


def dates(site, path="/classes/1/dates"):
    return site.api("root", "GET", path)[1]["items"]


def seats(site, date_id=1):
    found = site.api("root", "GET", f"/dates/{date_id}/seats")[1]["items"]
    return {seat["username"]: seat for seat in found}


def states(site, date_id=1):
    return [seat["state"] for seat in seats(site, date_id).values()]


def add_students(site, *people, query=""):
    return site.api("t1", "POST", f"/classes/1/students{query}", people=list(people))


def remove_students(site, *people):
    return site.api("t1", "POST", "/classes/1/students/remove", people=list(people))


def make_link(site, seats=30, **more):
    """Turns the class's join link on, and returns its secret."""
    status, link = site.api("t1", "PUT", "/classes/1/join-link", seats=seats, **more)
    assert status == 200, link
    return link["url"].rpartition("/")[2]


def join(site, username, secret):
    return site.api(username, "POST", "/classes/join", secret=secret)


def close_site(site, day, name):
    with site.app.app_context(), writing():
        db.session.add(ClosedDay(day=date.fromisoformat(day), name=name))
