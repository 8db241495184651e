"""A real agent process, a real site and Chromium. The agent's host is simulated."""

import signal
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, serious_findings, signed_in
from tests.support.live import BOOKABLES
from tests.support.sites import campus, eventually

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_a_host_joins_goes_stale_comes_back_and_is_revoked(live, chromium, tmp_path):
    live.apply(campus(cards=2))
    live.start_web(processes=1)
    live.book(1, "10:00", "12:00")
    home = tmp_path / "host"
    host = live.environment | {"BOOKABLES_HOME": str(home)}

    def status():
        return live.api("root", "GET", "/fleets/2")[1]["status"]

    with signed_in(chromium, live, "root") as page:
        page.goto("/utilization")
        expect(page.locator(".chart canvas")).to_be_visible()
        expect(page.locator(".u-legend")).to_contain_text("A40 (simulated) available")
        press(page, "Next 30 days", "link")
        press(page, "By profile", "link")
        expect(page.get_by_role("row", name="A40-48Q")).to_contain_text("2.0")
        assert "range=ahead" in page.url and serious_findings(page) == []

        page.goto("/fleets")
        press(page, "New fleet", "link")
        page.get_by_label("Name", exact=True).fill("lab")
        page.get_by_label("Serving").uncheck()
        press(page, "Create fleet")
        expect(page.get_by_text("Desktops, Training, Hosting environments")).to_be_visible()
        press(page, "Make a join token")
        token = page.locator("#secret").inner_text()
        join = [*BOOKABLES, "node", "join", live.url, "--fleet=lab", "--name=gpu-1"]
        join += ["--libvirt=simulated", "--simulate=NVIDIA L40S", "--address=simulated"]
        subprocess.run(join, env=host | {"BOOKABLES_JOIN_TOKEN": token}, check=True)
        assert (home / "node.json").stat().st_mode & 0o777 == 0o600
        assert not (home / "bookables.sqlite").exists()

        run = [*BOOKABLES, "node", "run", "--interval=1"]
        agent = subprocess.Popen(run, env=host, stderr=subprocess.PIPE, text=True)
        live.processes["agent"] = agent
        assert "Reporting to" in agent.stderr.readline()
        eventually(lambda: status() == "fresh")
        agent.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: status() == "stale")
            press(page, "Back to the fleet", "link")
            expect(page.get_by_role("row", name="gpu-1")).to_contain_text("Stale")
            live.stop("web")
        finally:
            agent.send_signal(signal.SIGCONT)
        assert "Trying again" in agent.stderr.readline()
        live.start_web(processes=1)
        eventually(lambda: status() == "fresh")

        page.reload()
        assert serious_findings(page) == []
        press(page, "Confirm address")
        expect(page.get_by_role("row", name="gpu-1")).to_contain_text("1 × NVIDIA L40S")
        press(page, "Revoke")
        page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
        assert agent.wait(60) == 77 and "revoked" in agent.stderr.read()

        page.goto("/admin/capacity?tab=fleets/1")
        press(page, "Drain")
        expect(page.get_by_role("listitem").filter(has_text="d1")).to_contain_text("1 booking")
        press(page, "Drain node")
        press(page, "Utilization", "link")
        unschedulable = page.get_by_role("list", name="Unschedulable")
        expect(unschedulable.get_by_text("Its node is drained.")).to_have_count(2)
        expect(unschedulable).to_contain_text("Its cards are unknown.")
