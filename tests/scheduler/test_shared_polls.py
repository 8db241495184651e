"""Nodes share a job for their regular polls, and none of them holds up the others."""

from datetime import timedelta

import pytest
from sqlalchemy import select, update

from bookables import clock
from bookables.db import db, writing
from bookables.jobs.job import run_claim
from bookables.models.hardware import Node
from bookables.models.samples import CardSample
from bookables.models.set_aside import SetAsideRow
from bookables.models.tasks import Task
from bookables.services.scheduler import dispatch
from hypervisor.errors import HostUnreachable
from hypervisor.simulated.host import SimulatedHost
from tests.support.sites import campus

pytestmark = pytest.mark.both_databases(long=True)


def make_polls_due(site, count):
    cards = [{"model": "NVIDIA A40", "profiles": ["A40-48Q"]}]
    nodes = [
        {"name": f"node-{n}", "uri": "simulated", "simulated_cards": cards}
        for n in range(1, count + 1)
    ]
    site.apply(campus(nodes=nodes, people=1))
    site.work()
    site.set_clock("08:05")


def run_jobs(site):
    """Returns how many jobs there were, and how many of them failed."""
    with site.app.app_context():
        claims, failed = dispatch.claim_due(), 0
        for claim in claims:
            try:
                run_claim(claim)
            except KeyError:
                db.session.rollback()
                failed += 1
    return len(claims), failed


def just_read(site):
    return site.rows(select(Node.name).where(Node.read_at > site.now - timedelta(minutes=1)))


def test_twelve_nodes_are_inspected_and_measured_by_two_jobs(site):
    make_polls_due(site, 12)

    assert run_jobs(site) == (2, 0)

    assert len(just_read(site)) == 12
    latest = select(CardSample.card_id).where(CardSample.at > site.now.timestamp() - 60)
    assert len(site.rows(latest)) == 12
    assert run_jobs(site) == (0, 0)
    site.advance(60)
    assert run_jobs(site) == (2, 0)


def test_a_node_that_does_not_answer_fails_alone_and_then_gets_its_own_job(site, monkeypatch):
    make_polls_due(site, 3)
    inventory = SimulatedHost.inventory

    def failing(host):
        if host._config.name == "node-2":
            raise HostUnreachable("It is off.")
        return inventory(host)

    monkeypatch.setattr(SimulatedHost, "inventory", failing)
    assert run_jobs(site) == (1, 0)

    assert sorted(just_read(site)) == ["node-1", "node-3"]
    assert site.rows(select(Node.name).where(Node.error.is_not(None))) == ["node-2"]
    site.advance(60)
    assert run_jobs(site) == (2, 0)


def test_a_node_that_cannot_be_read_costs_the_others_one_lease(site):
    site.may_set_rows_aside = True
    make_polls_due(site, 3)
    with site.app.app_context(), writing():
        db.session.execute(update(Node).filter_by(id=2).values(simulated_cards=[{}]))

    assert run_jobs(site) == (1, 1)
    with site.app.app_context(), writing():
        lapsed = update(Task).where(Task.claim > "").values(claimed_until=clock.real_now())
        db.session.execute(lapsed)
    assert run_jobs(site) == (3, 1)

    assert sorted(just_read(site)) == ["node-1", "node-3"]
    assert site.rows(select(SetAsideRow.row_id)) == [2]


def test_a_desktop_starts_while_its_nodes_polls_hang_in_shared_jobs(site):
    make_polls_due(site, 2)
    site.book(1, "10:00", "11:00")
    with site.app.app_context():
        # The inspections and the measuring are claimed by two jobs, which never end.
        for due in (site.now + timedelta(minutes=1), site.now):
            with writing():
                db.session.execute(update(Task).filter_by(kind="measure").values(run_at=due))
            (claim,) = dispatch.claim_due()
            assert dispatch.is_shared(claim)
        with writing():
            held = clock.real_now() + timedelta(hours=1)
            db.session.execute(update(Task).where(Task.claim > "").values(claimed_until=held))

    site.jump("10:00")

    assert site.domain(1).state == "running"
