"""Floating bookings in Chromium, against the real commands."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import calendar_point, drag, fill, press, see, signed_in
from tests.support.sites import at, campus

pytestmark = pytest.mark.slow

REFRESH = """() => new Promise(done => {
  document.addEventListener("refreshed", () => done(), { once: true });
  dispatchEvent(new Event("online"));
})"""


def test_one_is_booked_on_a_full_time_makes_way_and_gets_its_time(live, chromium):
    live.apply(campus())
    live.serve(workers=1)
    live.book(1, "10:00", "12:00")
    with signed_in(chromium, live, "u2") as page:
        press(page, "Book", "link")
        drag(page, calendar_point(page, 0, 10.1), calendar_point(page, 0, 11.9))
        page.get_by_text("Floating", exact=True).click()
        fill(page, Length="8", Finished_by="2027-03-05T09:00")
        press(page, "Book")
        see(page, "Booked d2 for 8 h, finished by Fri 5 Mar, 09:00.")
        tentative = page.locator(".ec .booking-tentative")
        expect(tentative).to_contain_text("12:00–20:00")

        live.book(3, "12:00", "13:00")
        page.evaluate(REFRESH)
        expect(tentative).to_contain_text("13:00–21:00")
        tentative.click()
        see(page, "If it stays here, its time is fixed on Mon 1 Mar, 12:00.")
        live.set_clock("12:00")
        see(page, "Its time is fixed: d2, Mon 1 Mar, 13:00–21:00")
        expect(page.get_by_text("Tentative")).to_have_count(0)


@pytest.mark.long
def test_a_drag_asks_before_it_fixes_and_an_open_page_follows_a_move(live, chromium):
    live.apply(campus())
    live.start_web(processes=1)
    run = live.book(2, "10:00", "11:00", finish_by=at("20:00").isoformat())
    with signed_in(chromium, live, "u2") as page:
        page.goto(f"/bookings/{run}")
        fill(page, Finished_by="2027-03-02T20:00")
        live.book(1, "10:00", "12:00")
        page.evaluate(REFRESH)
        expect(page.get_by_label("Start", exact=True)).to_have_value("2027-03-01T12:00")
        press(page, "Save")
        see(page, "finished by Tue 2 Mar, 20:00. For now it lies at Mon 1 Mar, 12:00–13:00.")

        press(page, "Calendar", "link")
        drag(page, calendar_point(page, 0, 12.3), calendar_point(page, 1, 14.3))
        see(page, "its time is fixed, and the site no longer moves it")
        page.keyboard.press("Escape")
        expect(page.locator(".ec .booking-tentative")).to_contain_text("12:00–13:00")
        drag(page, calendar_point(page, 0, 12.3), calendar_point(page, 1, 14.3))
        live.book(3, "12:00", "13:00")
        press(page, "Fix this time")
        see(page, "The booking is now fixed at Tue 2 Mar, 14:00–15:00.")
        expect(page.locator(".ec .booking-tentative")).to_have_count(0)
