"""Steps share transactions, and hosts are looked at as often as their use calls for."""

from datetime import timedelta

import pytest
from sqlalchemy import select

from bookables.db import db, writing
from bookables.models.bookings import Booking
from bookables.models.hardware import Node
from bookables.models.notices_and_events import Event
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import task_schedule
from bookables.services.bookings import transitions
from hypervisor.simulated.host import SimulatedHost
from tests.support.sites import campus

pytestmark = pytest.mark.both_databases(long=True)


def fail_in_the_step(monkeypatch, _uuid):
    activate = transitions.activate

    def faulty(booking):
        activate(booking)
        assert booking.desktop.name != "d2"

    monkeypatch.setattr(transitions, "activate", faulty)


def fail_at_the_commit(monkeypatch, _uuid):
    activate = transitions.activate

    def faulty(booking):
        activate(booking)
        if booking.desktop.name == "d2":
            db.session.add(Event(text=None))

    monkeypatch.setattr(transitions, "activate", faulty)


def fail_in_the_call(monkeypatch, uuid):
    attach = SimulatedHost.attach

    def faulty(host, domain, devices):
        assert domain != uuid
        attach(host, domain, devices)

    monkeypatch.setattr(SimulatedHost, "attach", faulty)


@pytest.mark.parametrize("fault", [fail_in_the_step, fail_at_the_commit, fail_in_the_call])
def test_an_internal_error_fails_only_its_own_task(site, monkeypatch, fault):
    site.apply(campus(profile="A40-4Q", people=4))
    for number in range(1, 5):
        site.book(number, "10:00", "11:00")
    site.jump("09:59")
    with monkeypatch.context() as patch:
        fault(patch, site.desktop(2)["uuid"])
        site.jump("10:00")

    states = [site.domain(number).state for number in range(1, 5)]
    assert states == ["running", "stopped", "running", "running"]
    assert site.rows(select(Task.desktop_id).where(Task.failures > 0)) == [site.row_id("d2")]

    site.jump("10:01")
    assert site.domain(2).state == "running"
    assert len(site.rows(select(Event.id).where(Event.text.startswith("The session began")))) == 4


@pytest.mark.parametrize("span", [("10:00", "11:00"), ("08:00", "08:04")])
def test_a_new_bookings_steps_are_those_that_planning_it_again_gives(site, span):
    site.apply(campus(profile="A40-48Q", cards=2))
    site.apply({"desktops": [{"name": "d1", "owner": "u1", "profile": "A40-48Q", "gpu_count": 2}]})
    booking_id = site.book(1, *span)

    def steps():
        tasks = site.rows(select(Task).filter_by(booking_id=booking_id).order_by(Task.id))
        return [(t.kind, t.state, t.card_id, t.node_id, f"{t.due_at:%H:%M}") for t in tasks]

    before = steps()
    with site.app.app_context(), writing():
        task_schedule.schedule_start(booking := db.session.get_one(Booking, booking_id))
        task_schedule.schedule_end(booking)
    assert steps() == before
    assert [kind for kind, *_ in before].count(TaskKind.PREPARE) == 2


def test_an_idle_node_is_looked_at_each_minute_and_one_in_use_more_often(site):
    site.apply(campus())
    site.book(1, "08:10", "09:00")

    def looks(seconds):
        seen = set()
        for _ in range(seconds // 6):
            site.jump(site.now + timedelta(seconds=6))
            seen.update(site.rows(select(Node.read_at)))
        return len(seen)

    site.jump("08:05")
    assert looks(120) == 3
    site.jump("08:10")
    assert looks(18) == 3
