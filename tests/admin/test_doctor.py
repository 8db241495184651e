import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

from click.testing import CliRunner

from bookables.cli import bookables
from tests.support.sites import campus
from tests.support.standin.cards import L40S, Card
from tests.support.standin.host import StandInHost


def doctor(home):
    unset = dict.fromkeys(("BOOKABLES_DATABASE_URL", "BOOKABLES_REDIS_URL"))
    return CliRunner().invoke(bookables, ["doctor"], env={"BOOKABLES_HOME": str(home), **unset})


def contents(site):
    with closing(sqlite3.connect(site.settings.database_file)) as database:
        return list(database.iterdump())


def test_it_creates_no_site(tmp_path):
    result = doctor(tmp_path / "home")

    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert "bookables apply" in result.output


def test_it_gives_a_fix_for_each_problem_and_changes_nothing(site):
    good, display_on = Card(L40S), Card(replace(L40S, types=(), functions=0), 0xAF)
    with closing(StandInHost(good, display_on)) as rig:
        gone = {"name": "gone", "uri": f"test://{site.settings.home}/missing.xml"}
        site.apply(campus(nodes=[rig.node(), gone], desktops=[]))
        rig.host_os.iommu = False
        before = contents(site)

        result = doctor(site.settings.home)

        assert (contents(site), good.sriov) == (before, False)
    lines = [line.strip() for line in result.output.splitlines()]
    fixes = {a.partition(": ")[0]: b for a, b in pairwise(lines) if "FAIL" in a}
    assert result.exit_code == 1
    assert "bookables serve" in fixes.pop("FAIL Redis")
    assert "bookables worker" in fixes.pop("FAIL workers")
    assert "bookables scheduler" in fixes.pop("FAIL scheduler")
    assert "intel_iommu=on" in fixes.pop("FAIL IOMMU")
    assert "displaymodeselector" in fixes.pop("FAIL NVIDIA L40S at 0000:af:00.0")
    assert "virsh -c" in fixes.pop("FAIL libvirt")
    assert fixes == {}
    assert "ok   helper: It answers." in lines
