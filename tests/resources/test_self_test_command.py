"""The `selftest` command, run as an admin would run it."""

import json
import os
import pty
import signal
import subprocess
from contextlib import closing

import pytest
from sqlalchemy import select

from bookables.models.plans import Plan
from bookables.models.self_tests import CardTest, SelfTest, Stage
from tests.support.live import BOOKABLES
from tests.support.sites import campus, eventually

pytestmark = pytest.mark.slow
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


def selftest(site, *arguments, stdin=subprocess.DEVNULL):
    command = [*BOOKABLES, "selftest", *arguments]
    done = subprocess.run(command, env=site.environment, stdin=stdin, timeout=600, **PIPES)
    return done.returncode, done.stdout


def typing(site, answer):
    keyboard, terminal = pty.openpty()
    with closing(os.fdopen(keyboard, "wb", 0)) as keys, closing(os.fdopen(terminal)) as stdin:
        keys.write(answer)
        return selftest(site, "node-1", stdin=stdin)


def start_until_booting(site):
    command = [*BOOKABLES, "selftest", "node-1", "--yes"]
    process = subprocess.Popen(command, env=site.environment, **PIPES)
    eventually(lambda: site.rows(select(CardTest.stage)) == [Stage.BOOT], 300)
    return process


def assert_nothing_left(site):
    with site.host() as host:
        key = site.host_config().site_id
        domains = [each.name for each in host.inventory().domains if key in each.name]
    assert (site.devices(), domains, site.rows(select(Plan))) == ([], [], [])


def test_with_no_workers_it_asks_and_then_prints_a_table_and_fails_if_a_profile_did(live):
    live.apply(campus(cards=2, also=["A40-4Q"], desktops=[]))
    live.controls().add_foreign_device(live.cards()[1].uid, "A40-8Q")
    live.controls().fail_create(live.cards()[0].uid)

    status, printed = typing(live, b"y\n")

    assert status == 1
    assert "NVIDIA A40 #1: skipped. It carries a device that no booking made: A40-8Q." in printed
    assert "No workers are running" in printed
    failed, passed, skipped = (
        line.split() for line in printed.splitlines() if "#" in line and "  " in line
    )
    assert failed[3:] == ["A40-4Q", "FAIL", *"------", "failed:", "Create", "failed"]
    assert (passed[3], float(passed[4]) >= 0, passed[-1]) == ("A40-48Q", True, "passed")
    assert skipped[-1] == "skipped"
    assert "failed to create a vGPU" in printed
    assert "no guest ran" in printed


@pytest.mark.long
def test_nothing_is_tested_without_a_yes_or_after_a_mistake(live, tmp_path):
    live.apply(campus(desktops=[]))

    attempts = {
        "Add --yes": selftest(live, "node-1"),
        "Aborted": typing(live, b"\n"),
        "The site has: node-1": selftest(live, "node-2", "--yes"),
        "needs --bundle": selftest(live, "node-1", "--no-test"),
        "no folder": selftest(live, "node-1", "--yes", "--bundle", tmp_path / "no" / "file"),
    }
    live.controls().set_unreachable(True)
    file = tmp_path / "bundle.json"
    attempts["node-1 is not answering"] = selftest(live, "node-1", "--yes", "--bundle", file)

    for words, (status, printed) in attempts.items():
        assert status and words in printed and "Traceback" not in printed, printed
    assert live.rows(select(SelfTest)) == []
    assert json.loads(file.read_text())["problem"]


@pytest.mark.long
def test_workers_run_it_and_a_real_guest_sees_its_device(live):
    live.apply(campus(uri="local", desktops=[]))
    live.serve()

    status, printed = selftest(live, "node-1", "--yes")

    assert (status, "No workers" in printed) == (0, False), printed
    assert "1af4:1050  passed" in printed
    assert "The cards are simulated" in printed
    assert_nothing_left(live)


@pytest.mark.long
def test_ctrl_c_frees_the_card(live):
    live.apply(campus(uri="local", also=["A40-4Q"], desktops=[]))
    process = start_until_booting(live)

    process.send_signal(signal.SIGINT)

    assert "The self-test was stopped." in process.communicate(timeout=120)[0]
    assert process.returncode == 1
    assert_nothing_left(live)


@pytest.mark.long
def test_the_next_command_finishes_what_a_killed_one_began(live):
    live.apply(campus(uri="local", desktops=[]))
    process = start_until_booting(live)
    process.kill()
    process.communicate()
    assert len(live.devices()) == 1

    status, printed = selftest(live, "node-1")

    assert (status, "already under way" in printed) == (0, True), printed
    assert_nothing_left(live)


@pytest.mark.long
def test_it_goes_on_when_a_node_that_dropped_out_answers_again(live):
    live.apply(campus(uri="local", desktops=[]))
    process = start_until_booting(live)

    live.controls().set_unreachable(True)
    next(line for line in process.stdout if "Waiting for node-1" in line)
    live.controls().set_unreachable(False)

    assert "1af4:1050  passed" in process.stdout.read()
    assert process.wait() == 0
    assert_nothing_left(live)
