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
from tests.support.sites import at, campus

HALF, WHOLE = "A40-24Q", "A40-48Q"


def half_of_each_card_booked(site, *, disks_are_shared):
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
    if disks_are_shared:
        with site.app.app_context(), writing():
            db.session.execute(update(Desktop).values(pool_id=1))


@pytest.mark.parametrize(
    ("disks_are_shared", "free", "shade", "status"),
    [(True, 1, "free", 201), (False, 0, "full", 409)],
)
def test_a_whole_card_is_free_only_if_a_booking_can_move_to_the_other_node(
    site, disks_are_shared, free, shade, status
):
    half_of_each_card_booked(site, disks_are_shared=disks_are_shared)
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
