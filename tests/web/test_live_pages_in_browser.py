"""Chromium sees pages follow the state, and takes the offers of refusals on a phone."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    calendar_point,
    drag,
    fill,
    press,
    see,
    serious_findings,
    signed_in,
)
from tests.support.inline import InlineSite
from tests.support.sites import at, campus

pytestmark = pytest.mark.slow

PHONE = {"width": 390, "height": 720}
# A page refreshes at once when the network is back, so the test need not wait for its interval.
REFRESH = """() => new Promise(done => {
  document.addEventListener("refreshed", () => done(), {once: true});
  dispatchEvent(new Event("online"));
})"""


@pytest.fixture
def served(live):
    """The real web server. The test runs the tasks itself, with `work`."""
    live.apply(campus())
    live.start_web(processes=1)
    work(live)
    return live


def work(site):
    InlineSite.work(site)


def refresh(page):
    page.wait_for_load_state()
    page.evaluate(REFRESH)


def let_messages_age(page):
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(minutes=2))
    refresh(page)
    page.clock.set_system_time(datetime.now(UTC))


def expect_refusal_in_view(page):
    expect(page.locator("#messages [role=alert]")).to_be_in_viewport(ratio=1)


def test_pages_follow_the_state_on_a_phone(served, chromium):
    holder = served.book(2, "08:30", "11:00")
    with signed_in(chromium, served, "u1", viewport=PHONE) as page:
        press(page, "Start now")
        expect_refusal_in_view(page)
        press(page, "Book Mon 1 Mar, 11:00–12:00")
        see(page, "Booked d1 for Mon 1 Mar, 11:00–12:00")

        fill(page, Start="2027-03-01T10:00", End="2027-03-01T09:00")
        press(page, "Book")
        expect(page.get_by_text("The end must be after the start.")).to_be_in_viewport()
        fill(page, End="2027-03-01T10:30")
        press(page, "Book")
        expect_refusal_in_view(page)
        assert serious_findings(page) == []
        refresh(page)
        expect(page.get_by_label("End", exact=True)).to_have_value("2027-03-01T10:30")
        press(page, "Join the waiting list")
        see(page, "is on the waiting list")

        page.goto("/bookings/3")
        see(page, "stays in line")
        served.api("u2", "DELETE", f"/bookings/{holder}")
        expect(page.locator("#unread-on-phone")).to_have_text("1 unread")
        expect(page.locator("#unread-on-phone")).to_be_in_viewport()
        expect(page.get_by_text("stays in line")).to_have_count(0)

        # An untouched form follows the booking, and a form that is being typed in does not.
        end = page.get_by_label("End", exact=True)
        served.change(1, 3, end="10:40")
        refresh(page)
        expect(end).to_have_value("2027-03-01T10:40")
        end.fill("2027-03-01T10:55")
        served.change(1, 3, end="10:45")
        served.set_clock("10:00")
        work(served)
        refresh(page)
        expect(page).to_have_title("Mon 1 Mar, 10:00–10:45 · Bookables")
        expect(page.get_by_role("heading", level=1)).to_have_text("Mon 1 Mar, 10:00–10:45")
        expect(end).to_have_value("2027-03-01T10:55")
        expect(end).to_be_focused()
        press(page, "Open", "link")
        check_the_console(served, page)

        page.goto("/bookings/3")
        expect(opener := page.get_by_role("link", name="Open", exact=True)).to_be_visible()
        served.api("u1", "DELETE", "/bookings/3")
        for minute in range(10, 14):
            served.set_clock(f"10:{minute}")
            work(served)
        refresh(page)
        expect(opener).to_have_count(0)

        page.context.set_offline(True)
        see(page, "This page may be out of date.")
        page.context.set_offline(False)
        expect(page.get_by_text("This page may be out of date.")).to_be_hidden()


def check_the_console(site, page):
    """An error goes when the state moves on, while an open dialog and its text stay."""
    page.wait_for_url("**/console")
    press(page, "More for d1")
    expect(page.locator(".dropdown-menu.show")).to_be_visible()
    site.book(2, "10:45", "11:00")
    refresh(page)
    page.locator(".dropdown-menu.show form[action$=extend] button").first.click()
    expect_refusal_in_view(page)
    page.wait_for_load_state()
    press(page, "Clipboard")
    page.get_by_label("Clipboard text").last.fill("half a sentence")
    site.set_clock("10:05")
    let_messages_age(page)
    see(page, re.compile("3[78] min left"))
    expect(page.locator("#messages [role=alert]")).to_have_count(0)
    expect(page.locator("#clipboard-text")).to_have_value("half a sentence")
    expect(page.locator("#clipboard-text")).to_be_focused()


@pytest.mark.long
def test_an_admins_pages_follow_the_state_and_drags_save_the_time_shown(served, chromium):
    with signed_in(chromium, served, "root", timezone_id="America/New_York") as page:
        check_the_launch_dialog(served, page)
        check_an_empty_fleet(served, page)

        # New York's clocks skip from 02:00 to 03:00 on 14 March, and Madrid's do not.
        booking = served.book(1, "2027-03-13 04:00", "2027-03-13 05:00")
        served.book(2, "2027-03-12 04:00", "2027-03-12 05:00")
        page.goto("/desktops/1/calendar?at=2027-03-13T01:00")

        def move(day, hour, new_day, new_hour):
            drag(page, calendar_point(page, day, hour), calendar_point(page, new_day, new_hour))

        def start():
            return served.api("root", "GET", f"/bookings/{booking}")[1]["start"]

        move(5, 4.3, 6, 2.8)
        see(page, "The booking is now Sun 14 Mar, 02:30–03:30")
        assert start() == at("2027-03-14 02:30").isoformat()

        calendar_point(page, 6, 2.8)
        page.context.set_offline(True)
        move(6, 2.8, 5, 6.3)
        see(page, "The move was lost")
        expect(page.locator(".ec .booking-confirmed")).to_contain_text("02:30–03:30")
        page.context.set_offline(False)
        refresh(page)

        move(6, 2.8, 4, 4.3)
        expect_refusal_in_view(page)
        press(page, "Use Fri 12 Mar, 05:00–06:00")
        see(page, "The booking is now Fri 12 Mar, 05:00–06:00")
        assert start() == at("2027-03-12 05:00").isoformat()


def check_the_launch_dialog(site, page):
    assert site.api("u2", "POST", "/desktops/d2/start", minutes=60)[0] == 202
    work(site)
    site.api("u2", "DELETE", "/bookings/1")
    page.goto("/desktops/1/launch")
    see(page, "Releasing")
    for minute in range(1, 5):
        site.set_clock(f"08:0{minute}")
        work(site)
    refresh(page)
    expect(page.get_by_text("Releasing")).to_have_count(0)
    card = page.get_by_role("radio", name="NVIDIA A40 #0")
    card.check()
    page.get_by_role("heading", level=1).click()
    refresh(page)
    expect(card).to_be_checked()


def check_an_empty_fleet(site, page):
    site.apply({"fleets": [{"name": "lab", "kind": "node"}]})
    page.goto("/admin/capacity?tab=fleets/2")
    see(page, "No nodes yet")
    site.apply({"nodes": [{"name": "gpu-9", "uri": "simulated", "fleet": "lab"}]})
    expect(page.get_by_role("row", name="gpu-9")).to_be_visible()
