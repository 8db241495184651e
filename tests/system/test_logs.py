import logging
import re

import pytest
from sqlalchemy import text

from bookables.db import db, writing
from tests.support.filled import fill
from tests.support.sites import PASSWORD, campus


@pytest.fixture(autouse=True)
def everything(caplog):
    caplog.set_level(logging.DEBUG, "bookables")


def test_each_step_of_a_booking_is_logged_with_its_id(site, caplog):
    site.apply(campus())
    site.book(2, "12:00", "13:00")
    booking = site.book(1, "10:00", "11:00")
    for moment in ("10:00", "10:45", "10:58", "11:00"):
        site.jump(moment)

    logged = re.findall(rf"\((\w+), booking {booking}\) is done", caplog.text)
    assert set(logged) == {"prepare", "attach", "start", "warn", "stop", "detach", "release"}


def test_no_secret_is_logged_even_when_the_requests_that_carry_them_fail(site, caplog):
    secrets = [*(given := fill(site)).values(), PASSWORD, site.settings.secret_key()]
    secrets += [site.token("root"), "a mistyped password", "a-hook-path"]
    visitor = site.visitor()
    visitor.post("/login", username="u1", password="a mistyped password")
    site.pages("u1")
    # Values that cannot be read back, and a table that refuses every row.
    with site.app.app_context(), writing():
        db.session.execute(text("UPDATE bookings SET end_reason = 'nonsense'"))
        refuse = "BEFORE INSERT ON webhooks BEGIN SELECT RAISE(ABORT, 'refused'); END"
        db.session.execute(text(f"CREATE TRIGGER refuse {refuse}"))

    hook = {"name": "new", "url": "https://chat.test/a-hook-path"}
    assert site.api("root", "POST", "/webhooks", **hook)[0] == 500
    assert site.api("root", "GET", "/bookings/1")[0] == 500
    assert visitor.get(f"/feeds/{given['feed']}").status_code == 500

    assert "GET /api/v1/bookings/1 failed" in caplog.text
    assert caplog.text.count("Traceback") >= 3
    assert [secret for secret in secrets if secret.removesuffix(".ics") in caplog.text] == []
