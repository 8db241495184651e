"""Chromium sees a link appear on a card's open page, and meets the refusals that follow."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import fill, go, press, see, serious_findings, signed_in
from tests.support.sites import campus

pytestmark = [pytest.mark.slow, pytest.mark.long]


def test_an_admin_sees_the_group_and_a_person_is_told_why_half_is_refused(live, chromium):
    live.apply(campus(profile="A40-whole", cards=2, people=1))
    live.serve(workers=1)

    with signed_in(chromium, live, "root") as page:
        page.goto("/admin/devices/1")
        live.controls().link(*(card.uid for card in live.cards()))
        live.advance(61)
        see(page, "passed through only together")
        go(page, "NVIDIA A40 #1")
        see(page, "Joined to NVIDIA A40 #0")
        assert serious_findings(page) == []
        go(page, "node-1")
        page.goto("/admin/devices")
        expect(page.get_by_text("NVLink ×2")).to_have_count(2)

    with signed_in(chromium, live, "u1") as page:
        page.goto("/desktops/1")
        press(page, "More for d1")
        go(page, "Start on a card of my choice…")
        see(page, "NVLink joins it to NVIDIA A40 #1")
        page.goto("/desktops/new")
        fill(page, Name="second")
        page.locator("main form button.btn-primary").last.click()
        see(page, "a desktop must have a whole group. This one has 1 GPU.")
        page.locator("[name=gpu_count]").fill("2")
        page.locator("main form button.btn-primary").last.click()
        see(page, "2 × A40-whole")
