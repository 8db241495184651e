"""What pages say of a guest with no driver or no licence, from a stand-in host's NVML."""

from contextlib import closing
from dataclasses import replace

import pytest

from bookables.services.desktops import adoption
from bookables.services.hardware import catalog
from bookables.services.people import users
from tests.support.exporter import metrics, running_exporter
from tests.support.sites import campus
from tests.support.standin.cards import L40S, Card
from tests.support.standin.host import StandInHost

PROFILE = "L40S-24Q"
NO_DRIVER, NO_LICENCE = "driver has not loaded", "has no licence"


class Desktop:
    """One desktop on a stand-in host, whose guest the test speaks for."""

    def __init__(self, site, rig, **node):
        self.site, self.rig, self.nvml = site, rig, rig.host_os.nvml()
        self.uuid = rig.define()
        nodes = [rig.node(PROFILE, **node)]
        site.apply(campus(people=2, nodes=nodes, desktops=[], host_reserve_mib=0))
        with site.app.app_context():
            root, owner = users.get_user("root"), users.get_user("u1")
            adoption.adopt(root, self.uuid, "d1", owner, catalog.find_resource(PROFILE))
        self.nvml.guests = [(self.uuid, 512)]
        self.booking = 0

    def start(self):
        assert self.site.api("u1", "POST", "/desktops/d1/start", minutes=60)[0] == 202
        self.booking += 1
        self.site.work()

    def end(self):
        self.rig.domain(self.uuid).destroy()
        self.site.api("u1", "DELETE", f"/bookings/{self.booking}")
        self.site.work()

    def report(self, minutes, driver="580.65.06", licensed=True):
        """Lets the guest report this for so long, and returns the problem that the API names."""
        self.nvml.guest_driver, self.nvml.licensed = driver, licensed
        for seconds in (61, 60 * minutes):
            self.site.advance(seconds)
            self.site.work()
        return self.site.api("u1", "GET", f"/bookings/{self.booking}/use")[1]["guest_problem"]


@pytest.fixture
def rig():
    # libvirt's test driver has 3 GiB, and a node must have room for its card's memory.
    with closing(StandInHost(Card(replace(L40S, vram_mib=512)))) as rig:
        yield rig


def test_the_owner_and_the_admins_are_told_of_a_missing_driver_and_then_of_the_licence(site, rig):
    desktop = Desktop(site, rig)
    desktop.start()
    owner, admin = site.pages("u1"), site.pages("root")

    def warnings():
        pages = [owner.get(path) for path in ("/sessions/1", "/bookings/1", "/desktops/1")]
        pages.append(admin.get("/sessions/1"))
        (shown,) = {tuple(w for w in (NO_DRIVER, NO_LICENCE) if w in p.text) for p in pages}
        return shown

    assert desktop.report(1, "Not Available", False) is None, "it may still be booting"
    assert warnings() == ()
    assert desktop.report(4, "Not Available", False) == "no_driver"
    assert warnings() == (NO_DRIVER,)
    assert "No driver" in admin.get("/admin/monitoring").text
    assert desktop.report(1, licensed=False) == "no_licence"
    assert warnings() == (NO_LICENCE,)
    assert desktop.report(1) is None
    assert warnings() == ()
    assert "580.65.06" in owner.get("/sessions/1").text
    assert desktop.report(1, "Not Available", False) is None, "it may be restarting"


def test_a_node_with_an_exporter_still_reports_its_guests(site, rig):
    with running_exporter() as exporter:
        exporter.reply = metrics(rig.host_os.cards[0].uuid, GPU_UTIL=0)
        desktop = Desktop(site, rig, exporter=exporter.url)
        desktop.start()

        assert desktop.report(5, licensed=False) == "no_licence"


def test_the_function_on_which_a_working_driver_fails_is_kept_out_of_use(site, rig):
    desktop = Desktop(site, rig)
    (card,) = rig.host_os.cards

    def out_of_use():
        with site.host() as host:
            text = " ".join(finding.text for finding in host.check())
        return [address for address in card.functions if address in text]

    desktop.start()
    desktop.report(1)
    desktop.end()
    desktop.start()
    wedged = list(card.vgpus)
    assert desktop.report(5, "Not Available") == "no_driver"
    assert out_of_use() == wedged
    assert "It loaded last time" in site.pages("u1").get("/sessions/2").text

    desktop.end()
    desktop.start()
    assert desktop.report(5, "Not Available") == "no_driver"
    assert out_of_use() == wedged, "a driver that is broken in the guest costs no second function"
