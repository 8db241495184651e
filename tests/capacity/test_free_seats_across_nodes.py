"""The API's count of free seats agrees with the calendar and with booking, wherever disks are."""

import pytest
from sqlalchemy import select, update

from bookables.core.spans import Span
from bookables.db import db, writing
from bookables.models.bookings import Seat
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card, Node
from bookables.models.storage import PoolMember, StoragePool
from bookables.services.capacity import availability
from tests.support.sites import at, campus, rule

HALF, WHOLE = "A40-24Q", "A40-48Q"


def half_of_each_card_booked(site, shared_disks):
    """Two nodes, with one card each, share a pool. d1 and d2 each hold half of one node's card."""
    cards = [{"model": "NVIDIA A40", "profiles": [HALF, WHOLE]}]
    nodes = [{"name": f"node-{n}", "uri": "simulated", "simulated_cards": cards} for n in (1, 2)]
    desktops = [
        {"name": f"d{n}", "owner": f"u{n}", "profile": profile}
        for n, profile in enumerate([HALF, HALF, WHOLE], 1)
    ]
    site.apply(campus(nodes=nodes, desktops=desktops))
    site.work()
    with site.app.app_context(), writing():
        # Nodes with one URI have the same disks. No task runs from here on, so none is called.
        db.session.execute(update(Node).filter_by(name="node-2").values(uri="test:///default"))
        for name, node_id in (("d1", 1), ("d2", 2), ("d3", 1)):
            db.session.execute(update(Desktop).filter_by(name=name).values(node_id=node_id))
        members = [PoolMember(node_id=node_id) for node_id in (1, 2)]
        db.session.add(StoragePool(name="nfs", shared=True, members=members))
    site.book(1, "10:00", "11:00")
    site.book(2, "10:00", "11:00")
    assert site.rows(select(Card.node_id).join(Seat).order_by(Seat.id)) == [1, 2]
    with site.app.app_context(), writing():
        db.session.execute(update(Desktop).where(Desktop.name.in_(shared_disks)).values(pool_id=1))


@pytest.mark.parametrize(
    ("shared_disks", "free", "shade", "status"),
    [
        (["d1", "d2", "d3"], 1, "free", 201),
        ([], 0, "full", 409),
        (["d3"], 0, "full", 409),
        # d3 cannot leave its node, but d1 can make way for it.
        (["d1"], 1, "free", 201),
    ],
)
def test_a_whole_card_is_free_only_if_a_booking_can_move_to_the_other_node(
    site, shared_disks, free, shade, status
):
    half_of_each_card_booked(site, shared_disks)
    hour = Span(at("10:00"), at("11:00"))

    query = f"profile={WHOLE}&from={hour.start.isoformat()}&to={hour.end.isoformat()}"
    steps = site.api("u3", "GET", f"/availability?{query}")[1]["items"]
    with site.app.app_context():
        calendar = availability.calendar_shading(
            db.session.get_one(Desktop, site.row_id("d3")), hour
        )

    assert site.ask(3, "10:00", "11:00")[0] == status
    assert [stretch.shade for stretch in calendar] == [shade]
    assert [step["free"] for step in steps] == [free]


def free_at_ten(site, username, more=""):
    query = f"profile=A40-4Q&from={at('10:00').isoformat()}&to={at('11:00').isoformat()}{more}"
    status, body = site.api(username, "GET", f"/availability?{query}")
    return [step["free"] for step in body["items"]] if status == 200 else status


def test_availability_counts_only_the_seats_that_have_memory(site):
    document = campus(profile="A40-4Q")
    # After its reserves, this node has 9 GiB for guests.
    document["nodes"][0]["memory_gib"] = 66
    for desktop, mib in zip(document["desktops"], (4096, 2048, 8192), strict=True):
        desktop["memory_mib"] = mib
    site.apply(document)
    site.book(1, "10:00", "11:00")

    assert free_at_ten(site, "u2") == [2]
    assert free_at_ten(site, "u3") == free_at_ten(site, "root", "&desktop=d3") == [0]
    assert "memory" in site.refusal(3, "10:00", "11:00")["detail"]
    assert free_at_ten(site, "u2", "&desktop=d3") == 404


def test_the_calendar_shades_what_the_persons_own_limits_refuse(site):
    site.apply(campus(rules=[rule(forbid_time=0, max_time=600, weekly_hours=1, days_ahead=9)]))
    site.book(1, "10:00", "11:00")

    with site.app.app_context():
        desktop = db.session.get_one(Desktop, site.row_id("d1"))
        shading = availability.calendar_shading(desktop, Span(at("12:00"), at("2027-03-12 00:00")))

    assert [(each.span.start, each.shade) for each in shading] == [
        (at("12:00"), "quota"),
        (at("2027-03-08 00:00"), "free"),
        (at("2027-03-10 08:01"), "too_far"),
    ]
    assert site.refusal(1, "12:00", "12:30")["code"] == "quota"
    assert site.refusal(1, "2027-03-10 08:01", "2027-03-10 08:30")["code"] == "quota"
    assert site.ask(1, "2027-03-10 08:00", "2027-03-10 08:30")[0] == 201
