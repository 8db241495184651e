"""Each limit in docs/deployment.md, on every route that it concerns."""

from datetime import date, timedelta
from pathlib import Path

import pytest

from bookables.core.recurrence import MAX_DATES, WEEKDAYS
from bookables.services.base.uploads import MAX_FILE_BYTES
from bookables.services.capacity.availability import LONGEST_RANGE
from bookables.web.base.api_schemas import LARGEST_PAGE
from bookables.web.base.security import LARGEST_BODY
from tests.fuzzing.routes import routes_of
from tests.support.sites import at
from tests.support.teaching import school

MANUAL = Path(__file__).parents[2] / "docs" / "deployment.md"


@pytest.fixture
def answers(site):
    """Sends values to each route that has the field, and returns the distinct answers."""
    site.apply(school())
    client = site.app.test_client()
    routes = routes_of(client.get("/api/v1/openapi.json").json)

    def send(place, field, values, only=lambda route: True):
        found = set()
        for route in routes:
            if (place, field) in route.fields and route.subject != "agents" and only(route):
                request = route.usual | {place: route.usual[place] | values}
                response = route.send(client, site.token("root"), request)
                found.add((response.status_code, response.json.get("detail")))
        return found

    return send


def test_the_manual_states_each_limit():
    limits = MANUAL.read_text().partition("## Limits")[2]
    stated = [f"{LARGEST_BODY >> 20} MiB", f"{MAX_FILE_BYTES // 10**6} MB", f"{LARGEST_PAGE} items"]
    stated += [f"{LONGEST_RANGE.days} days", f"{MAX_DATES} dates"]
    assert [words for words in stated if f"| {words} |" not in limits] == []


def test_the_size_of_a_body(site, answers):
    long, refusal = "x" * LARGEST_BODY, "The request is larger than 1,048,576 bytes."
    assert answers("body", "name", {"name": long}) == {(413, refusal)}

    page = site.pages("u1").post("/account/tokens", label=long)
    assert page.status_code == 413 and refusal in page.text


def test_the_size_of_a_page(answers):
    assert answers("query", "limit", {"limit": 500}) == {(200, None)}
    assert answers("query", "limit", {"limit": 501}) == {(422, "limit: Choose from 1 to 500.")}


def test_the_range_of_dates(answers):
    def over(length):
        times = {"from": at("10:00").isoformat(), "to": (at("10:00") + length).isoformat()}
        # The others are lists, which come a page at a time.
        return answers("query", "to", times, only=lambda route: "to" in route.usual["query"])

    assert over(timedelta(days=366)) == {(200, None)}
    refusals = over(timedelta(days=366, seconds=1))
    assert {(status, "366 days" in detail) for status, detail in refusals} == {(422, True)}


def test_the_length_of_a_series(answers):
    first = date(2027, 3, 2)
    days = {"first_day": str(first), "last_day": str(first + timedelta(200)), "weekdays": WEEKDAYS}

    def books_a_series(route):
        return "course_id" not in route.label and "/terms" not in route.label

    found = answers("body", "last_day", days, only=books_a_series)

    assert found == {(422, "last_day: A series has at most 200 dates. Choose an earlier day.")}
