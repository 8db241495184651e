import pytest

from hypervisor.simulated.host import SimulatedHost
from tests.support.sites import campus

pytestmark = pytest.mark.both_databases(long=True)


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_reboot_as_a_desktop_starts_does_not_cost_it_the_booking(site, monkeypatch, side):
    site.apply(campus())
    site.book(1, "10:00", "11:00")
    controls, start = site.controls(), SimulatedHost.start

    def start_and_reboot(host, uuid):
        monkeypatch.undo()
        if side == "before":
            controls.reboot()
        start(host, uuid)
        if side == "after":
            controls.reboot()

    monkeypatch.setattr(SimulatedHost, "start", start_and_reboot)
    site.jump("10:00")
    site.run_until("10:00:30")

    (device,), domain = site.devices(), site.domain(1)
    assert (domain.state, domain.device_ids) == ("running", (device.id,))
