"""Commands that run in a stand-in guest, behind a real sshd, while the test moves the clock."""

import logging
import shutil
import threading
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from bookables.errors import Unreachable
from bookables.services.remote import guest_command, guest_ssh
from tests.support.sites import eventually
from tests.support.unattended import InlineGuestSite, change_boot_id

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("guest networks")]
long = pytest.mark.long
# It counts its runs, and goes on until the test lets it end.
UNTIL_TOLD = "echo run >>runs; echo working; until [ -e go ]; do sleep 0.1; done; echo done"


class Run:
    """A booking of d1 for an hour, from now unless it follows another."""

    def __init__(self, site, command, after=None, by="u1"):
        self.site = site
        self.start = after.end if after else site.now.replace(second=0, microsecond=0)
        self.end = self.start + timedelta(hours=1)
        times = {"start": self.start.isoformat(), "end": self.end.isoformat()}
        status, body = site.api(by, "POST", "/bookings", desktop="d1", command=command, **times)
        assert status == 201, body
        self.id = body["id"]

    def __getitem__(self, field):
        return self.site.api("u1", "GET", f"/bookings/{self.id}/command")[1][field]

    @property
    def booking(self):
        return self.site.api("u1", "GET", f"/bookings/{self.id}")[1]

    def until(self, check):
        def step():
            self.site.jump(self.site.now + timedelta(seconds=4))
            return check()

        eventually(step, 120)
        return self

    def begin(self):
        return self.until(lambda: "working" in self["output"])

    def outcome(self):
        self.until(lambda: self["state"] not in ("pending", "running"))
        return self["state"], self["cause"] or self["exit_status"]


def open_site(**options):
    with closing(InlineGuestSite(**options)) as site:
        document = site.document(people=1) | {"grace_seconds": 12}
        document["desktops"][0]["auto_start"] = False
        document["users"].append({"username": "deputy", "role": "admin"})
        site.apply(document)
        site.work()
        site.api("u1", "POST", "/desktops/d1/start", minutes=10)
        site.work()
        site.guest = site.attach_guest(1)
        site.guest.start_sshd()
        yield site


@pytest.fixture(scope="module")
def shared_site():
    yield from open_site()


@pytest.fixture
def site(shared_site):
    return cleared(shared_site)


@pytest.fixture
def remote_site():
    for site in open_site(over_ssh=True):
        yield cleared(site)


def cleared(site):
    """The stand-in guest outlives its domain, so this also ends what earlier tests left in it."""
    for booking in site.api("u1", "GET", "/bookings")[1]["items"]:
        site.api("u1", "DELETE", f"/bookings/{booking['id']}")
    while site.desktop(1)["state"] != "stopped" or site.devices():
        site.jump(site.now + timedelta(seconds=20))
    (go := site.guest.home / "go").touch()
    eventually(lambda: "bookables-runs" not in site.guest.run("ps", "axww"))
    for name in (go.name, "runs", ".bashrc"):
        (site.guest.home / name).unlink(missing_ok=True)
    site.jump(site.now + timedelta(minutes=2))
    # Tests of the gateway leave threads of the same names in this process.
    site.older_threads = set(threading.enumerate())
    return site


def runs(site):
    path = site.guest.home / "runs"
    return path.read_text().count("run") if path.exists() else 0


def threads_left(site):
    """A worker would restart itself because of these."""
    new = set(threading.enumerate()) - site.older_threads
    ours = [t for t in new if t.name.startswith(("guest add", "link", "gateway"))]
    for thread in ours:
        thread.join(1)
    return [thread.name for thread in ours if thread.is_alive()]


def kill_supervisor(run):
    (folder,) = run.site.guest.home.glob(f"bookables-runs/{run.id}-*")
    run.site.guest.run("sh", "-c", f"kill -9 {int((folder / 'pid').read_text())}")


def test_it_runs_as_the_owner_and_its_exit_ends_the_booking(site, caplog):
    caplog.set_level(logging.DEBUG)
    (site.guest.home / ".bashrc").write_text("echo Welcome\n")
    quoted = "cat <<'END'\r\n'hunter2' \"$(x)\" \\ } ñ\r\nEND\r\n"
    run = Run(site, f"{UNTIL_TOLD}\r\nid -un; pwd >&2\r\n{quoted}exit 3").begin()
    assert (run["state"], run["exit_status"]) == ("running", None)

    (site.guest.home / "go").touch()
    assert run.outcome() == ("exited", 3)
    assert run["output"].endswith(f"done\nu1\n{site.guest.home}\n'hunter2' \"$(x)\" \\ }} ñ\n")
    run.until(lambda: run.booking["state"] == "finished")
    assert run.booking["end_reason"] == "command_ended"
    assert site.now - run.start < timedelta(minutes=10)
    assert (runs(site), site.devices()) == (1, [])
    assert site.notices("u1", "command_ended")[-1].endswith("exited with status 3.")
    history = site.api("u1", "GET", f"/bookings/{run.id}/history")
    assert threads_left(site) == []
    assert "hunter2" not in caplog.text + str(history)


def test_it_runs_once_although_every_answer_is_lost_for_a_while(site, monkeypatch):
    ask, lost = guest_command.ask, []

    def lose_answer(guest, question):
        report = ask(guest, question)
        if question.command and len(lost) < 3:
            lost.append(report)
            return Unreachable("The connection was lost.")
        return report

    monkeypatch.setattr(guest_command, "ask", lose_answer)
    run = Run(site, "echo run >>runs; trap 'kill 0' EXIT")
    assert run.outcome()[0] == "exited"
    assert (len(lost), runs(site)) == (3, 1)


@long
def test_only_the_end_of_huge_and_binary_output_is_kept_as_text(site):
    flood = "head -c 20000000 /dev/urandom; printf '\\n\\033[31m<script>\\0x</script>'"
    run = Run(site, flood)
    assert run.outcome() == ("exited", 0)
    assert len(run["output"]) <= guest_command.OUTPUT_BYTES
    assert run["output"].endswith("\n<script>x</script>")


@long
def test_a_guest_that_reboots_does_not_run_it_again(site):
    run = Run(site, UNTIL_TOLD).begin()
    change_boot_id(site.guest)
    state, cause = run.outcome()
    assert (state, runs(site), run["output"][-8:]) == ("interrupted", 1, "working\n")
    assert cause.startswith("The desktop was restarted")
    assert run.booking["end_reason"] == "command_ended"


@long
def test_a_run_that_is_killed_or_turned_off_ends_the_booking(site):
    run = Run(site, UNTIL_TOLD).begin()
    kill_supervisor(run)
    assert run.outcome()[1].startswith("It was killed")

    run = Run(cleared(site), UNTIL_TOLD).begin()
    site.libvirt.lookupByUUIDString(site.desktop(1)["uuid"]).destroy()
    assert run.outcome() == ("interrupted", "The desktop was turned off.")
    assert run.booking["end_reason"] == "command_ended"


@long
def test_deleting_its_folder_neither_ends_it_nor_runs_it_again(site):
    run = Run(site, UNTIL_TOLD).begin()
    shutil.rmtree(site.guest.home / "bookables-runs")
    site.jump(site.now + timedelta(minutes=1))
    assert (run["state"], run["output"][-8:], runs(site)) == ("running", "working\n", 1)
    (site.guest.home / "go").touch()
    assert "its folder there was deleted" in run.outcome()[1]


@long
def test_a_node_that_reboots_does_not_run_it_again(site):
    run = Run(site, UNTIL_TOLD).begin()
    site.libvirt.lookupByUUIDString(site.desktop(1)["uuid"]).destroy()
    with site.host() as host:
        host.remove_device(*site.devices())
    change_boot_id(site.guest)
    assert run.outcome()[0] == "interrupted"
    run.until(lambda: run.booking["state"] == "finished")
    assert (runs(site), site.devices()) == (1, [])


@long
def test_time_runs_out_and_the_next_command_gets_a_fresh_start(site):
    first = Run(site, UNTIL_TOLD).begin()
    second = Run(site, "echo second", after=first)
    site.jump(first.end - timedelta(seconds=20))
    assert first.outcome() == ("interrupted", "The booked time ran out.")
    assert first.booking["end_reason"] == "time_up"
    assert second.outcome() == ("exited", 0)


@long
def test_it_runs_on_into_a_booking_without_a_command_and_does_not_end_that(site):
    first = Run(site, UNTIL_TOLD).begin()
    second = Run(site, None, after=first)
    site.jump(first.end)
    assert (first.booking["end_reason"], first["state"]) == ("continued", "running")
    (site.guest.home / "go").touch()
    assert first.outcome() == ("exited", 0)
    assert (second.booking["state"], second.booking["end_reason"]) == ("active", None)


@long
def test_a_guest_that_never_lets_the_site_in_is_given_up_but_a_silent_run_is_not(site):
    keys = site.guest.folder / "authorized_keys"
    key, run = keys.read_text(), Run(site, UNTIL_TOLD).begin()
    try:
        keys.write_text("")
        for _ in range(2):
            site.jump(site.now + timedelta(minutes=16))
        assert (run["state"], run.booking["end_reason"]) == ("running", None)
        assert "does not accept the site's key" in run["cause"]

        run = Run(cleared(site), UNTIL_TOLD)
        run.until(lambda: run["cause"])
        site.jump(site.now + timedelta(minutes=14))
        assert run["state"] == "pending"
        site.jump(site.now + timedelta(minutes=1))
    finally:
        keys.write_text(key)
    assert (run["state"], run.booking["end_reason"]) == ("not_run", "command_ended")
    assert "was not run. The site tried for 15 min" in site.notices("u1", "command_ended")[-1]


@long
@pytest.mark.parametrize(
    ("start_up", "cause"), [("exec yes", "did not run a Linux shell"), ("sleep 9", "in 5 s")]
)
def test_a_guest_that_floods_or_hangs_is_cut_off(site, monkeypatch, start_up, cause):
    monkeypatch.setattr(guest_ssh, "ANSWER_SECONDS", 5)
    (site.guest.home / ".bashrc").write_text(start_up)
    run = Run(site, UNTIL_TOLD)
    run.until(lambda: run["cause"])
    assert cause in run["cause"]


@long
def test_a_home_folder_that_cannot_be_written_is_named(site):
    site.guest.run("mount", "-t", "tmpfs", "-o", "ro", "none", site.guest.home)
    try:
        state, cause = Run(site, UNTIL_TOLD).outcome()
    finally:
        site.guest.run("umount", "--lazy", site.guest.home)
    assert (state, "full or read-only" in cause) == ("not_run", True)


@long
def test_a_command_that_fills_the_disk_still_gives_its_status(site):
    site.guest.run("mount", "-t", "tmpfs", "-o", "size=1m", "none", site.guest.home)
    try:
        assert Run(site, "yes; exit 7").outcome() == ("exited", 7)
    finally:
        site.guest.run("umount", "--lazy", site.guest.home)


@long
def test_the_command_of_someone_who_is_no_longer_an_admin_is_not_run(site):
    run = Run(site, UNTIL_TOLD, by="deputy")
    site.apply({"users": [{"username": "deputy", "role": "manager"}]})
    assert run.outcome() == ("not_run", "Whoever set it may no longer open the desktop.")
    assert runs(site) == 0


@long
def test_a_desktop_that_runs_without_its_gpu_waits_for_its_owners_word(site):
    site.libvirt.lookupByUUIDString(site.desktop(1)["uuid"]).create()
    run = Run(site, "echo run >>runs")
    run.until(lambda: site.notices("u1", "restart"))
    site.jump(site.now + timedelta(minutes=20))
    assert (run["state"], runs(site)) == ("pending", 0)
    site.api("u1", "POST", f"/bookings/{run.id}/restart")
    assert run.outcome() == ("exited", 0)


@long
def test_it_runs_on_a_remote_node_and_leaves_no_connection_open(remote_site):
    site = remote_site
    logins = site.helper.logins()
    assert Run(site, "echo far").outcome() == ("exited", 0)
    assert site.helper.logins() > logins
    assert threads_left(site) == []
    pid = site.helper.process.pid
    eventually(lambda: not Path(f"/proc/{pid}/task/{pid}/children").read_text())
