"""The tiny guest runs a command on real libvirt, with a real scheduler and workers around it."""

from contextlib import closing
from datetime import datetime

import pytest

from hypervisor.model import PRIVATE_NETWORK
from tests.support.guests import shell
from tests.support.sites import at, campus, eventually
from tests.support.unattended import InlineGuestSite

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.xdist_group("guest networks")]
COMMAND = """echo run >>runs\r
echo "$USER on $(hostname)"\r
until [ -e go ]; do sleep 1; done\r
wc -l <runs; exit 3"""


def test_it_outlasts_a_restart_of_the_site_and_frees_its_seat_for_a_floating_booking():
    with closing(InlineGuestSite()) as site:
        tiny = {"name": "Tiny guest", "network": PRIVATE_NETWORK}
        document = campus(uri="local", people=2, templates=[tiny], protected_minutes=5)
        document["desktops"][0]["auto_start"] = False
        site.apply(document)
        site.start_redis()
        site.let_clock_run()
        first = site.book(1, "08:01", "12:00", command=COMMAND)
        second = site.book(2, "08:01", "09:01", finish_by=at("18:00").isoformat())

        def read(path):
            return site.api("root", "GET", f"/bookings/{path}")[1]

        assert datetime.fromisoformat(read(second)["start"]) == at("12:00")
        site.start_jobs()
        site.advance(60)
        eventually(lambda: read(f"{first}/command")["output"] == "u1 on d1\n", 600)

        site.stop_jobs()
        shell(site.libvirt, site.desktop(1)["uuid"], "touch /home/go")
        site.start_jobs()
        eventually(lambda: read(first)["state"] == "finished", 300)

        run = read(f"{first}/command")
        assert (run["state"], run["exit_status"], run["output"]) == ("exited", 3, "u1 on d1\n1\n")
        assert datetime.fromisoformat(read(first)["end"]) < at("08:20")
        assert site.notices("u1", "command_ended")[0].endswith("exited with status 3.")
        eventually(lambda: datetime.fromisoformat(read(second)["start"]) < at("08:30"))
