"""A desktop that the last release made on a real host gets today's ways to change and undo."""

import json
import subprocess
import sys
from contextlib import closing

import pytest

from bookables.services.storage import host_specs
from tests.storage.real_desktops import done, reach, start, stop, two_daemons
from tests.support.admin_api import admin
from tests.support.disks import ok, points
from tests.support.guests import shell, until
from tests.support.inline import InlineSite
from tests.support.release import unpack_release
from tests.support.sites import campus

pytestmark = [pytest.mark.slow, pytest.mark.long]

# This runs in the released source, with the release's own test support.
MAKE_AND_START = """
import json, os, pathlib, sys, bookables
from tests.support.inline import InlineSite
assert bookables.__path__ == [os.path.abspath("bookables")]
site = InlineSite(pathlib.Path(sys.argv[1]))
site.apply(json.load(sys.stdin))
site.book(1, "08:10", "09:00")
site.jump("08:10")
site.close()
"""


def test_a_released_desktop_keeps_its_files_through_every_change(
    daemon, first, second, new_pool, tmp_path
):
    pool, _ = new_pool(first)
    new_pool(second, name=pool)
    today = two_daemons(daemon, pool)
    released = campus(uri="local", people=1, pools=[{"name": pool, "nodes": ["node-1"]}])
    released["desktops"][0]["data_gib"] = 1
    subprocess.run(
        [sys.executable, "-c", MAKE_AND_START, tmp_path],
        cwd=unpack_release(tmp_path / "release"),
        input=json.dumps(released).encode(),
        check=True,
    )

    with closing(InlineSite(tmp_path)) as site:
        try:
            site.let_clock_run()
            site.set_clock("08:11")
            uuid = reach(site, "running")
            shell(first, uuid, "echo thesis >/home/file; echo results >/data/file; sync")
            ok(site.api("u1", "DELETE", "/bookings/1"))
            reach(site, "stopped")
            site.apply({key: today[key] for key in ("nodes", "pools", "rules")})

            ok(site.api("u1", "PATCH", "/desktops/d1", data_gib=2, vcpus=2))
            ok(site.api("u1", "POST", "/desktops/d1/reset"))
            start(site)
            assert shell(first, uuid, "cat /home/file /data/file") == "results"
            stop(site)
            point = points(site)[0]["id"]
            ok(site.api("u1", "POST", f"/desktops/d1/restore-points/{point}/restore"))
            done(site)
            admin(site, "POST", "/desktops/d1/move", node="node-2")
            done(site)
            ok(site.api("u1", "DELETE", "/desktops/d1"))
            until(site, lambda: not second.listAllDomains())
            ok(site.api("u1", "POST", "/deleted-desktops/1/bring-back"))

            start(site)
            facts = shell(second, uuid, "cat /home/file /data/file /sys/block/vdb/size; nproc")
            assert facts.split() == ["thesis", "results", str(2 << 21), "2"]
        finally:
            with site.app.app_context():
                host_specs.remove_domains()
