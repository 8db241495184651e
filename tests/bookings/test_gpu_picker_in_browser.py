"""The calendar's GPU picker, and the buttons that book another GPU, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.capacity.two_gpus import HALF, WHOLE, two_kinds_of_card
from tests.support.browser import calendar_point, fill, go, press, see, serious_findings, signed_in
from tests.support.sites import at, rule

pytestmark = [pytest.mark.slow, pytest.mark.long]


@pytest.fixture
def served(live):
    large = rule("large", rule="big", forbid_time=60, max_time=45, share={"everyone": True})
    document = two_kinds_of_card(resources=[{"profile": WHOLE, "rule": "big"}])
    live.apply(document | {"rules": [*document["rules"], large]})
    live.start_web(processes=1)
    return live


def booked(site):
    items = site.api("u1", "GET", "/bookings")[1]["items"]
    return [(each["desktop"], each["profile"], each["start"]) for each in items]


def refresh(page):
    """Has the page refresh itself now, as it does when the network comes back."""
    page.evaluate("""() => new Promise(done => {
      document.addEventListener("refreshed", () => done(), {once: true});
      dispatchEvent(new Event("online"));
    })""")


def test_the_page_follows_the_picker_and_keeps_its_choice(served, chromium):
    served.book(2, "11:00", "11:45", profile=WHOLE)
    with signed_in(chromium, served, "u1") as page:
        page.goto("/desktops/1/calendar")
        picker, full = page.get_by_label("GPU", exact=True), page.locator(".ec .shade-full")

        def shows_whole_card():
            expect(picker).to_have_value(WHOLE)
            expect(page.get_by_role("heading", name="Your rule")).to_have_text("Your rule: large")
            expect(full).to_have_count(1)

        page.mouse.click(*calendar_point(page, 0, 13.1))
        expect(page.get_by_role("heading", name="Your rule")).to_have_text("Your rule: default")
        expect(full).to_have_count(0)

        picker.select_option(WHOLE)
        shows_whole_card()
        expect(page.locator(".ec .booking-draft")).to_contain_text("13:00–14:00")
        assert serious_findings(page) == []
        refresh(page)
        shows_whole_card()
        page.reload()
        shows_whole_card()

        page.mouse.click(*calendar_point(page, 0, 11.1))
        expect(page.get_by_label("End", exact=True)).to_have_value("2027-03-01T11:45")
        press(page, "Book")
        see(page, f"No {WHOLE} seat is free")
        refresh(page)
        shows_whole_card()
        press(page, "Use Mon 1 Mar, 11:45–12:30")
        expect(page.locator(".ec .booking-confirmed")).to_contain_text(f"{WHOLE} · d1")
        shows_whole_card()

        picker.select_option(HALF)
        expect(full).to_have_count(0)
        refresh(page)
        page.reload()
        expect(picker).to_have_value(HALF)
        page.locator(".ec .booking-confirmed").click()
        see(page, f"The usual GPU of d1 is {HALF}")

    assert booked(served) == [("d1", WHOLE, at("11:45").isoformat())]


def test_a_refusal_and_the_earliest_slot_book_another_gpu_in_one_click(served, chromium):
    served.book(2, "08:00", "15:00")
    served.book(3, "08:00", "15:00")
    with signed_in(chromium, served, "u1", viewport={"width": 390, "height": 844}) as page:
        page.goto("/desktops/1/calendar")
        offer = page.get_by_role("button", name=f"Book with {WHOLE}")

        def ask():
            fill(page, Start="2027-03-01T12:00", End="2027-03-01T12:30")
            press(page, "Book")
            expect(offer).to_be_visible()

        # An offer goes once the time or the GPU that it was made for is no longer the chosen one.
        ask()
        fill(page, End="2027-03-01T12:45")
        expect(offer).to_have_count(0)
        ask()
        for profile in (WHOLE, HALF):
            page.get_by_label("GPU", exact=True).select_option(profile)
        expect(page.locator(".offers")).to_have_count(0)
        ask()
        offer.click()
        see(page, f"Booked d1 for Mon 1 Mar, 12:00–12:30, with {WHOLE}.")
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        go(page, "Find a slot")
        fill(page, Length="30")
        page.get_by_label("Unit").select_option("minutes")
        press(page, "Find")
        slot = page.locator(f'[data-profile="{WHOLE}"]')
        expect(slot).to_contain_text(f"for d1, in place of its usual {HALF}")
        slot.get_by_role("button", name="Book").click()
        see(page, f"The usual GPU of d1 is {HALF}")

    first, second = booked(served)
    assert first == ("d1", WHOLE, at("12:00").isoformat())
    assert second[:2] == ("d1", WHOLE)
