"""A site whose node has cards that NVLink joins: what can be booked, and what people are told."""

from contextlib import closing

import pytest
from sqlalchemy import select

from bookables.core.spans import Span
from bookables.db import writing
from bookables.errors import Invalid
from bookables.models.bookings import Seat
from bookables.services.capacity import availability, earliest_slot
from bookables.services.capacity.gpu_choices import GpuChoices
from bookables.services.desktops import adoption, card_choice, desktops
from bookables.services.hardware import catalog
from bookables.services.monitoring import card_status
from bookables.services.people import users
from hypervisor.errors import HostError
from hypervisor.model import Device
from tests.support import teaching
from tests.support.sites import at, campus
from tests.support.standin.cards import A100, Card
from tests.support.standin.host import StandInHost

WHOLE, SLICE = "A40-whole", "A40-24Q"
RULE = "NVLink joins the A40-whole cards in groups of 2, and a desktop must have a whole group."


def build(site, cards, *gpus):
    """Makes a desktop for each entry of `gpus`, which is a number of whole cards or a profile."""
    document = campus(profile=WHOLE, also=[SLICE], cards=cards, people=len(gpus))
    for desktop, gpu in zip(document["desktops"], gpus, strict=True):
        desktop |= {"profile": gpu} if gpu == SLICE else {"gpu_count": gpu}
    site.apply(document)
    site.work()


def link(site, *groups):
    """Joins cards by their ids, which start at 1, and lets the site read the node."""
    uids = [card.uid for card in site.cards()]
    site.controls().unlink(*uids)
    for group in groups:
        site.controls().link(*(uids[card_id - 1] for card_id in group))
    site.advance(61)
    site.work()


def cards_of(site, booking):
    return sorted(site.rows(select(Seat.card_id).filter_by(booking_id=booking)))


def free(site, number):
    with site.app.app_context():
        desktop, hour = desktops.find_named(f"d{number}"), Span(at("10:00"), at("11:00"))
        profile = desktop.resource.profile
        return availability.free_seats_of_profile(desktop.owner, profile, hour, desktop)[0][1]


@pytest.mark.both_databases
def test_two_gpus_get_the_pair_and_one_gets_the_other_card(site):
    build(site, 3, 2, 1, 1)
    link(site, (1, 3))
    assert [free(site, 1), free(site, 2)] == [2, 1]

    single = site.book(2, "10:00", "11:00")
    refusal = site.refusal(3, "10:00", "11:00")
    assert [free(site, 1), free(site, 3)] == [2, 0]
    pair = site.book(1, "10:00", "11:00")

    assert "only by splitting cards that NVLink joins" in refusal["detail"]
    assert "NVLink" not in site.refusal(3, "10:00", "11:00")["detail"]
    assert [cards_of(site, pair), cards_of(site, single)] == [[1, 3], [2]]
    site.jump("10:00")
    assert [site.state(pair), len(site.domain(1).device_ids)] == ["active", 2]


def test_the_api_names_each_cards_group(site):
    build(site, 3, 1)

    def groups():
        return [card["nvlink_group"] for card in site.api("root", "GET", "/cards")[1]["items"]]

    link(site, (1, 3))
    assert groups() == [[1, 3], [], [1, 3]]
    link(site)
    assert groups() == [[], [], []]


def test_one_gpu_is_told_everywhere_why_it_cannot_have_half_a_pair(site):
    build(site, 2, 1)
    link(site, (1, 2))
    why = f"{RULE} This one has 1 GPU."

    assert site.refusal(1, "10:00", "11:00")["detail"].startswith(why)
    with site.app.app_context():
        desktop = desktops.find_named("d1")
        assert GpuChoices().why_not(desktop, desktop.resource) == why
        slots = earliest_slot.search(desktop.owner, 60, desktop=desktop)
        assert [slot.why_not for slot in slots if slot.is_usual_gpu] == [why]
        with pytest.raises(Invalid, match="NVLink joins it to NVIDIA A40 #1"):
            card_choice.launch(desktop.owner, desktop.id, 60, 1)
    new = {"name": "new", "profile": WHOLE}
    status, body = site.api("root", "POST", "/desktops", **new)
    assert (status, why in body["detail"]) == (422, True), body
    assert site.api("root", "POST", "/desktops", **new, gpu_count=2)[0] == 201


def test_nobody_waits_for_half_a_pair(site):
    build(site, 2, SLICE)
    link(site, (1, 2))

    refusal = site.refusal(1, "10:00", "11:00", profile=WHOLE, wait=True)

    assert refusal["detail"].startswith(RULE)


def test_the_dashboard_says_why_the_rest_of_a_broken_group_is_idle(site):
    site.apply(campus(profile=WHOLE, cards=3, desktops=[]))
    link(site, (1, 2))

    site.api("root", "POST", "/cards/1/fault")

    with site.app.app_context():
        _, partner, alone = card_status.of_every_card()
        assert ("its NVLink group" in partner.reason, alone.reason) == (True, None)


def test_a_new_desktop_goes_to_the_node_where_it_splits_nothing(site):
    document = campus(profile=WHOLE, cards=4, desktops=[])
    (first,) = document["nodes"]
    single = {"model": "NVIDIA A40", "profiles": [WHOLE]}
    site.apply(document | {"nodes": [first, first | {"name": "n2", "simulated_cards": [single]}]})
    link(site, (1, 2), (3, 4))

    site.apply({"desktops": [{"name": "d1", "owner": "u1", "profile": WHOLE}]})

    assert site.desktop(1)["node"] == "n2"


def test_a_class_gets_only_unlinked_cards_and_is_told_if_there_are_none(site):
    site.apply(teaching.school(2, profile=WHOLE, cards=4, desktops=[]))
    link(site, (1, 2), (3, 4))
    for query in ("?dry_run=true", ""):
        status, body = teaching.ask_for_class(site, query, profile=WHOLE)
        assert (status, RULE in body["detail"]) == (422, True), body
    link(site, (1, 3))

    teaching.book_class(site, profile=WHOLE)

    assert set(site.rows(select(Seat.card_id))) == {2, 4}


def test_vgpus_use_linked_cards_and_move_to_free_a_pair(site):
    build(site, 3, SLICE, 2)
    link(site, (1, 2))
    assert free(site, 1) == 6
    sliced = site.book(1, "10:00", "11:00")
    assert [cards_of(site, sliced), free(site, 2)] == [[1], 2]

    pair = site.book(2, "10:00", "11:00")

    assert [cards_of(site, sliced), cards_of(site, pair)] == [[3], [1, 2]]


def test_a_group_with_a_card_out_of_service_is_not_passed_through(site):
    build(site, 4, 2, SLICE)
    link(site, (1, 2), (3, 4))
    booking = site.book(1, "10:00", "11:00")
    assert cards_of(site, booking) == [1, 2]

    site.api("root", "POST", "/cards/2/fault")
    assert (site.state(booking), cards_of(site, booking)) == ("confirmed", [3, 4])
    site.api("root", "POST", "/cards/3/fault")
    assert site.state(booking) == "displaced"

    detail = site.refusal(1, "12:00", "13:00")["detail"]
    assert detail.startswith(f"{RULE} Part of a group is out of service")
    assert cards_of(site, site.book(2, "12:00", "13:00")) in ([1], [4])


def test_a_plan_on_one_card_closes_its_whole_group(site):
    build(site, 4, 2)
    link(site, (1, 3), (2, 4))
    booking = site.book(1, "10:00", "11:00")
    assert cards_of(site, booking) == [1, 3]
    times = {"start": at("09:00").isoformat(), "end": at("12:00").isoformat()}

    status, body = site.api("root", "POST", "/plans", card_ids=[3], profile=SLICE, **times)

    assert (status, cards_of(site, booking), free(site, 1)) == (201, [2, 4], 0), body


def test_a_start_that_fails_is_tried_on_another_whole_group(site):
    build(site, 4, 2)
    link(site, (1, 3), (2, 4))
    booking = site.book(1, "10:00", "11:00")
    site.controls().fail_create(site.cards()[2].uid, times=99)

    for moment in ("09:56", "09:57", "09:58", "09:59", "10:00", "10:01"):
        site.jump(moment)

    assert (site.state(booking), cards_of(site, booking)) == ("active", [2, 4])


def test_a_link_that_is_found_later_reseats_bookings_and_people_are_told(site):
    build(site, 3, 1, 1, 2, SLICE)
    kept, lost = site.book(1, "10:00", "11:00"), site.book(2, "10:00", "11:00")
    double, sliced = site.book(3, "12:00", "13:00"), site.book(4, "14:00", "15:00")
    before = [cards_of(site, each) for each in (kept, lost, double, sliced)]
    assert before[:3] == [[1], [2], [1, 2]]

    link(site, (1, 3))

    assert [site.state(kept), site.state(lost)] == ["displaced", "confirmed"]
    assert [cards_of(site, double), cards_of(site, sliced)] == [[1, 3], before[3]]
    assert "joined to another by NVLink" in site.notices("u1", "displaced")[0]
    link(site, (1, 3))
    assert site.notices("root", "card_trouble") == [
        "NVLink joins NVIDIA A40 #0, NVIDIA A40 #2 on node-1. From now on they are passed through "
        "only together, to one desktop."
    ]
    link(site)
    site.book(3, "16:00", "17:00")
    site.jump("09:00")
    assert site.state(kept) == "confirmed"


def test_a_session_on_half_a_new_group_runs_to_its_end_and_no_longer(site):
    build(site, 2, 1)
    booking = site.book(1, "09:00", "10:00")
    site.jump("09:00")

    link(site, (1, 2))

    status, body = site.change(1, booking, end="10:30")
    assert (site.state(booking), status, RULE in body["detail"]) == ("active", 409, True)


def test_the_node_refuses_to_attach_half_a_group(site):
    build(site, 3, 1)
    link(site, (1, 2))
    uuid, (one, two, three) = site.desktop(1)["uuid"], site.cards()

    def attach(profile, *cards):
        with site.host() as host:
            host.attach(uuid, [Device(f"{c.uid}{profile}", c.uid, profile) for c in cards])

    for cards in ([one], [one, three]):
        with pytest.raises(HostError, match=f"joins the card at {one.address} to {two.address}"):
            attach(WHOLE, *cards)
    assert site.domain(1).device_ids == ()
    for profile, cards in ((WHOLE, [one, two]), (WHOLE, [three]), (SLICE, [one])):
        attach(profile, *cards)
        assert len(site.domain(1).device_ids) == len(cards)


def test_a_pair_that_the_helper_reports_is_booked_and_passed_through_together(site):
    cards = [Card(A100, bus) for bus in (0x17, 0x3B, 0xAF)]
    with closing(StandInHost(*cards)) as rig:
        rig.host_os.link(cards[0], cards[2])
        domain, profile = rig.define(), "A100-PCIE-40GB-whole"
        site.apply(campus(people=1, nodes=[rig.node(profile)], desktops=[], host_reserve_mib=0))
        with site.app.app_context(), writing():
            root, owner = users.get_user("root"), users.get_user("u1")
            adoption.adopt(root, domain, "d1", owner, catalog.find_resource(profile)).gpu_count = 2

        booking = site.book(1, "09:00", "10:00")
        site.jump("09:00")
        site.jump("09:05")

        assert (site.state(booking), rig.domain(domain).isActive()) == ("active", 1)
        assert ["vfio-pci" in card.drivers.values() for card in cards] == [True, False, True]
