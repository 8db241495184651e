"""Every table's search, filters, sorting, paging and CSV export."""

import csv
import io
import re
from html import unescape
from itertools import product

import pytest

from bookables.web.base.tables import spreadsheet_cell
from tests.support.sites import campus, rule

pytestmark = pytest.mark.both_databases

TABLES = [
    *(f"/admin/{page}" for page in ("priorities", "priorities/computed", "resources")),
    *(f"/admin/{page}" for page in ("hypervisors", "planning/list", "planning/cards", "bookings")),
    *(f"/admin/{page}" for page in ("desktops", "scheduler", "events", "people", "categories")),
    *("/admin/groups", "/account/tokens", "/inbox"),
]
# These columns sort by a stored value that is not the text they show: the task's kind, its
# desktop's name, and an event's actor or a token's label, for which words stand in when empty.
SORTED_BY_ANOTHER_VALUE = {
    ("/admin/scheduler", "kind"),
    ("/admin/scheduler", "subject"),
    ("/admin/events", "who"),
    ("/account/tokens", "label"),
}


def exported(pages, path):
    response = pages.get(f"{path}{'&' if '?' in path else '?'}format=csv")
    assert response.mimetype == "text/csv", path
    return list(csv.reader(io.StringIO(response.data.decode("utf-8-sig"))))


def links(page, text):
    return [unescape(url) for url in re.findall(rf'href="([^"]*)"[^>]*>{text}', page.text)]


def assert_in_order(cells, descending, url):
    """Empty cells are left out, since each database puts them at another end."""
    cells = [cell.removeprefix("'") for cell in cells if cell]
    numbers = all(re.fullmatch(r"[\d.]+", cell) for cell in cells)
    # Whether letter case counts depends on the database's collation.
    keys = [float] if numbers else [str, str.casefold]
    assert any(cells == sorted(cells, key=key, reverse=descending) for key in keys), url


def test_every_table_searches_sorts_and_exports(site):
    document = campus(profile="A40-4Q", also=["A40-8Q"], cards=2)
    document["nodes"].append({"name": "annex", "uri": "simulated"})
    site.apply(document)
    site.apply({"users": [{"username": "u2", "category": "art", "groups": ["optics"]}]})
    site.apply({"users": [{"username": "u1", "groups": ["=cmd|' /C calc'!A0"]}]})
    site.apply({"desktops": [{"name": "=cmd", "owner": "root", "profile": "A40-4Q"}]})
    site.api("root", "POST", "/desktops/=cmd/start", minutes=20)
    site.book(2, "10:00", "11:00")
    site.work()
    site.jump("08:05:30")
    site.jump("08:15:30")
    pages = site.pages("root")
    pages.post("/account/tokens", label="A script")

    for path in TABLES:
        header, *rows = exported(pages, path)
        assert rows, path
        assert not any(cell.startswith("=") for row in rows for cell in row), path
        assert exported(pages, f"{path}?q=%25nothing_") == [header]
        sortable = re.findall(r'href="[^"]*sort=-?(\w+)[^"]*">([^<]+)', pages.get(path).text)
        assert len(sortable) >= 2, path
        varied = False
        for (key, label), minus in product(sortable, ("", "-")):
            url = f"{path}?sort={minus}{key}"
            found = exported(pages, url)[1:]
            assert sorted(found) == sorted(rows) or "scheduler" in url, url
            cells = [row[header.index(unescape(label))] for row in found]
            if (path, key) not in SORTED_BY_ANOTHER_VALUE:
                assert_in_order(cells, bool(minus), url)
                varied = varied or len(set(cells) - {""}) > 1
        assert varied, f"{path} needs rows that differ, or any order would pass"
        assert pages.get(f"{path}?sort=--x&page=99999999999999999999&from=x").status_code == 200


def test_paging_keeps_search_filter_and_order(site):
    site.apply(campus(people=60, desktops=[]))
    pages = site.pages("root")

    first = pages.get("/admin/people?q=u&role=user&sort=-username")
    second = pages.get(links(first, "Next")[0])

    names = sorted((f"u{number}" for number in range(1, 61)), reverse=True)
    assert re.findall(r"\bu\d+\b", second.text) == names[25:50]
    assert "26–50 of 60" in second.text


def test_a_long_table_is_counted_only_so_far_and_can_be_paged_to_its_end(site, monkeypatch):
    monkeypatch.setattr("bookables.web.base.tables.MOST_COUNTED", 30)
    site.apply(campus(people=60, desktops=[]))
    pages = site.pages("root")

    first = pages.get("/admin/people?role=user")
    second = pages.get(links(first, "Next")[0])
    third = pages.get(links(second, "Next")[0])

    assert "1–25 of more than 30" in first.text
    assert "26–50 of more than 50" in second.text
    assert "51–60 of 60" in third.text
    assert links(first, "Last") == links(second, "Last") == links(third, "Next") == []
    assert "51–60 of 60" in pages.get("/admin/people?role=user&page=99999999999999999999").text


def test_bookings_filter_by_time_person_category_resource_and_state(site):
    site.apply(campus(profile="A40-4Q", cards=2, also=["A40-8Q"], rules=[rule(forbid_time=0)]))
    site.apply({"users": [{"username": "u2", "category": "art"}]})
    site.apply({"desktops": [{"name": "d3", "owner": "u3", "profile": "A40-8Q"}]})
    cancelled = site.book(1, "10:00", "11:00")
    site.book(2, "11:00", "12:00")
    site.book(3, "12:00", "13:00")
    site.api("u1", "DELETE", f"/bookings/{cancelled}")
    pages = site.pages("root")

    for query, desktop in [
        ("from=2027-03-01T11:00&to=2027-03-01T12:00", "d2"),
        ("person=U3", "d3"),
        ("category=art", "d2"),
        ("resource=A40-8Q", "d3"),
        ("state=cancelled", "d1"),
    ]:
        assert [row[4] for row in exported(pages, f"/admin/bookings?{query}")[1:]] == [desktop]
    assert "does not exist" in pages.get("/admin/bookings?from=2027-03-28T02:30").text


def test_text_that_starts_like_a_formula_is_quoted_and_numbers_are_not():
    cells = [spreadsheet_cell(value) for value in ("=1", "+1", "-1", "@a", " =1", -1, "a=1")]
    assert cells == ["'=1", "'+1", "'-1", "'@a", "' =1", "-1", "a=1"]


def test_letter_case_is_ignored_beyond_ascii(site):
    people = [{"username": "u1", "name": "Ángela Ruiz", "groups": ["ÓPTICA"]}]
    site.apply(campus())
    site.apply({"users": [*people, {"username": "u2", "groups": ["óptica"]}]})
    admin = site.pages("root")

    assert len(exported(admin, "/admin/groups")) == 2
    for word in ("ángela", "RUIZ"):
        assert [row[0] for row in exported(admin, f"/admin/people?q={word}")[1:]] == ["u1"]
