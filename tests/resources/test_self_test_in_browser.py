"""The self-test on a node's page, with real workers and a real guest."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, see, signed_in
from tests.support.sites import campus


@pytest.mark.slow
@pytest.mark.long
def test_an_admin_runs_a_self_test_and_sees_when_each_profile_passed(live, chromium):
    live.apply(campus(uri="local", cards=2, people=1, also=["A40-4Q"]))
    live.serve()
    live.book(1, "08:15", "09:00")
    live.controls().fail_create(live.cards()[1].uid)
    with signed_in(chromium, live, "root") as page:
        page.goto("/admin/hypervisors/1")
        section = page.get_by_role("region", name="Self-test", exact=True)
        see(page, "NVIDIA A40 #0 cannot be tested now. A booking needs it")

        press(page, "Run self-test")
        see(page, "Test NVIDIA A40 #1? Nobody can book a card")
        page.locator("#confirm-yes").click()

        expect(section.get_by_role("button", name="Stop self-test")).to_be_visible()
        see(page, "The guest saw 1af4:1050.")
        see(page, "Create failed")
        card = page.get_by_role("region", name="NVIDIA A40 #1")
        expect(card.locator("label", has_text="Passed Mon 1 Mar")).to_contain_text("A40-48Q")

        press(page, "Run self-test")
        page.locator("#confirm-yes").click()
        press(page, "Stop self-test")
        expect(section.get_by_text("Stopped", exact=True)).to_be_visible()
    assert live.devices() == []
