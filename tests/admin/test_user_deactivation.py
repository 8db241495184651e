"""Deactivating a user, and its effect on their bookings."""

import pytest

from tests.support.admin_api import admin, outcomes
from tests.support.sites import campus

pytestmark = pytest.mark.both_databases(long=True)


def test_deactivating_ends_access_and_bookings_and_keeps_history(site):
    site.apply(campus())
    running, later = site.book(1, "09:00", "10:00"), site.book(1, "12:00", "13:00")
    site.jump("09:00")
    pages = site.pages("u1")

    answer = admin(site, "PATCH", "/users/2", active=False)
    site.work()

    assert outcomes(answer) == {running: "ended", later: "cancelled"}
    assert (site.api("u1", "GET", "/me")[0], pages.get("/").request.path) == (401, "/login")
    assert (site.state(running), site.devices()) == ("finished", [])
    assert site.api("root", "PATCH", "/users/1", active=False)[0] == 409
    assert site.api("root", "PATCH", "/users/1", role="user")[0] == 422


def test_a_deactivated_person_leaves_the_waiting_list_for_good(site):
    site.apply(campus())
    held, waiting = site.book(2, "10:00", "11:00"), site.book(1, "10:00", "11:00", wait=True)

    assert outcomes(admin(site, "PATCH", "/users/2", active=False)) == {waiting: "cancelled"}
    admin(site, "PATCH", "/users/2", active=True)
    site.api("u2", "DELETE", f"/bookings/{held}")
    assert site.state(waiting) == "cancelled"
