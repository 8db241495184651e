"""Changing the usual GPU and the size of a desktop, and of a class's desktops."""

import pytest

from hypervisor.volumes import VolumeKind
from tests.support.admin_api import admin, outcomes
from tests.support.disks import disk_file, ok, points
from tests.support.sites import at, campus
from tests.support.teaching import book_class, school, students

SIZES = {"profile": "A40-24Q", "memory_mib": 1024, "vcpus": 4, "disk_gib": 30, "data_gib": 5}


def change(site, query="", **values):
    return site.api("u1", "PATCH", f"/desktops/d1{query}", **values)


def small_node(site):
    """The node has between 9 and 13 GiB for desktops, and each has 4."""
    document = campus(profile="A40-4Q", host_reserve_mib=0)
    document["nodes"][0]["memory_gib"] = 64
    for desktop in document["desktops"]:
        desktop["memory_mib"] = 4096
    site.apply(document)
    site.work()


def test_an_owner_changes_everything_at_once_and_bookings_keep_their_gpu(site):
    site.apply(campus(profile="A40-4Q", also=["A40-24Q"]))
    booking = site.book(1, "10:00", "11:00")

    answer = ok(change(site, name="d1", **SIZES))
    site.jump("10:00")

    assert answer["notes"] == ["1 booking keeps A40-4Q, with which it was made."]
    assert {key: site.desktop(1)[key] for key in SIZES} == SIZES
    assert (site.domain(1).memory_mib, site.domain(1).vcpus) == (1024, 4)
    assert site.state(booking) == "active" and site.desktop(1)["gpus"][0]["profile"] == "A40-4Q"


@pytest.mark.parametrize(
    ("values", "status", "words"),
    [
        ({"memory_mib": 4096}, 409, "2 GiB of memory"),
        ({"disk_gib": 30, "data_gib": 11}, 409, "40 GiB of disk"),
        ({"data_gib": 1}, 422, "can only grow"),
        ({"vcpus": 33}, 422, "Only an admin"),
        ({"memory_mib": 0}, 422, "128"),
        ({"profile": "A40-48Q"}, 422, "No profile of that name"),
    ],
)
def test_a_refused_change_changes_nothing(site, values, status, words):
    limits = {"name": "default", "max_memory_gib": 2, "max_disk_gib": 40}
    closed = {"profile": "A40-48Q", "share": {"roles": ["admin"]}}
    site.apply(campus(profile="A40-4Q", also=["A40-48Q"], categories=[limits], resources=[closed]))
    ok(change(site, data_gib=2))
    before = site.desktop(1)

    answer = change(site, auto_start=False, **values)

    assert answer[0] == status and words in str(answer[1])
    assert site.desktop(1) == before


@pytest.mark.both_databases(long=True)
def test_more_memory_costs_only_the_owners_own_bookings_as_previewed(site):
    small_node(site)
    crowded, alone = site.book(1, "10:00", "11:00"), site.book(1, "12:00", "13:00")
    other = site.book(2, "10:00", "11:00")

    preview = ok(change(site, "?dry_run=true", memory_mib=9000))
    assert outcomes(preview) == {crowded: "displaced"} and site.state(crowded) == "confirmed"
    assert ok(change(site, memory_mib=9000))["effects"] == preview["effects"]

    assert [site.state(b) for b in (crowded, alone, other)] == ["displaced", *["confirmed"] * 2]
    assert "memory" in site.refusal(3, "12:00", "13:00")["detail"]
    assert change(site, memory_mib=20000)[0] == 422
    ok(change(site, memory_mib=4096))
    assert site.state(crowded) == "confirmed"
    site.book(3, "12:00", "13:00")


def test_a_running_desktop_keeps_the_memory_that_it_has_booked(site):
    small_node(site)
    ok(change(site, memory_mib=9000))
    site.book(1, "08:00", "09:00")
    site.work()

    ok(change(site, memory_mib=512))

    site.refusal(2, "08:30", "09:00")
    ok(site.api("u2", "PATCH", "/desktops/d2", memory_mib=256))
    site.book(2, "08:00", "09:00")
    site.work()
    status, refusal = site.api("u2", "PATCH", "/desktops/d2", memory_mib=8000)
    assert status == 409 and "after that booking" in refusal["detail"]


@pytest.fixture
def members(site):
    image = {"node": "node-1", "pool": "p", "memory_mib": 256}
    templates = [image | {"name": name, "volume": name} for name in ("CAD", "CAD 2")]
    site.apply(school(cards=2, also=["A40-4Q"], templates=templates))
    site.work()
    book_class(site, profile="A40-4Q", last_day="2027-03-09", template="CAD", data_gib=2)
    site.run_until("08:00:10")
    return ok(site.api("t1", "GET", "/classes/1/people"))["items"]


def class_profiles(site):
    found = admin(site, "GET", "/bookings?limit=500")["items"]
    return sorted({(b["start"][:10], b["profile"], b["state"]) for b in found if b["class_id"]})


def test_a_teacher_resizes_a_class_and_each_date_with_room_gets_the_new_gpu(site, members):
    block = {"start": at("2027-03-09 00:00").isoformat(), "end": at("2027-03-10 00:00").isoformat()}
    admin(site, "POST", "/plans", card_ids=[1, 2], profile="A40-4Q", **block)
    values = {"profile": "A40-12Q", "memory_mib": 2048, "data_gib": 9}
    student, name = members[0]["username"], members[0]["desktop"]
    assert site.api(student, "PATCH", f"/desktops/{name}", vcpus=8)[0] == 403
    before = class_profiles(site)

    preview = ok(site.api("t1", "PATCH", "/classes/1/desktops?dry_run=true", **values))
    assert class_profiles(site) == before
    assert ok(site.api("t1", "PATCH", "/classes/1/desktops", **values)) == preview

    assert "1 date has no room" in preview["notes"][1]
    assert class_profiles(site) == [
        ("2027-03-02", "A40-12Q", "confirmed"),
        ("2027-03-09", "A40-4Q", "confirmed"),
    ]
    site.apply({"users": students(99, 99)})
    ok(site.api("t1", "POST", "/classes/1/seats", displace=False))
    for member in ok(site.api("t1", "GET", "/classes/1/people"))["items"]:
        desktop = admin(site, "GET", f"/desktops/{member['desktop']}")
        assert {key: desktop[key] for key in values} == values


def test_a_classes_new_template_keeps_coursework_and_can_be_undone(site, members):
    name = members[0]["desktop"]
    disk_file(site, name).write_bytes(b"settings")
    disk_file(site, name, VolumeKind.DATA).write_bytes(b"coursework")
    assert site.api("t1", "PATCH", "/classes/1/desktops", template="Tiny guest")[0] == 422

    site.pages("t1").confirm(
        "/classes/1/desktops",
        **{"template": "CAD 2", "profile": "A40-4Q", "memory_mib": 256, "vcpus": 2},
        **{"disk_gib": 1, "data_gib": 2},
    )
    site.run_until("08:00:20")

    assert admin(site, "GET", f"/desktops/{name}")["template"] == "CAD 2"
    assert disk_file(site, name).read_bytes() != b"settings"
    assert disk_file(site, name, VolumeKind.DATA).read_bytes() == b"coursework"
    assert [point["template"] for point in points(site, name)] == ["CAD"]
