"""Restore points and deleted desktops, on a simulated node whose disks are small files."""

import pytest

from bookables.services.admin import backups
from hypervisor.volumes import VolumeKind
from tests.support.admin_api import admin
from tests.support.disks import disk_file, files_of, finished, ok, operation, points, pools_folder
from tests.support.guests import until
from tests.support.sites import campus
from tests.support.teaching import book_class, school

DAY = 86400
CAD = {"name": "CAD", "node": "node-1", "pool": "p", "volume": "v", "disk_gib": 10}


@pytest.fixture
def thesis(site):
    """d1 has a system disk of 10 GiB that says "thesis", and a data disk that says "results"."""
    document = campus(people=2, templates=[CAD])
    document["desktops"][0] |= {"template": "CAD", "data_gib": 1}
    site.apply(document)
    site.run_until("08:00:10")
    disk_file(site).write_bytes(b"thesis")
    disk_file(site, kind=VolumeKind.DATA).write_bytes(b"results")
    return site.desktop(1)["uuid"]


def contents(site, uuid):
    return [data for _, data in files_of(site, uuid) if not data.startswith(b"bookables-")]


def save_point(site, name="Chapter 1"):
    ok(site.api("u1", "POST", "/desktops/d1/restore-points", name=name))
    assert finished(site)["state"] == "done"
    return points(site)[-1]["id"]


def restore(site, point_id):
    ok(site.api("u1", "POST", f"/desktops/d1/restore-points/{point_id}/restore"))
    assert finished(site)["state"] == "done"


def reset(site):
    ok(site.api("u1", "POST", "/desktops/d1/reset"))
    site.work()


def limit_disk(site, gib):
    site.apply({"categories": [{"name": "default", "max_disk_gib": gib}]})


@pytest.mark.both_databases(long=True)
def test_a_point_can_be_restored_twice_and_a_restore_can_be_undone(site, thesis):
    first = save_point(site)
    for text in (b"ruined", b"ruined again"):
        disk_file(site).write_bytes(text)
        restore(site, first)
        assert disk_file(site).read_bytes() == b"thesis"

    assert [point["name"] for point in points(site)] == ["Chapter 1", *["Before a restore"] * 2]
    restore(site, points(site)[1]["id"])
    assert disk_file(site).read_bytes() == b"ruined"
    assert disk_file(site, kind=VolumeKind.DATA).read_bytes() == b"results"
    assert site.desktop(1)["state"] == "stopped"


def test_a_reset_keeps_the_old_disk_until_it_expires_and_a_saved_point_never_does(site, thesis):
    disk_file(site).write_bytes(b"draft")
    save_point(site)
    disk_file(site).write_bytes(b"thesis")
    reset(site)
    assert disk_file(site).read_bytes() != b"thesis"

    site.advance(14 * DAY - 60)
    site.work()
    assert contents(site, thesis) == [b"draft", b"results", b"thesis"]
    site.advance(120)
    site.work()
    assert contents(site, thesis) == [b"draft", b"results"]


def test_points_count_toward_the_disk_limit_and_a_second_reset_erases_none(site, thesis):
    limit_disk(site, 21)
    reset(site)
    reset(site)
    assert contents(site, thesis) == [b"results", b"thesis"]
    assert ok(site.api("u1", "GET", "/me/desktop-limits"))["disk_gib"] == 21

    status, refusal = site.api("u1", "POST", "/desktops/d1/restore-points", name="More")
    assert status == 409 and "21 GiB of disk" in refusal["detail"]
    ok(site.api("u1", "DELETE", f"/desktops/d1/restore-points/{points(site)[0]['id']}"))
    disk_file(site).write_bytes(b"saved")
    save_point(site)
    disk_file(site).write_bytes(b"no room")
    assert "erased for good, because" in site.pages("u1").get("/desktops/1").text
    reset(site)
    assert contents(site, thesis) == [b"results", b"saved"]


def test_a_desktop_keeps_five_points_and_a_running_one_saves_none(site, thesis):
    for _ in range(7):
        reset(site)
    assert len(points(site)) == 5 and len(files_of(site, thesis)) == 7
    assert "The oldest automatic point, from" in site.pages("u1").get("/desktops/1").text
    assert site.api("u1", "POST", "/desktops/d1/restore-points", name="Sixth")[0] == 409

    ok(site.api("u2", "POST", "/desktops/d2/start", minutes=30))
    site.work()
    status, refusal = site.api("u2", "POST", "/desktops/d2/restore-points", name="On")
    assert status == 409 and "Shut the desktop down" in refusal["detail"]
    assert (
        site.api("u2", "POST", f"/desktops/d2/restore-points/{points(site)[0]['id']}/restore")[0]
        == 404
    )


def test_a_restore_during_a_booking_keeps_the_seat(site, thesis):
    point = save_point(site)
    ok(site.api("u1", "POST", "/desktops/d1/start", minutes=60))
    site.work()
    (seat,) = site.desktop(1)["gpus"]
    ok(site.api("u1", "POST", "/desktops/d1/stop", force=True))
    site.work()
    disk_file(site).write_bytes(b"ruined")

    ok(site.api("u1", "POST", f"/desktops/d1/restore-points/{point}/restore"))
    ok(site.api("u1", "POST", "/desktops/d1/start", restart=False))
    finished(site)
    site.run_until("08:02")

    assert site.desktop(1)["state"] == "running" and site.domain(1).device_ids == (seat["id"],)
    assert disk_file(site).read_bytes() == b"thesis"


def test_a_booked_time_does_not_wait_for_a_copy(site, thesis):
    point, booking = save_point(site), site.book(1, "09:00", "10:00")
    disk_file(site).write_bytes(b"newer")
    site.set_clock("08:59:59")
    ok(site.api("u1", "POST", f"/desktops/d1/restore-points/{point}/restore"))
    site.jump("09:00")

    assert site.state(booking) == "active" and site.desktop(1)["state"] == "running"
    assert "keeps its disks in p on node-1" in operation(site)["error"]
    assert contents(site, thesis) == [b"newer", b"results", b"thesis"]
    assert "had to start" in site.notices("u1", "storage")[0]


@pytest.mark.both_databases(long=True)
def test_a_deleted_desktop_comes_back_whole_under_a_free_name(site, thesis):
    save_point(site)
    booking = site.book(1, "10:00", "11:00")
    ok(site.api("u1", "DELETE", "/desktops/d1"))
    site.work()
    ok(site.api("u1", "POST", "/desktops", name="d1", profile="A40-48Q"))
    assert ok(site.api("u2", "GET", "/deleted-desktops"))["items"] == []
    assert site.api("u2", "POST", "/deleted-desktops/1/bring-back")[0] == 404

    assert ok(site.api("u1", "POST", "/deleted-desktops/1/bring-back"))["name"] == "d1-2"
    site.advance(20 * DAY)
    site.work()

    assert disk_file(site, "d1-2").read_bytes() == b"thesis" and len(points(site, "d1-2")) == 1
    assert ok(site.api("u1", "GET", "/desktops/d1-2"))["state"] == "stopped"
    assert site.state(booking) == "cancelled"
    assert site.api("u1", "POST", "/deleted-desktops/1/bring-back")[0] == 404


@pytest.mark.parametrize("how", ["expires", "purged", "no days"])
def test_a_deleted_desktops_space_is_freed(site, thesis, how):
    save_point(site)
    admin(site, "PATCH", "/settings", keep_deleted_days=0 if how == "no days" else 14)
    ok(site.api("u1", "DELETE", "/desktops/d1"))
    site.advance(14 * DAY - 60)
    site.work()
    assert len(files_of(site, thesis)) == (0 if how == "no days" else 3)

    if how == "purged":
        assert site.api("u1", "DELETE", "/deleted-desktops/1")[0] == 403
        admin(site, "DELETE", "/deleted-desktops/1")
    else:
        site.advance(120)
    assert site.api("u1", "POST", "/deleted-desktops/1/bring-back")[0] == 404
    site.work()
    assert files_of(site, thesis) == []


def test_bringing_back_keeps_to_the_limits_and_never_undoes_an_admins_decision(site, thesis):
    ok(site.api("u1", "DELETE", "/desktops/d1"))
    admin(site, "DELETE", "/desktops/d2")
    site.work()
    limit_disk(site, 5)

    assert site.api("u1", "POST", "/deleted-desktops/1/bring-back")[0] == 409
    assert site.api("u2", "POST", "/deleted-desktops/2/bring-back")[0] == 404
    for key in (1, 2):
        admin(site, "POST", f"/deleted-desktops/{key}/bring-back")


def test_a_student_takes_an_ended_terms_desktop_and_a_teacher_returns_one_to_the_class(site):
    site.apply(school(cards=3, also=["A40-4Q"]))
    book_class(site, last_day="2027-03-09")
    site.work()
    first, second = ok(site.api("t1", "GET", "/classes/1/people"))["items"][:2]
    disk_file(site, second["desktop"]).write_bytes(b"coursework")
    ok(site.api("t1", "DELETE", f"/classes/1/desktops/{first['desktop_id']}"))
    site.work()
    path = f"/deleted-desktops/{first['desktop_id']}/bring-back"
    assert site.api(first["username"], "POST", path)[0] == 404
    ok(site.api("t1", "POST", path))
    assert ok(site.api("t1", "GET", "/classes/1/people"))["items"][0]["desktop"] == first["desktop"]

    admin(site, "DELETE", f"/desktops/{first['desktop']}")
    ok(site.api("t1", "DELETE", "/classes/1"))
    site.work()
    assert site.api(first["username"], "POST", path)[0] == 404
    student = second["username"]
    before = ok(site.api(student, "GET", "/me/desktop-limits"))["desktops"]
    ok(site.api(student, "POST", f"/deleted-desktops/{second['desktop_id']}/bring-back"))
    site.work()

    assert disk_file(site, second["desktop"]).read_bytes() == b"coursework"
    assert ok(site.api(student, "GET", "/me/desktop-limits"))["desktops"] == before + 1


def test_a_restore_keeps_the_disk_that_the_page_promised_to_keep(site, thesis):
    limit_disk(site, 35)
    point = save_point(site)
    disk_file(site).write_bytes(b"newest")
    assert "becomes another restore point" in site.pages("u1").get("/desktops/1/disks").text

    ok(site.api("u1", "POST", f"/desktops/d1/restore-points/{point}/restore"))
    ok(site.api("u1", "POST", "/desktops", name="two", profile="A40-48Q", template="CAD"))
    assert finished(site)["state"] == "done"
    site.work()

    assert contents(site, thesis) == [b"newest", b"results", b"thesis", b"thesis"]


@pytest.mark.parametrize("deleted", ["/templates/2", "/templates/2/versions/1"])
def test_a_deleted_image_stays_until_nothing_rests_on_it(site, thesis, deleted):
    site.apply({"pools": [{"name": "new", "nodes": ["node-1"]}]})
    ok(site.api("u1", "DELETE", "/desktops/d1"))
    assert "Its space is freed once" in site.pages("root").get("/templates/2").text
    admin(site, "DELETE", deleted)
    site.work()

    ok(site.api("u1", "POST", "/deleted-desktops/1/bring-back"))
    site.work()
    admin(site, "POST", "/desktops/d1/move", pool="new")
    assert finished(site)["state"] == "done"
    ok(site.api("u1", "POST", "/desktops/d1/start", minutes=30))
    site.work()
    assert site.desktop(1)["state"] == "running" and disk_file(site).read_bytes() == b"thesis"
    assert site.pages("u1").get("/desktops/1").status_code == 200
    assert site.api("u1", "POST", "/desktops", name="x", profile="A40-48Q", template="CAD")[0] > 400

    ok(site.api("u1", "DELETE", "/desktops/d1"))
    site.run_until("08:10", step=60)
    (copy,) = pools_folder(site).glob("new.pool/*template*")
    site.advance(15 * DAY)
    until(site, lambda: not copy.exists())


def test_nothing_newer_than_a_restored_backup_is_erased(site, thesis, tmp_path):
    ok(site.api("u2", "DELETE", "/desktops/d2"))
    site.work()
    # The tokens that the test uses afterwards must be in the backup.
    for username in ("u1", "root"):
        site.token(username)
    with site.app.app_context():
        backups.back_up(tmp_path / "backup.zip")
    reset(site)
    disk_file(site).write_bytes(b"newer")
    ok(site.api("u2", "POST", "/deleted-desktops/2/bring-back"))
    site.advance(20 * DAY)

    with site.app.app_context():
        backups.restore(tmp_path / "backup.zip", replace=True)
    save_point(site)

    assert b"newer" in contents(site, thesis)
    ok(site.api("u2", "POST", "/deleted-desktops/2/bring-back"))
