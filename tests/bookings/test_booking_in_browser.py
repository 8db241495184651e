"""Chromium against `bookables serve`."""

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.browser import calendar_point, drag, signed_in
from tests.support.sites import at, campus, eventually, rule

pytestmark = pytest.mark.slow

# The guest's title bar is blue once it has booted.
GUEST_IS_UP = """() => {
  const canvas = document.querySelector("#screen canvas");
  const [red, , blue] = canvas?.getContext("2d").getImageData(canvas.width - 9, 9, 1, 1).data ?? [];
  return blue > 180 && red < 80;
}"""
OPEN_SOCKET = """path => new Promise(done => {
  const socket = new WebSocket(`ws://${location.host}${path}`);
  socket.onmessage = () => {
    window.closedWith = new Promise(closed => socket.onclose = event => closed(event.code));
    done(true);
  };
  socket.onclose = () => done(false);
})"""
PRESS_TWICE = """button => {
  const sent = [];
  addEventListener("submit", event => sent.push(!event.defaultPrevented));
  button.click();
  button.click();
  return [sent, button.matches("[data-sending]")];
}"""


def test_from_a_rule_to_a_console_to_a_released_device(live, chromium):
    live.apply(campus(uri="local", people=2, rules=[], allow_short_notice=False))
    live.serve()

    with signed_in(chromium, live, "root") as page:
        page.get_by_role("link", name="Priorities").click()
        page.get_by_role("link", name="New rule").click()
        for label, value in [("Name", "Quick"), ("Forbid time", "61"), ("Max time", "60")]:
            page.get_by_label(label, exact=True).fill(value)
        page.get_by_role("searchbox").fill("u1")
        page.get_by_role("button", name="User u1").click()
        page.get_by_role("button", name="Save rule").click()
        expect(page.get_by_text("1 person from “default” to “Quick”")).to_be_visible()
        page.get_by_role("button", name="Save rule").click()
        expect(page.get_by_role("row", name="Quick")).to_contain_text("u1")

    with signed_in(chromium, live, "u1", timezone_id="Asia/Tokyo") as page:
        page.get_by_role("link", name="Book", exact=True).click()
        # The default rule would refuse this: it needs three hours' notice.
        drag(page, calendar_point(page, 0, 10.1), calendar_point(page, 0, 10.9))
        page.get_by_role("button", name="Book", exact=True).click()
        expect(page.get_by_text("Booked d1 for Mon 1 Mar, 10:00–11:00")).to_be_visible()

        page.get_by_role("link", name="My desktops").click()
        live.set_clock("10:00")
        expect(page.get_by_text("attached, on NVIDIA A40 #0")).to_be_visible()
        page.get_by_role("link", name="Open", exact=True).click()
        eventually(lambda: page.evaluate(GUEST_IS_UP), 120)
        (device,) = live.devices()
        assert (live.domain(1).state, live.domain(1).device_ids) == ("running", (device.id,))
        check_who_may_open_the_console(live, chromium)

        live.set_clock("10:45")
        expect(page.get_by_text("Shuts down at 10:58", exact=True)).to_be_visible()
        live.set_clock("10:58")
        expect(page.get_by_text("The desktop is off")).to_be_visible()
        eventually(lambda: live.state(1) == "finished")
        assert (live.domain(1).state, live.domain(1).device_ids) == ("stopped", ())
        assert live.devices() == []
        page.goto("/bookings/1")
        expect(page.get_by_text("The session ended")).to_be_visible()
        expect(page.get_by_text("forced off")).to_have_count(0)


def check_who_may_open_the_console(live, chromium):
    path = "/desktops/1/console/socket"
    # The only admin with a password could not be demoted below.
    live.apply({"users": [{"username": "deputy", "role": "admin"}]})
    live.give_password("deputy")
    with signed_in(chromium, live, "u2") as page:
        assert not page.evaluate(OPEN_SOCKET, path)
    with signed_in(chromium, live, "root") as page:
        assert page.evaluate(OPEN_SOCKET, path)
        cookie = "; ".join(f"{c['name']}={c['value']}" for c in page.context.cookies())
        assert handshake(live, path, cookie, live.url) == 101
        assert handshake(live, path, cookie, "http://elsewhere.invalid") == 403
        assert handshake(live, path, "", live.url) == 403
        live.apply({"users": [{"username": "root", "role": "user"}]})
        assert page.evaluate("window.closedWith") == 1008
        live.apply({"users": [{"username": "root", "role": "admin"}]})


def handshake(live, path, cookie, origin):
    address = f"ws://127.0.0.1:{live.port}{path}"
    try:
        with connect(address, origin=origin, additional_headers={"Cookie": cookie}, proxy=None):
            return 101
    except InvalidStatus as refused:
        return refused.response.status_code


@pytest.fixture
def served(live):
    live.apply(campus(rules=[rule(forbid_time=30, max_time=300)]))
    live.start_web(processes=1)
    return live


@pytest.mark.long
def test_both_days_on_which_the_clocks_change_draw_correctly(served, chromium):
    with signed_in(chromium, served, "u1", timezone_id="America/New_York") as page:
        for day, label in [("2027-03-28", "Skipped"), ("2027-10-31", "Twice")]:
            served.book(1, f"{day} 01:00", f"{day} 04:00")
            page.goto(f"/desktops/1/calendar?at={day}T01:00")
            expect(page.locator(".ec .shade-clock_change")).to_contain_text(label)
            expect(page.locator(".ec .booking-confirmed")).to_contain_text("01:00–04:00")
            for selector, hours in [
                (".booking-confirmed", (1, 4)),
                (".shade-clock_change", (2, 3)),
            ]:
                box = page.locator(f".ec {selector}").bounding_box()
                (x, top), (_, bottom) = (calendar_point(page, 6, hour) for hour in hours)
                assert box["x"] < x < box["x"] + box["width"]
                assert (box["y"], box["y"] + box["height"]) == pytest.approx((top, bottom), abs=3)


@pytest.mark.long
def test_dragging_moves_a_booking_and_a_refusal_offers_another_time(served, chromium):
    booking = served.book(1, "10:00", "11:00")
    served.book(2, "2027-03-03 10:00", "2027-03-03 11:00")
    with signed_in(chromium, served, "u1") as page:
        page.goto("/desktops/1/calendar?at=2027-03-01T10:00")
        expect(page.get_by_text("Redis is down.")).to_be_visible()
        drag(page, calendar_point(page, 0, 10.3), calendar_point(page, 2, 10.3))
        expect(page.get_by_text("No A40-48Q seat is free")).to_be_visible()
        drag(page, calendar_point(page, 0, 10.3), calendar_point(page, 1, 12.3))
        expect(page.get_by_text("The booking is now Tue 2 Mar, 12:00–13:00")).to_be_visible()

        page.get_by_label("Start", exact=True).fill("2027-03-03T10:30")
        page.get_by_label("End", exact=True).fill("2027-03-03T11:30")
        page.get_by_role("button", name="Book", exact=True).click()
        page.get_by_role("button", name="Use Wed 3 Mar, 11:00–12:00").click()
        expect(page.get_by_text("Booked d1 for Wed 3 Mar, 11:00–12:00")).to_be_visible()

        page.goto(f"/bookings/{booking}")
        page.get_by_role("button", name="Cancel the booking").click()
        page.get_by_role("dialog").get_by_role("button", name="Cancel the booking").click()
        expect(page.get_by_text("The booking is cancelled.")).to_be_visible()

    body = served.api("u1", "GET", f"/bookings/{booking}")[1]
    assert (body["start"], body["state"]) == (at("2027-03-02 12:00").isoformat(), "cancelled")


@pytest.mark.long
def test_an_end_follows_its_start_and_a_form_is_sent_once(served, chromium):
    served.set_clock("2027-03-05 08:00")
    with signed_in(chromium, served, "u1") as page:
        page.goto("/desktops/1/calendar")
        expect(page.locator(".ec-col-head").first).to_have_text("Fri 5")
        page.get_by_label("Start", exact=True).fill("2027-03-05T23:30")
        expect(page.get_by_label("End", exact=True)).to_have_value("2027-03-06T00:30")

        with page.expect_event("load"):
            sent, showed_progress = page.locator("#book").evaluate(PRESS_TWICE)
        assert (sent, showed_progress) == ([True, False], True)
        expect(page.get_by_text("Booked d1 for Fri 5 Mar, 23:30")).to_be_visible()
