import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bookables.cli import bookables

UNITS = sorted((Path(__file__).parents[2] / "deploy").glob("*.service"))
PROGRAM = "/opt/bookables/bin/bookables"


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
def test_each_unit_gives_a_real_command_and_real_options(unit):
    words = unit.read_text().partition(f"ExecStart={PROGRAM} ")[2].splitlines()[0].split()
    command = bookables
    while words and hasattr(command, "get_command"):
        command = command.get_command(None, words.pop(0))

    assert command.make_context(command.name, words).args == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_finds_no_fault_in_the_units(tmp_path):
    for unit in UNITS:
        (tmp_path / unit.name).write_text(unit.read_text().replace(PROGRAM, sys.executable))
    check = ["systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()]
    result = subprocess.run(check, capture_output=True, text=True)

    assert (result.returncode, "bookables" in result.stderr) == (0, False), result.stderr
