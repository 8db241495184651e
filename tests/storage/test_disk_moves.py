"""Moves and imports of disks on a simulated node, and what each kind of fault leaves behind."""

import os
from itertools import count

import pytest

from bookables.db import db, writing
from bookables.models.desktops import Desktop
from bookables.services.scheduler.steps import image_copying
from hypervisor.errors import HostUnreachable, OutcomeUnknown, PoolFull
from hypervisor.simulated.host import SimulatedHost
from hypervisor.simulated.images import SimulatedImages
from hypervisor.volumes import VolumeKind
from tests.support.admin_api import admin
from tests.support.disks import disk_file, files_of, finished, ok, operation, points, pools_folder
from tests.support.guests import until
from tests.support.sites import campus

SYSTEM, DATA, POINT = (os.urandom(size) for size in (2500, 700, 600))
HOST_CALLS = {
    SimulatedImages: ("read", "begin", "write", "delete"),
    SimulatedHost: ("create_desktop", "resize_desktop", "delete_desktop", "release_desktop"),
}


@pytest.fixture
def uuid(site, monkeypatch):
    """d1 is in the pool "old", with a data disk and a restore point. Each block is a job."""
    monkeypatch.setattr(image_copying, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(image_copying, "COPY_SLICE_SECONDS", 0)
    pools = [{"name": name, "nodes": ["node-1"]} for name in ("old", "new")]
    document = campus(people=2, pools=pools)
    document["desktops"][0]["data_gib"] = 1
    site.apply(document)
    site.work()
    disk_file(site).write_bytes(POINT)
    ok(site.api("u1", "POST", "/desktops/d1/reset"))
    site.work()
    disk_file(site).write_bytes(SYSTEM)
    disk_file(site, kind=VolumeKind.DATA).write_bytes(DATA)
    return site.desktop(1)["uuid"]


def all_in(pool, *disks):
    return sorted((pool, data) for data in disks or (SYSTEM, DATA, POINT))


def move(site):
    admin(site, "POST", "/desktops/d1/move", pool="new")


@pytest.mark.both_databases(long=True)
def test_a_move_takes_every_disk_and_erases_the_old_ones_only_after_the_check(site, uuid):
    move(site)
    site.work()
    assert operation(site)["percent"] == 50 and "Moving its disks" in site.desktop(1)["progress"]
    assert files_of(site, uuid) == all_in("new") + all_in("old")
    assert site.api("u1", "PATCH", "/desktops/d1", data_gib=2)[0] == 409
    assert site.api("u1", "POST", "/desktops/d1/disk-operations/stop")[0] == 403

    assert len(finished(site)["checksum"]) == 64
    assert files_of(site, uuid) == all_in("new") and disk_file(site).read_bytes() == SYSTEM
    assert site.api("root", "POST", "/desktops/d1/move", pool="new")[0] == 409
    ok(site.api("u1", "POST", f"/desktops/d1/restore-points/{points(site)[0]['id']}/restore"))
    finished(site)
    assert disk_file(site).read_bytes() == POINT


def test_a_copy_that_is_damaged_before_its_check_is_thrown_away(site, uuid):
    move(site)
    site.work()
    copies = (pools_folder(site) / "new.pool").iterdir()
    next(path for path in copies if path.read_bytes() == DATA).write_bytes(bytes(len(DATA)))

    error = finished(site)["error"]

    assert "checksum differs" in error and "keeps its disks in old on node-1" in error
    assert files_of(site, uuid) == all_in("old")


def test_the_owners_start_ends_a_move(site, uuid):
    move(site)
    site.work()
    ok(site.api("u1", "POST", "/desktops/d1/start", minutes=30))
    site.work()

    assert site.desktop(1)["state"] == "running" and files_of(site, uuid) == all_in("old")
    assert "had to start" in site.notices("root", "storage")[0]


class Saboteur:
    """Makes the node's call with some number fail: before it has acted, or after."""

    def __init__(self, monkeypatch):
        self.left, self.error, self.after = None, None, False
        for kind, names in HOST_CALLS.items():
            for name in names:
                monkeypatch.setattr(kind, name, self._wrapped(getattr(kind, name)))

    def _wrapped(self, call):
        def wrapped(*arguments, **options):
            if self.left is None or (left := self.left) > 0:
                self.left = None if self.left is None else left - 1
                return call(*arguments, **options)
            self.left = None
            if self.after:
                call(*arguments, **options)
            raise self.error("The fault.")

        return wrapped


def moving(site, uuid):
    source = disk_file(site).parent.stem
    target = "new" if source == "old" else "old"
    admin(site, "POST", "/desktops/d1/move", pool=target)
    yield
    done = finished(site)
    place = target if done["state"] == "done" else source
    assert done["state"] == "done" or f"keeps its disks in {source}" in done["error"]
    until(site, lambda: files_of(site, uuid) == all_in(place), step=10)
    assert disk_file(site).read_bytes() == SYSTEM


def restoring(site, uuid):
    before, point = disk_file(site).read_bytes(), points(site)[0]["id"]
    ok(site.api("u1", "POST", f"/desktops/d1/restore-points/{point}/restore"))
    yield
    done = finished(site)
    assert disk_file(site).read_bytes() == (POINT if done["state"] == "done" else before)
    for extra in points(site)[1:]:
        assert ("old", before) in files_of(site, uuid)
        ok(site.api("u1", "DELETE", f"/desktops/d1/restore-points/{extra['id']}"))
    disk_file(site).write_bytes(SYSTEM)
    until(site, lambda: files_of(site, uuid) == all_in("old"), step=10)


def resizing(site, uuid):
    memory = site.desktop(1)["memory_mib"] + 1
    ok(site.api("u1", "PATCH", "/desktops/d1", memory_mib=memory))
    yield
    until(site, lambda: site.domain(1).memory_mib == memory, step=10)
    assert files_of(site, uuid) == all_in("old")


def purging(site, uuid):
    created = ok(site.api("u2", "POST", "/desktops", name="spare", profile="A40-48Q"))["uuid"]
    until(site, lambda: site.api("u2", "GET", "/desktops/spare")[1]["state"] == "stopped", step=10)
    key = site.row_id("spare")
    ok(site.api("u2", "DELETE", "/desktops/spare"))
    site.work()
    admin(site, "DELETE", f"/deleted-desktops/{key}")
    yield
    site.work()
    assert site.api("u2", "POST", f"/deleted-desktops/{key}/bring-back")[0] == 404
    until(site, lambda: files_of(site, created) == [], step=10)
    assert files_of(site, uuid) == all_in("old")


@pytest.mark.parametrize(
    "work", [pytest.param(moving, marks=pytest.mark.long), restoring, resizing, purging]
)
@pytest.mark.parametrize(
    ("error", "after"),
    [
        (OutcomeUnknown, True),
        pytest.param(HostUnreachable, False, marks=pytest.mark.long),
        (PoolFull, False),
    ],
    ids=["a lost answer", "a dead host", "a full pool"],
)
def test_a_fault_at_any_call_leaves_the_old_disk_or_the_new(
    site, uuid, monkeypatch, work, error, after
):
    saboteur = Saboteur(monkeypatch)
    saboteur.error, saboteur.after = error, after
    for number in count():
        steps = work(site, uuid)
        next(steps)
        saboteur.left = number
        next(steps, None)
        until(
            site,
            lambda: (d := site.desktop(1))["state"] == "stopped" and not d["progress"],
            step=10,
        )
        if saboteur.left is not None:
            break
    assert number > 0


def adopt(site, text, query=""):
    path = f"/api/v1/disks/adopt?pool=old&template=Legacy&profile=A40-48Q{query}"
    headers = {"Authorization": f"Bearer {site.token('root')}"}
    answer = site.app.test_client().post(path, data=text.encode(), headers=headers).json
    return [(line["outcome"], line["detail"]) for line in answer["lines"]]


def test_a_list_of_owners_is_previewed_adopted_and_safe_to_repeat(site, uuid):
    admin(site, "POST", "/templates", name="Legacy")
    for name in ("ada.raw", "bob.raw"):
        (pools_folder(site) / "old.pool" / f"{name}.volume").write_bytes(name.encode().ljust(512))
    site.pages("root").post("/admin/storage/1/refresh")
    site.work()
    rows = "User;File;Name\nU1;/srv/ada.raw;\nu2;bob.raw;CAD\nnobody;bob.raw;\nu1;bob.raw;\nu1;x;\n"

    preview = adopt(site, rows, "&dry_run=true")
    assert site.api("root", "GET", "/desktops/ada")[0] == 404
    assert adopt(site, rows) == preview
    assert preview[:2] == [("new", "ada"), ("new", "CAD")]
    assert [outcome for outcome, _ in preview[2:]] == ["error"] * 3

    until(site, lambda: ok(site.api("u2", "GET", "/desktops/CAD"))["state"] == "stopped")
    assert disk_file(site, "CAD").read_bytes().startswith(b"bob.raw")
    assert adopt(site, rows)[:2] == [("unchanged", "ada"), ("unchanged", "CAD")]
    assert site.api("root", "DELETE", "/templates/2")[0] == 409


def test_a_disk_that_cannot_grow_still_starts_and_can_be_moved_out(site, uuid, monkeypatch):
    resize = SimulatedHost.resize_desktop

    def resize_unless_full(host, spec):
        if spec.pool_name == "old":
            raise PoolFull("Storage pool old is full.")
        resize(host, spec)

    monkeypatch.setattr(SimulatedHost, "resize_desktop", resize_unless_full)
    ok(site.api("u1", "PATCH", "/desktops/d1", data_gib=20))
    with site.app.app_context(), writing():
        db.session.get_one(Desktop, 1).seed_outdated = True
    site.book(1, "09:00", "09:30")
    site.jump("09:00")
    assert site.domain(1).state == "running"

    site.run_until("09:32", step=120)
    move(site)
    assert finished(site)["state"] == "done"
