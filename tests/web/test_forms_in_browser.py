"""Chromium reloads, goes back and uses two tabs, and then corrects and removes a node."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from bookables.models.hardware import CardProfile
from bookables.models.people import ApiToken
from tests.support.browser import fill, go, press, see, signed_in
from tests.support.sites import PASSWORD, campus

pytestmark = [pytest.mark.slow, pytest.mark.long]


def test_forms_survive_reloads_tabs_and_each_other(live, chromium):
    live.apply(campus(cards=2))
    live.serve(workers=1)

    def labels():
        return live.rows(select(ApiToken.label).where(ApiToken.label != ""))

    with signed_in(chromium, live, "root") as page:
        page.goto("/account/tokens")
        page.get_by_label("What is the new token for?").fill("script")
        page.keyboard.press("Enter")
        secret = page.locator("#secret").inner_text()
        page.reload()
        expect(page.locator("#secret")).to_have_text(secret)
        page.go_back()
        page.get_by_label("What is the new token for?").fill("script")
        page.keyboard.press("Enter")
        expect(page.locator("#secret")).to_have_text(secret)
        assert labels() == ["script"]

        page.goto("/admin/hypervisors/1")
        first, second = (page.get_by_role("region", name=f"NVIDIA A40 #{n}") for n in (0, 1))
        first.get_by_label("A40-4Q").check()
        second.get_by_label("A40-8Q").check()
        first.get_by_role("button", name="Save profiles").click()
        see(page, "Saved the profiles")
        expect(second.get_by_label("A40-8Q")).to_be_checked()
        expect(second.get_by_text("Not saved yet")).to_be_visible()
        expect(first.get_by_text("Not saved yet")).to_be_hidden()
        assert "A40-8Q" not in live.rows(select(CardProfile.profile).filter_by(enabled=True))

        go(page, "Edit")
        fill(page, Name="gpu-a")
        live.give_password("root")
        other_tab = page.context.new_page()
        other_tab.goto("/login")
        press(page, "Save node")
        see(page, "You have been signed out")
        fill(page, Username="root", Password=PASSWORD)
        press(page, "Sign in")
        see(page, "Send your form now?")
        fill(other_tab, Username="root", Password=PASSWORD)
        press(other_tab, "Sign in")
        expect(other_tab.get_by_role("heading", name="My desktops")).to_be_visible()
        other_tab.close()
        press(page, "Send the form")
        see(page, "Saved gpu-a.")

        live.book(1, "10:00", "11:00")
        press(page, "Remove node")
        see(page, "3 desktops have their disks only on this node")
        see(page, "will be left without a seat")
        press(page, "Remove node")
        see(page, "Removed gpu-a.")
