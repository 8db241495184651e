import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bookables.cli import bookables
from bookables.services.admin.install import environment, shipped
from hypervisor.helper.protocol import PROTOCOL, TIME_LIMITS

UNITS = sorted((Path(__file__).parents[2] / "deploy").glob("*.service"))
PROGRAM = "/opt/bookables/bin/bookables"
HELPER = "/usr/local/sbin/bookables-helper"
PARTS = [unit for unit in UNITS if unit.stem not in ("bookables-cards", "bookables-redis")]


@pytest.mark.parametrize("unit", PARTS, ids=lambda unit: unit.name)
def test_each_unit_gives_a_real_command_and_real_options(unit):
    words = unit.read_text().partition(f"ExecStart={PROGRAM} ")[2].splitlines()[0].split()
    command = bookables
    while words and hasattr(command, "get_command"):
        command = command.get_command(None, words.pop(0))

    assert command.make_context(command.name, words).args == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_finds_no_fault_in_the_units(tmp_path):
    for unit in UNITS:
        text = unit.read_text().replace(PROGRAM, sys.executable).replace(HELPER, sys.executable)
        (tmp_path / unit.name).write_text(text)
    check = ["systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()]
    result = subprocess.run(check, capture_output=True, text=True)

    assert (result.returncode, "bookables" in result.stderr) == (0, False), result.stderr


def test_the_sites_redis_listens_where_its_settings_say():
    url = environment.parse(shipped("bookables.env"))["BOOKABLES_REDIS_URL"]
    unit = shipped("bookables-redis.service")

    assert f"= {url}\n" in unit
    assert f"--unixsocket {url.removeprefix('unix://')} " in unit


def test_the_boot_unit_sends_a_request_that_the_helper_has():
    (line,) = re.findall(r"(?m)^StandardInputText=(.*)", shipped("bookables-cards.service"))
    (minutes,) = re.findall(r"TimeoutStartSec=(\d+)min", shipped("bookables-cards.service"))

    assert json.loads(line) == {"protocol": PROTOCOL, "verb": "prepare"}
    assert TIME_LIMITS["prepare"] <= int(minutes) * 60
