import re
from collections import Counter

from sqlalchemy import event

from bookables.db import db
from tests.support.sites import DAY, campus, rule

OWN = ("/", "/inbox", "/desktops/1/calendar")
WEEK = f"/desktops/1/calendar/events?start={DAY}&end=2027-03-08"
LISTS = (
    *("bookings", "desktops", "scheduler", "scheduler?tab=past", "people", "categories", "groups"),
    *("events", "priorities", "priorities/computed", "resources", "hypervisors", "devices"),
    *("planning", "planning/list", "planning/cards", "capacity", "capacity?tab=fleets"),
    *("pools", "dashboard", "monitoring", "storage/limits"),
)


def grow(site, numbers):
    """Each number is a fleet, a pool, a rule, a person in their own circles, and two desktops."""
    for n in numbers:
        cards = [{"model": "NVIDIA A40", "profiles": ["A40-48Q"], "count": 2}]
        person = {"username": f"u{n}", "category": f"c{n}", "groups": [f"g{n}"]}
        own = rule(f"r{n}", forbid_time=0, max_time=600, share={"groups": [f"g{n}"]})
        owners = {f"d{n}": f"u{n}", f"more{n}": "u1"}
        site.apply(
            {
                "nodes": [
                    {
                        "name": f"n{n}",
                        "uri": "simulated",
                        "fleet": f"f{n}",
                        "simulated_cards": cards,
                    }
                ],
                "users": [person],
                "rules": [own],
                "desktops": [
                    {"name": name, "owner": owner, "profile": "A40-48Q"}
                    for name, owner in owners.items()
                ],
            }
        )
        assert site.api("root", "POST", "/pools", name=f"p{n}", share=own["share"])[0] == 201
        site.book(n, "08:00", "09:00")
        site.book(n, "10:00", "11:00")
        site.book(1, f"{10 + n}:00", f"{10 + n}:30")
        assert site.api("u1", "POST", f"/desktops/more{n}/start", minutes=60)[0] == 202
    site.work()


def test_no_page_makes_more_queries_as_its_rows_grow(site):
    site.apply(campus(people=1))
    user, admin, statements = site.pages("u1"), site.pages("root"), Counter()
    visits = [(user, path) for path in (*OWN, WEEK)] + [(admin, f"/admin/{p}") for p in LISTS]

    def note(_connection, _cursor, statement, *_):
        statements[re.sub(r"(?s).*?FROM (\w+).*", r"\1", statement, count=1)] += 1

    def tables_read():
        found = {}
        for pages, path in visits:
            statements.clear()
            assert pages.get(path).status_code == 200, path
            found[path] = +statements
        return found

    with site.app.app_context():
        engine = db.engine
    event.listen(engine, "before_cursor_execute", note)
    try:
        grow(site, range(2, 4))
        few = tables_read()
        grow(site, range(4, 8))
        many = tables_read()
    finally:
        event.remove(engine, "before_cursor_execute", note)

    assert all(few.values())
    assert {path: more for path in many if (more := many[path] - few[path])} == {}
