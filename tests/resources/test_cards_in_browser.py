"""Chromium does each action on a card, and meets each refusal of the launch dialog."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import fill, go, press, see, serious_findings, signed_in
from tests.support.sites import campus, eventually

pytestmark = pytest.mark.slow


def node(name, model, profiles, **more):
    cards = [{"model": model, "profiles": profiles}]
    return {"name": name, "uri": "simulated", "simulated_cards": cards, **more}


def confirm(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name).click()


@pytest.mark.long
def test_each_action_and_each_refusal(live, chromium):
    nodes = [
        node("node-1", "NVIDIA A40", ["A40-24Q", "A40-48Q"]),
        node("small", "Tesla T4", ["T4-4Q"]),
        node("tight", "NVIDIA A40", ["A40-24Q"], memory_gib=52),
    ]
    live.apply(campus(profile="A40-24Q", nodes=nodes))
    live.serve(workers=1)

    def run(*numbers):
        for number in numbers:
            assert (
                live.api(f"u{number}", "POST", f"/desktops/d{number}/start", minutes=60)[0] == 202
            )
        eventually(lambda: all(live.desktop(number)["state"] == "running" for number in numbers))

    def sessions():
        return live.api("root", "GET", "/cards/1")[1]["sessions"]

    run(1, 2)
    with signed_in(chromium, live, "root") as page:
        page.goto("/desktops/3")
        press(page, "More for d3")
        go(page, "Start on a card of my choice…")
        expect(page.locator("[data-case=too_small]")).to_contain_text(
            "Removing desktops will not help"
        )
        expect(page.locator("[data-case=node_memory]")).to_contain_text(
            "52 GiB in total, of which 90% can be given out, 2 GiB used and 48.25 GiB required. "
            "That is 3.45 GiB short."
        )
        expect(page.locator("[data-case=too_little_free]")).to_contain_text("d1")
        assert serious_findings(page) == []
        live.controls().ignore_shutdown(live.desktop(1)["uuid"])
        press(page, "Remove")
        confirm(page, "Remove")
        see(page, "Releasing")
        live.controls().power_off(live.desktop(1)["uuid"])
        eventually(lambda: len(sessions()) == 1)
        press(page, "Check again")
        page.get_by_label("NVIDIA A40 #0 on node-1").check()
        press(page, "Start for 1 h")
        eventually(lambda: len(sessions()) == 2)

        page.goto("/admin/devices/1")
        fill(page, Alias="Left card")
        press(page, "Save alias")
        go(page, "Devices", "Pools", "New pool")
        fill(page, Name="Lab")
        page.get_by_text("Everyone", exact=True).click()
        press(page, "Save pool")
        go(page, "Dashboard", "Left card")
        page.get_by_label("Pool", exact=True).select_option("Lab")
        page.get_by_role("button", name="Change", exact=True).nth(1).click()
        press(page, "Queue the change")
        see(page, "Pool: none → Lab")
        press(page, "Cancel the change")
        see(page, "stays as it is")

        page.goto("/admin/devices")
        row = page.get_by_role("row", name="Left card")
        for button, answer in [("Change", "Queue the change"), ("Switch now", "Switch now")]:
            row.locator("summary").click()
            row.get_by_label("Mode of Left card").select_option("Memory slicing")
            row.get_by_role("button", name=button, exact=True).click()
            see(page, "d3")
            press(page, answer)
            expect(row.locator("summary")).to_contain_text("Memory slicing")
            if button == "Change":
                expect(row.locator("summary")).to_have_text("Automatic → Memory slicing")
        eventually(lambda: not sessions())

        page.goto("/desktops/1/launch")
        page.get_by_label("Quota in GiB").fill("30")
        see(page, "Rounded up to A40-48Q, 48 GiB")
        press(page, "Start for 1 h")
        eventually(lambda: live.desktop(1)["state"] == "running")

        page.goto("/admin/devices/1")
        press(page, "Mark faulty")
        see(page, "will end now")
        press(page, "Mark faulty")
        see(page, "Releasing")
        live.controls().power_off(live.desktop(1)["uuid"])
        see(page, "No desktop is on it.")
        press(page, "Restore")
        see(page, "Healthy")
        page.goto("/sessions/4")
        see(page, "GPU fault")
