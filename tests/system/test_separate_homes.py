"""Each part has a home of its own, as on separate machines."""

import re
from contextlib import ExitStack, closing

import pytest
from sqlalchemy import select

from bookables.models.desktops import Desktop
from tests.support.live import LiveSite, http
from tests.support.sites import PASSWORD, campus, eventually

pytestmark = pytest.mark.slow

LIMIT = 30


@pytest.fixture
def machines(tmp_path, postgres, monkeypatch):
    """One for the jobs, and two for the web. They share PostgreSQL, Redis, the key and the time."""
    monkeypatch.setenv("BOOKABLES_SECRET_KEY", "one key for all")
    monkeypatch.setenv("BOOKABLES_REQUESTS_PER_MINUTE", str(LIMIT))
    database = postgres.new_database()
    with ExitStack() as stack:
        made = []
        for name in ("jobs", "first", "second"):
            (tmp_path / name).mkdir()
            made.append(site := stack.enter_context(closing(LiveSite(tmp_path / name, database))))
            site.environment["BOOKABLES_REDIS_URL"] = made[0].settings.redis_url
            site.environment["BOOKABLES_CLOCK_FILE"] = str(made[0].settings.clock_file)
        jobs, first, second = made
        jobs.apply(campus(people=4))
        jobs.give_password("root")
        jobs.start_redis()
        jobs.start_jobs(workers=1)
        first.start_web(processes=1)
        second.start_web(processes=1)
        yield made


@pytest.mark.long
def test_sign_in_uploads_bookings_and_the_request_limit_span_the_machines(machines):
    (jobs, first, second), browser = machines, http()
    page = browser.get(f"{first.url}/login").text
    form = {"csrf_token": re.search(r'name="csrf_token"[^>]* value="([^"]+)"', page)[1]}
    page = browser.post(f"{second.url}/login", form | {"username": "root", "password": PASSWORD})
    assert page.url == f"{second.url}/"

    form = {"csrf_token": re.search(r'name="csrf_token"[^>]* value="([^"]+)"', page.text)[1]}
    roster = {"file": ("class.csv", b"username,name\nnew,A Newcomer\n")}
    preview = browser.post(f"{first.url}/admin/people/import", form, files=roster)
    imported = browser.post(preview.url.replace(first.url, second.url), form)
    assert "Imported the roster: 1 new" in imported.text

    first.book(1, "10:00", "11:00")
    assert second.refusal(2, "10:00", "11:00")["code"] == "no_capacity"
    jobs.set_clock("10:00")
    eventually(lambda: jobs.rows(select(Desktop.name).filter_by(power="running")))
    assert second.api("u1", "GET", "/bookings/1")[1]["state"] == "active"

    def refusals(username):
        """Neither machine alone sees more than the limit."""
        bearer = {"Authorization": f"Bearer {first.token(username)}"}
        urls = [f"{site.url}/api/v1/me" for site in (first, second) * LIMIT]
        return [answer for url in urls if not (answer := http().get(url, headers=bearer)).ok]

    # A new minute may begin during one try.
    refused = (refusals("u3") or refusals("u4"))[0]
    assert refused.status_code == 429 and 0 < int(refused.headers["Retry-After"]) <= 60
    assert f"more than {LIMIT} requests in a minute" in refused.json()["detail"]
