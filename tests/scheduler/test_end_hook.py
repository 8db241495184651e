"""The script that runs in a guest before its booking ends."""

from hypervisor.simulated.host import SimulatedHost
from tests.support.sites import campus


def test_a_hook_that_never_ends_costs_half_the_grace_and_no_more(site, monkeypatch):
    started = []
    monkeypatch.setattr(SimulatedHost, "start_hook", lambda _, __, left: started.append(left) or 7)
    monkeypatch.setattr(SimulatedHost, "hook_is_running", lambda *_: True)
    site.apply(campus())
    booking = site.book(1, "09:00", "10:00")
    for moment in ("09:00", "09:58", "09:58:40"):
        site.jump(moment)
    assert site.desktop(1)["state"] == "stopping"

    site.jump("09:59")

    assert site.state(booking) == "finished"
    assert len(started) == 1 and 45 <= started[0] <= 60
