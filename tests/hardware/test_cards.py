"""Bookings on cards that reboot, move, are blocked or cannot be read."""

from dataclasses import replace
from uuid import uuid4

import pytest
from sqlalchemy import select, update

from bookables.db import db, writing
from bookables.models.bookings import Seat
from bookables.models.devices import DeviceState, GpuDevice
from bookables.models.hardware import Card as CardRow
from bookables.models.hardware import CardProfile
from bookables.models.tasks import Task
from bookables.services.admin.sitefile.schema import BadSiteFile
from bookables.services.desktops import adoption
from bookables.services.hardware import catalog
from bookables.services.people import users
from hypervisor.gpu import hostdevs
from hypervisor.model import Device, DomainState
from hypervisor.virt.host import LibvirtHost
from hypervisor.virt.xmltree import serialize
from tests.support.sites import at, campus
from tests.support.standin.cards import A100, L40S, T4, Card
from tests.support.standin.host import StandInHost

# libvirt's test driver has 3 GiB, and a node must have room for its largest card's memory.
SMALL_A100, SMALL_L40S, SMALL_T4 = (replace(model, vram_mib=512) for model in (A100, L40S, T4))


@pytest.fixture
def open_site(site):
    """Puts the site on a stand-in host, where desktops d1, d2... are adopted domains."""
    rigs = []

    def make(cards, profiles, desktop_profiles, /, **node):
        rigs.append(rig := StandInHost(*cards))
        domains = [rig.define() for _ in desktop_profiles]
        nodes = [rig.node(*profiles, **node)]
        site.apply(campus(people=len(domains), nodes=nodes, desktops=[], host_reserve_mib=0))
        with site.app.app_context():
            for n, (uuid, profile) in enumerate(zip(domains, desktop_profiles, strict=True), 1):
                root, owner = users.get_user("root"), users.get_user(f"u{n}")
                adoption.adopt(root, uuid, f"d{n}", owner, catalog.find_resource(profile))
        return rig, domains

    yield make
    for rig in rigs:
        rig.close()


def obstacles(site):
    return site.rows(select(CardRow.obstacle).order_by(CardRow.id))


def card_of(site, booking):
    (uid,) = site.rows(select(CardRow.uid).join(Seat).where(Seat.booking_id == booking))
    return uid


def test_seven_mig_seats_start_after_a_reboot(site, open_site):
    card = Card(SMALL_A100, mig_pending=True)
    rig, domains = open_site([card], ["A100-1-5C"], ["A100-1-5C"] * 7)
    site.book(1, "08:10", "08:45")
    bookings = [site.book(number, "09:00", "10:00") for number in range(1, 8)]
    site.jump("08:10")
    old = site.domain(1).device_ids
    assert len(old) == 1

    site.set_clock("08:30")
    # As on Hopper, the mode goes too.
    card.mig_pending = False
    rig.reboot()
    site.work()
    rebuilt = site.domain(1).device_ids
    assert (card.mig, len(rebuilt), rebuilt != old) == (True, 1, True)
    rig.domain(domains[0]).destroy()
    site.jump("08:44")
    site.jump("09:00")

    assert [site.state(booking) for booking in bookings] == ["active"] * 7
    assert sorted(card.instances.values()) == [(19, start) for start in range(7)]
    held = hostdevs.holders(rig.libvirt)
    assert (set(held), set(held.values())) == (set(card.vgpus), set(domains))
    assert not any(old[0] in rig.domain(domain).XMLDesc() for domain in domains)


def test_a_foreign_vm_blocks_a_change_of_profile_and_bookings_move_if_they_can(site, open_site):
    cards = [Card(SMALL_L40S), Card(SMALL_L40S, 0xAF)]
    rig, _ = open_site(cards, ["L40S-whole"], ["L40S-whole"] * 2)
    moving = site.book(1, "14:00", "15:00")
    blocked, free = sorted(cards, key=lambda card: card.uuid != card_of(site, moving))
    blocked.sriov = True
    blocked.add_vgpu(function := blocked.functions[0], L40S.types[1])
    rig.domain(rig.define("theirs", devices=serialize(hostdevs.pci(function)))).create()

    site.jump("13:58")
    site.run_until("14:00:05", step=30)

    assert (site.state(moving), card_of(site, moving)) == ("active", free.uuid)
    assert (list(blocked.vgpus), hostdevs.holders(rig.libvirt)[function]) == ([function], "theirs")
    blocker = "Blocked by L40S-4Q that Bookables did not make, held by theirs."
    assert set(obstacles(site)) == {blocker, None}
    (notice,) = site.notices("root", "card_trouble")
    assert blocker in notice


def test_a_blocked_booking_with_nowhere_to_go_starts_once_the_blocker_leaves(site):
    site.apply(campus())
    booking = site.book(1, "14:00", "15:00")
    foreign = site.controls().add_foreign_device(site.cards()[0].uid, "A40-4Q")
    domain = site.controls().hold_device("theirs", foreign)

    site.jump("13:58")
    site.run_until("14:01", step=30)
    assert (site.state(booking), site.devices()) == ("confirmed", [foreign])
    assert "held by theirs" in obstacles(site)[0]
    assert len(site.notices("u1", "delayed")) == 1

    site.controls().undefine(domain)
    with site.host() as host:
        host.remove_device(foreign)
    site.run_until("14:02", step=30)
    assert (site.state(booking), obstacles(site)) == ("active", [None])


def test_a_moved_card_keeps_its_row_and_bookings_and_its_successor_gets_none(site, open_site):
    moved, successor = Card(SMALL_L40S), Card(SMALL_T4)
    rig, _ = open_site([moved], ["L40S-4Q"], ["L40S-4Q"])
    booking = site.book(1, "10:00", "11:00")

    moved.bus = 0xAF
    rig.host_os.cards.append(successor)
    rig.reboot()
    site.jump("09:00")
    site.jump("10:00")

    rows = site.rows(select(CardRow).order_by(CardRow.id))
    assert [(row.uid, row.address, row.model) for row in rows] == [
        (moved.uuid, "0000:af:00.0", "NVIDIA L40S"),
        (successor.uuid, "0000:3b:00.0", "Tesla T4"),
    ]
    assert site.rows(select(CardProfile.card_id).filter_by(enabled=True)) == [rows[0].id]
    assert (site.state(booking), len(moved.vgpus), successor.vgpus) == ("active", 1, {})


def test_an_unknown_card_takes_no_booking_and_loses_none(site, open_site):
    card = Card(SMALL_L40S)
    rig, _ = open_site([card], ["L40S-4Q"], ["L40S-4Q"] * 3)
    running, later = site.book(1, "08:05", "11:00"), site.book(2, "10:00", "11:00")
    site.jump("08:05")
    device_ids = site.domain(1).device_ids

    rig.host_os.answers["nvidia-smi"] = [(18, "Driver/library version mismatch")] * 99
    site.jump("08:10")
    site.jump("09:00")
    assert "version mismatch" in obstacles(site)[0]
    assert site.refusal(3, "10:00", "11:00")["code"] in ("capacity_unknown", "no_capacity")
    assert site.rows(select(CardProfile.seats).filter_by(profile="L40S-4Q")) == [12]

    rig.host_os.answers.clear()
    site.jump("09:01")
    site.jump("10:00")
    assert (site.state(running), site.state(later), obstacles(site)) == ("active", "active", [None])
    assert site.domain(1).device_ids == device_ids


def test_a_busy_helper_puts_no_card_out_of_service(site, open_site):
    rig, _ = open_site([Card(SMALL_T4)], ["T4-4Q"], [])
    rig.program.write_text("""#!/bin/sh\necho '{"error": "busy", "text": "Busy."}'\n""")

    site.jump("08:10")

    assert site.rows(select(CardRow.usable)) == [True]


def test_a_card_that_stays_away_displaces_its_bookings_in_the_end(site, open_site):
    rig, _ = open_site([Card(SMALL_T4)], ["T4-4Q"], ["T4-4Q"])
    booking = site.book(1, "10:00", "11:00")
    rig.host_os.cards.clear()

    site.jump("08:10")
    site.jump("08:20")
    assert site.state(booking) == "confirmed"
    site.jump("08:26")
    assert site.state(booking) == "displaced"


def test_a_device_that_will_not_let_go_is_quarantined_until_it_does(site, open_site):
    card = Card(SMALL_L40S)
    rig, (domain,) = open_site([card], ["L40S-4Q"], ["L40S-4Q"])
    booking = site.book(1, "09:00", "10:00")
    site.jump("09:00")
    rig.domain(domain).destroy()
    rig.host_os.stuck = set(card.vgpus)

    site.jump("09:58")
    assert (site.state(booking), obstacles(site)) == ("active", [None])
    site.run_until("10:00", step=20)
    assert site.state(booking) == "finished"
    assert obstacles(site)[0].startswith("Quarantined: a L40S-4Q will not let go.")

    rig.host_os.stuck.clear()
    site.jump("10:02")
    assert (card.vgpus, obstacles(site)) == ({}, [None])
    assert not any("reset" in command or " -r" in command for command in rig.host_os.commands)


def test_our_own_device_that_goes_during_a_reading_is_not_taken_for_a_stranger(
    site, open_site, monkeypatch
):
    open_site([Card(SMALL_L40S)], ["L40S-4Q"], ["L40S-4Q"])
    site.book(1, "09:00", "10:00")
    site.jump("08:59")
    read = LibvirtHost.health

    def read_then_remove(host):
        readings = [replace(reading, utilisation_percent=50) for reading in read(host)]
        with writing():
            db.session.execute(update(GpuDevice).values(state=DeviceState.REMOVED))
        return readings

    monkeypatch.setattr(LibvirtHost, "health", read_then_remove)
    with site.app.app_context(), writing():
        db.session.execute(update(Task).values(run_at=at("12:00")))
        db.session.execute(update(Task).filter_by(kind="measure").values(run_at=site.now))
    site.work()

    assert (site.rows(select(GpuDevice.state)), obstacles(site)) == (["removed"], [None])


def test_the_sweep_takes_only_our_own_old_orphans(site, open_site):
    card = Card(SMALL_L40S)
    rig, _ = open_site([card], ["L40S-4Q"], ["L40S-4Q"])
    site.book(1, "08:05", "10:00")
    site.jump("08:05")
    orphan = Device(str(uuid4()), card.uuid, "L40S-4Q")
    with site.host() as host:
        host.create_device(orphan)
    card.add_vgpu(card.functions[-1], L40S.types[1])
    before = set(site.devices())

    site.jump("08:06")
    assert set(site.devices()) == before
    rig.host_os.seconds += 301
    site.jump("08:11")
    assert (len(before), set(site.devices())) == (3, before - {orphan})


def test_a_slow_change_of_mode_begins_with_its_gap(site, open_site):
    card = Card(SMALL_L40S)
    open_site([card], ["L40S-whole"], ["L40S-whole"])
    site.book(1, "10:00", "11:00")

    site.jump("09:54")
    assert card.visible
    site.jump("09:55:10")
    assert not card.visible


def test_the_site_file_sets_a_cards_mode_and_scheduler(site, open_site):
    card = Card(SMALL_L40S)
    choice = {"card": card.address, "mode": "memory_slicing", "scheduler": "equal_share"}
    sizes = ["L40S-24Q", "L40S-4Q"]
    rig, _ = open_site([card], sizes, sizes, cards=[choice])
    bookings = [site.book(number, "10:00", "11:00") for number in (1, 2)]

    site.jump("10:00")

    assert [site.state(booking) for booking in bookings] == ["active"] * 2
    assert (card.mixed, card.scheduler) == (True, 2)
    planned = set(site.rows(select(Seat.slot)))
    assert {vgpu.placement for vgpu in card.vgpus.values()} == planned == {0, 24}
    assert site.apply({"nodes": [rig.node(cards=[choice])]}).changed == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cards": [{"card": "NVIDIA A40", "mode": "mig"}]}, "has no mig mode"),
        ({"cards": [{"card": "0000:99:00.0", "mode": "exclusive"}]}, "no card '0000:99:00.0'"),
        (
            {
                "cards": [
                    {"card": "NVIDIA A40", "mode": "memory_slicing", "scheduler": "fixed_share"}
                ]
            },
            "does not work with memory slicing",
        ),
        ({"helper": "yes"}, "an ssh:// address"),
        ({"uri": "qemu+ssh://gpu-1/system?no_verify=1"}, "Host keys must be checked"),
    ],
)
def test_a_node_that_cannot_work_is_refused(site, keys, message):
    document = campus()
    document["nodes"][0] |= keys

    with pytest.raises(BadSiteFile, match=message):
        site.apply(document)


def test_several_gpus_come_and_go_together(site):
    site.apply(campus(cards=2, people=1))
    site.apply({"desktops": [{"name": "d1", "owner": "u1", "profile": "A40-48Q", "gpu_count": 2}]})
    booking = site.book(1, "10:00", "11:00")
    site.controls().fail_create(site.cards()[1].uid, times=1)

    site.jump("10:00")
    assert site.domain(1).device_ids == ()
    site.jump("10:00:05")
    assert (site.domain(1).state, len(site.desktop(1)["gpus"])) == (DomainState.RUNNING, 2)
    assert set(site.domain(1).device_ids) == {device.id for device in site.devices()}

    site.jump("10:58")
    assert (site.state(booking), site.devices(), site.domain(1).device_ids) == ("finished", [], ())


@pytest.mark.parametrize(
    ("profile", "count", "reason"),
    [("A40-48Q", 3, "none has more than 2"), ("A40-2B", 2, "only 1 of A40-2B"), ("A40-2B", 0, "1")],
)
def test_a_number_of_gpus_that_cannot_work_is_refused(site, profile, count, reason):
    site.apply(campus(cards=2, also=["A40-2B"]))

    status, body = site.api("u1", "POST", "/desktops", name="big", profile=profile, gpu_count=count)

    assert status == 422
    assert reason in body["detail"]
