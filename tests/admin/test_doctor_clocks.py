"""`doctor` compares this server's clock with the others, and the helper's code with the site's."""

import socket
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from bookables.services.admin import doctor
from bookables.services.base import server_clocks
from bookables.services.base.site import get_site
from hypervisor import clock_skew
from hypervisor.connect import open_host
from hypervisor.helper import version
from hypervisor.helper_client import INSTALL_ADVICE
from tests.support.live import BOOKABLES
from tests.support.sites import campus, eventually
from tests.support.standin.cards import T4, Card
from tests.support.standin.host import StandInHost

AGREES = "It agrees with this server's."


def set_off(monkeypatch, module, seconds):
    """Gives one module a clock that is wrong, since a test cannot set the computer's own."""
    monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: time.time() + seconds))


def clocks(site):
    with site.app.app_context():
        _, found = next(doctor.examine())
    return {f.subject: (f.text, bool(f.fix)) for f in found if f.subject.startswith("clock")}


@pytest.fixture
def host():
    with closing(StandInHost(Card(T4))) as rig, closing(open_host(rig.config())) as host:
        yield host


@pytest.mark.parametrize(
    ("theirs", "text"),
    [
        (97, "It is 3 seconds behind this server's."),
        (99, AGREES),
        (131, AGREES),
        (220, "It is 90 seconds ahead of this server's."),
        (130 + 3 * 3600, "It is 3 hours ahead of this server's."),
    ],
)
def test_the_time_that_a_call_takes_is_not_counted_as_skew(monkeypatch, theirs, text):
    monkeypatch.setattr(clock_skew, "time", SimpleNamespace(time=iter([100, 130]).__next__))

    found = clock_skew.check("clock", lambda: theirs)

    assert (found.text, found.fix is None) == (text, text == AGREES)


def test_a_nodes_clock_is_read_through_its_helper(host, monkeypatch):
    def clock():
        return next(found for found in host.check() if found.subject == "clock")

    assert (clock().text, clock().fix) == (AGREES, None)
    set_off(monkeypatch, version, -7200 * 3)
    assert clock().text == "It is 6 hours behind this server's."
    assert "chrony" in clock().fix


@pytest.mark.parametrize("build", [{"build": "0123456789ab"}, {}])
def test_a_helper_with_every_verb_and_other_code_is_to_be_replaced(host, monkeypatch, build):
    def problems():
        return [(f.text, f.fix) for f in host.check() if f.subject == "helper" and f.fix]

    assert problems() == []
    monkeypatch.setattr(version, "describe", lambda: {"protocol": 1, **build})

    ((text, fix),) = problems()
    assert (build.get("build", "unknown") in text, fix) == (True, INSTALL_ADVICE)


@pytest.mark.slow
@pytest.mark.both_databases
def test_the_clocks_of_redis_and_the_database_server_are_read(live, database_url, monkeypatch):
    live.start_redis()
    subjects = ["clock of Redis", *(["clock of the database"] if database_url else [])]
    assert clocks(live) == dict.fromkeys(subjects, (AGREES, False))

    set_off(monkeypatch, clock_skew, 6 * 3600)

    assert clocks(live) == dict.fromkeys(subjects, ("It is 6 hours behind this server's.", True))


@pytest.mark.slow
def test_another_servers_clock_is_read_from_its_report_however_old(live):
    live.start_redis()
    with live.app.app_context():
        server_clocks.report(key := get_site().key, "right", time.time() - 30)
        server_clocks.report(key, "wrong", time.time() + 6 * 3600)
    # This makes the first report 30 seconds old.
    (name,) = live.redis.keys("*:right")
    live.redis.pexpire(name, live.redis.pttl(name) - 30_000)

    found = clocks(live)

    assert found["clock of right"] == (AGREES, False)
    assert found["clock of wrong"] == ("It is 6 hours ahead of this server's.", True)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["scheduler", "worker"])
def test_the_scheduler_and_the_workers_report_their_servers_clock(live, command):
    live.apply(campus(nodes=[], desktops=[]))
    live.start_redis()

    live.start(command, *BOOKABLES, command)

    with live.app.app_context():
        key = get_site().key
        assert eventually(lambda: server_clocks.servers(key)) == [socket.gethostname()]
