"""What the booking pages show to staff who act on someone else's booking."""

from tests.support.admin_api import plan
from tests.support.sites import campus


def test_a_waiting_booking_is_cancelled_with_a_reason(site):
    site.apply(campus())
    site.book(1, "10:00", "11:00")
    waiting, pages = site.book(2, "10:00", "11:00", wait=True), site.pages("root")

    assert 'name="reason"' in pages.get(f"/bookings/{waiting}").text
    pages.post(f"/bookings/{waiting}/end", reason="The lab is closed.")
    assert "The lab is closed." in site.notices("u2", "cancelled")[0]


def test_a_booking_links_an_admin_to_its_plan(site):
    site.apply(campus())
    plan(site, "A40-48Q", "10:00", "12:00")
    pinned, automatic = site.book(1, "10:00", "11:00"), site.book(1, "14:00", "15:00")
    pages = site.pages("root")

    assert 'href="/admin/planning/plans/1">Pinned' in pages.get(f"/bookings/{pinned}").text
    assert 'planning?at=2027-03-01T14:00">Automatic' in pages.get(f"/bookings/{automatic}").text
    assert "/admin/planning" not in site.pages("u1").get(f"/bookings/{pinned}").text


def test_booking_for_someone_names_the_owner(site):
    site.apply(campus())
    site.apply({"users": [{"username": "u1", "name": "Owner One"}]})
    pages, desktop = site.pages("root"), f"/desktops/{site.row_id('d1')}"

    for page in ("calendar", "series", "launch"):
        assert "d1 for Owner One" in pages.get(f"{desktop}/{page}").text
    booked = pages.post(f"{desktop}/calendar", start="2027-03-01T10:00", end="2027-03-01T11:00")
    assert "Booked Owner One&#39;s d1" in booked.text
    assert "for Owner One" not in site.pages("u1").get(f"{desktop}/calendar").text
