"""Chromium drives the admin's pages, starting from an empty site."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import drag, fill, go, press, see, serious_findings, signed_in
from tests.support.sites import PASSWORD, at, campus, eventually
from tests.support.teaching import book_class, students

pytestmark = pytest.mark.slow

PAGES = [
    *("/classes/new", "/classes/1", "/dates/1", "/dates/1/edit"),
    *("/earliest", "/account/ssh-keys", "/templates", "/templates/new", "/desktops/1/template"),
    *(f"/admin/storage{page}" for page in ("", "/new", "/limits")),
    *(f"/admin/{page}" for page in ("dashboard", "devices", "devices/1", "monitoring")),
    *("/account/mail", "/account/feeds", "/admin/people/import"),
    *(f"/admin/settings/{page}" for page in ("closed-days", "ldap", "deliveries")),
    *(f"/admin/capacity{page}" for page in ("", "?tab=fleets/1", "/fleets/new")),
    *("/", "/desktops/new", "/desktops/1", "/desktops/1/calendar", "/desktops/1/console"),
    *("/bookings/1", "/inbox", "/account/limits", "/account/password", "/account/tokens"),
    *(f"/admin/priorities{page}" for page in ("", "/1", "/computed")),
    *(f"/admin/{page}" for page in ("resources", "resources/1", "hypervisors/1", "bookings")),
    *(f"/admin/planning{page}" for page in ("", "/list", "/cards", "/plans/1")),
    *(f"/admin/{page}" for page in ("scheduler", "events", "people", "people/2", "settings")),
]


@pytest.mark.long
def test_an_admin_runs_a_new_site_from_its_pages(live, chromium):
    live.apply({"timezone": "Europe/Madrid", "users": [{"username": "root", "role": "admin"}]})
    live.serve(workers=1)
    with signed_in(chromium, live, "root") as page:
        go(page, "Add a node")
        fill(page, Name="node-1", libvirt_URI="simulated")
        page.get_by_label("Cards", exact=True).select_option("NVIDIA A40")
        press(page, "Add node")
        page.get_by_label("A40-48Q").check()
        page.get_by_label("A40-4Q").check()
        press(page, "Save profiles")
        go(page, "Resources", "A40-48Q")
        fill(page, Name="Whole card")
        press(page, "Save resource")
        expect(page.get_by_role("row", name="Whole card")).to_contain_text("48 GiB")

        go(page, "My desktops", "Add people")
        fill(page, Username="u1", Groups="cad")
        press(page, "Add person")
        expect(page.locator("#secret")).to_have_text(re.compile(r"\S{19}"))
        live.api("u1", "POST", "/desktops", name="d1", profile="A40-48Q")

        go(page, "Priorities", "New rule")
        fill(page, Name="CAD", Forbid_time="30", Max_time="20")
        see(page, "Booked at 17:00, the earliest start is 17:30")
        page.get_by_role("searchbox").fill("ca")
        press(page, "Group cad")
        page.get_by_label("until").fill("2027-04-01T00:00")
        press(page, "Save rule")
        see(page, "max time 120 → 20")
        press(page, "Go back")
        expect(page.get_by_label("until")).to_have_value("2027-04-01T00:00")
        press(page, "Save rule")
        see(page, "Nothing is saved yet")
        press(page, "Save rule")
        go(page, "Computed user priorities")
        expect(page.get_by_role("row", name="u1")).to_contain_text("Group cad")

        go(page, "Bookings", "Book for someone", "Book")
        fill(page, Start="2027-03-01T10:00", End="2027-03-01T10:20")
        press(page, "Book")
        see(page, "Booked u1's d1")
        live.book(1, "14:00", "14:20")
        go(page, "Bookings", "Mon 1 Mar, 14:00")
        see(page, "NVIDIA A40 #0 on node-1")
        page.get_by_label("Reason, sent to the owner").fill("Exam week")
        press(page, "Cancel the booking")
        page.get_by_role("dialog").get_by_role("button", name="Cancel the booking").click()
        see(page, "The booking is cancelled.")
        assert "Exam week" in live.notices("u1", "cancelled")[0]

        go(page, "Planning")
        booked = page.locator(".ec .plan-automatic").first
        expect(booked).to_contain_text("1/1")
        box = booked.bounding_box()
        drag(page, (box["x"] - 50, box["y"] + 10), (box["x"] + 50, box["y"] + 10))
        expect(page.get_by_label("Start", exact=True)).to_have_value("2027-03-01T09:00")
        page.get_by_label("Carries").select_option("A40-4Q")
        press(page, "Save plan")
        see(page, "left without a seat")
        assert live.state(1) == "confirmed"
        press(page, "Save plan")
        expect(page.locator(".ec .plan-pinned")).to_contain_text("0/12 A40-4Q")
        assert live.state(1) == "displaced"

        go(page, "Booking Scheduler")
        expect(page.locator("#parts")).not_to_contain_text("Down")
        press(page, "Run now")
        see(page, "runs next")
        go(page, "Past")
        expect(page.get_by_role("row", name="Enable profile").first).to_contain_text("Done")
        go(page, "Event log")
        see(page, "Name: A40-48Q → Whole card")
        go(page, "Settings")
        fill(page, Shutdown_grace="60")
        press(page, "Save settings")
        see(page, "Saved the settings.")


@pytest.mark.long
def test_a_user_manages_their_account_by_keyboard_and_extends_from_the_console(live, chromium):
    live.apply(campus())
    live.serve(workers=1)
    live.book(1, "10:00", "11:00")

    def tab_to(name):
        focused = "(document.activeElement.labels?.[0] ?? document.activeElement).innerText.trim()"
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate(focused) == name:
                return
        raise AssertionError(f"Tab never reaches {name}")

    def enter(*names):
        for name in names:
            tab_to(name)
            with page.expect_event("load"):
                page.keyboard.press("Enter")

    with signed_in(chromium, live, "u1") as page:
        enter("My account", "Password")
        tab_to("Current password")
        page.keyboard.type(PASSWORD)
        for label in ("New password", "New password, again"):
            tab_to(label)
            page.keyboard.type("another password")
        enter("Change password", "API tokens")
        tab_to("What is the new token for?")
        page.keyboard.type("scripts")
        enter("Create token")
        expect(page.locator("#secret")).to_contain_text("bk_")
        enter("Time zone and language")
        tab_to("Time zone")
        page.keyboard.type("Europe/Lis")
        enter("Save time zone")

        live.set_clock("10:00")
        eventually(lambda: live.desktop(1)["state"] == "running")
        page.goto("/desktops/1/console")
        live.set_clock("10:55")
        press(page, "Extend by 30 min")
        see(page, "shuts down at 10:28 (Europe/Lisbon)")


@pytest.mark.long
def test_pages_fit_a_phone_and_pass_axe_in_light_and_dark(live, chromium):
    live.apply(campus(profile="A40-4Q"))
    live.start_web(processes=1)
    live.book(1, "08:00", "11:00")
    times = {"start": at("12:00").isoformat(), "end": at("13:00").isoformat()}
    live.api("root", "POST", "/plans", card_ids=[1], profile="A40-4Q", **times)
    live.apply({"users": [{"username": "t1", "role": "teacher"}, *students(1, 2)]})
    book_class(live, profile="A40-4Q")
    found = []
    views = [("light", 1360), ("dark", 375)]
    for scheme, width in views:
        options = {"color_scheme": scheme, "viewport": {"width": width, "height": 800}}
        with signed_in(chromium, live, "root", **options) as page:
            for path in PAGES:
                assert page.goto(path).ok, path
                expect(page.locator("[aria-busy=true]")).to_have_count(0)
                if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                    found.append((path, scheme, "wider than the screen"))
                found += [(path, scheme, *finding) for finding in serious_findings(page)]
    assert not found, "\n".join(map(str, found))
