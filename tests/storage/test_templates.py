"""Templates, versions, uploads, resets and limits, on a simulated node."""

import gzip
import html

import pytest

from bookables.db import writing
from bookables.services.desktops import resets
from tests.support.guests import BOOT_SECTOR, bootable_image, qemu_img, until
from tests.support.sites import campus

CAD = "/templates/2"


@pytest.fixture(autouse=True)
def cad(site):
    document = campus(profile="A40-4Q", also=["A40-48Q"], cards=2, people=2)
    document["users"][2] |= {"role": "teacher", "groups": ["painters"]}
    site.apply(document)
    assert site.api("root", "POST", "/templates", name="CAD", share={"everyone": True})[0] == 201


def put(site, number, data, offset=0):
    response = site.app.test_client().put(
        f"/api/v1{CAD}/versions/{number}/image?offset={offset}",
        data=data,
        headers={"Authorization": f"Bearer {site.token('root')}"},
    )
    return response.status_code, response.json


def upload(site, data=BOOT_SECTOR):
    number = site.api("root", "POST", f"{CAD}/versions", size=len(data))[1]["number"]
    answer = put(site, number, data)
    site.work()
    return answer


def versions(site):
    return site.api("root", "GET", CAD)[1]["versions"]


def stored(site):
    """The uploads and images, without the desktops' own disks."""
    home = site.settings.home
    found = [*home.glob("uploads/*"), *home.glob("hosts/*/simulated/pools/*/*")]
    return [path for path in found if not path.stem.endswith(".qcow2")]


def create(site, name, user="u1", **more):
    body = {"name": name, "profile": "A40-4Q", "template": "CAD"} | more
    return site.api(user, "POST", "/desktops", **body)


def test_an_upload_goes_on_after_a_break_and_arrives_whole(site):
    data = BOOT_SECTOR + bytes(range(256)) * 3 * 2**12
    site.api("root", "POST", f"{CAD}/versions", size=len(data))
    assert put(site, 1, data[:1000])[1]["received"] == 1000
    assert put(site, 1, data[2000:], 2000)[0] == 409
    assert put(site, 1, data[1000:] + b"more", 1000)[0] == 422
    assert create(site, "early")[0] == 422

    assert put(site, 1, data[500:], 500)[1]["state"] == "preparing"
    site.work()

    assert [(v["state"], v["format"]) for v in versions(site)] == [("ready", "raw")]
    assert [path.read_bytes() for path in stored(site)] == [data]


def test_unsafe_and_unusable_images_are_refused_and_leave_nothing(site, tmp_path):
    base = bootable_image(tmp_path / "base.qcow2")

    def made(*options):
        qemu_img("create", *options, tmp_path / "made", "1M")
        return (tmp_path / "made").read_bytes()

    outside = made("-f", "qcow2", "-o", f"data_file={tmp_path}/data")
    for data, reason in [
        (made("-f", "qcow2", "-b", base, "-F", "qcow2"), "names a backing file"),
        (outside, "outside data file"),
        (outside[:79] + b"\0" + outside[80:], "outside data file"),
        (made("-f", "vmdk"), "VMDK"),
        (made("-f", "vdi"), "VDI"),
        (made("-f", "qcow"), "version 1"),
        (gzip.compress(base.read_bytes()), "Unpack it"),
        (b"<html>404</html>".ljust(512), "neither"),
        (base.read_bytes()[:50], "cut short"),
    ]:
        status, body = upload(site, data)
        assert (status, reason in body["detail"]) == (422, True), body
    assert versions(site) == []

    upload(site, base.read_bytes()[: -(2**16)])
    assert "cut short" in versions(site)[0]["error"]
    assert stored(site) == []


def test_a_new_version_leaves_desktops_alone_and_one_in_use_stays(site):
    upload(site)
    create(site, "d3")
    upload(site)
    create(site, "d4")
    assert (site.desktop(3)["version"], site.desktop(4)["version"]) == (1, 2)
    for path in (CAD, f"{CAD}/versions/1"):
        assert "desktop uses version" in site.api("root", "DELETE", path)[1]["detail"]

    site.api("u1", "POST", "/desktops/d3/reset")
    site.work()
    assert site.desktop(3)["version"] == 2
    assert site.api("root", "DELETE", f"{CAD}/versions/1")[0] == 204
    site.work()
    assert len(stored(site)) == 2
    # The restore point that the reset made is the last thing to rest on version 1.
    site.advance(15 * 86400)
    site.work()
    assert [path.stem[-6:] for path in stored(site)] == ["v2.img"]


def test_a_reset_in_a_session_keeps_the_seat_and_starts_the_desktop_again(site):
    booking = site.book(1, "09:00", "10:00")
    site.jump("09:00")
    before = site.desktop(1)
    desktop_id = site.row_id("d1")

    for _ in range(2):
        with site.app.app_context(), writing():
            resets.reset(None, desktop_id)
    until(site, lambda: site.desktop(1)["state"] == "running")

    assert site.controls().start_count(before["uuid"]) == 2
    assert site.domain(1).device_ids == (before["gpus"][0]["id"],)
    site.run_until("10:00", step=1500)
    until(site, lambda: site.state(booking) == "finished")


def test_a_teacher_saves_a_stopped_desktop_and_shares_only_with_their_own(site):
    save = ("POST", "/desktops/d2/template")
    site.api("u2", "POST", "/desktops/d2/start", minutes=30)
    site.work()
    assert "Shut the desktop down" in site.api("u2", *save, name="Lab")[1]["detail"]
    site.api("u2", "POST", "/desktops/d2/stop", force=True)
    site.work()
    assert site.api("u1", "POST", "/desktops/d1/template", name="Mine")[0] == 403
    assert site.api("u2", *save, name="Lab", share={"everyone": True})[0] == 422

    page = site.pages("u2").post(
        "/desktops/2/template", template="0", name="Lab", share="group:painters"
    )
    site.work()

    lab = page.request.path
    assert site.api("u2", "GET", lab)[1]["state"] == "ready"
    assert site.api("u1", "GET", lab)[0] == 404
    assert site.api("u2", "PATCH", lab, memory_mib=65536)[0] == 403
    assert "Saved Art" in site.pages("u2").post(f"{lab}/edit", name="Art").text
    assert site.api("u2", "PATCH", CAD, name="Taken")[0] == 404


def test_a_template_refuses_a_gpu_that_does_not_suit_it(site):
    upload(site)
    for vram, profiles in ((24, []), (None, ["A40-48Q"])):
        site.api("root", "PATCH", CAD, min_vram_gib=vram, profiles=profiles)

        assert "CAD" in create(site, "small")[1]["fields"]["profile"]
        assert create(site, f"large {vram}", profile="A40-48Q")[0] == 201


def test_a_category_limits_each_persons_desktops_memory_and_disk(site):
    upload(site)
    site.api("root", "PATCH", CAD, memory_mib=4096, disk_gib=30)
    limits = {"max_desktops": 2, "max_memory_gib": 4, "max_disk_gib": 40}

    def refusal(**more):
        site.api("root", "PATCH", "/desktop-limits/1", **limits)
        return create(site, "mine", **more)[1].get("detail", "")

    assert "4 GiB of memory a person. You have 0.25" in refusal()
    limits["max_memory_gib"] = None
    assert "40 GiB of disk" in refusal(data_gib=11)
    assert refusal() == ""
    page = site.pages("u1").post(f"/desktops/{site.row_id('mine')}/data-disk", data_gib="11")
    assert "40 GiB of disk" in page.text
    assert site.api("u1", "POST", "/desktops/mine/data-disk", gib=10)[0] == 202
    assert "2 desktops" in create(site, "third", template="Tiny guest")[1]["detail"]
    assert create(site, "theirs", user="u2")[0] == 201


def test_an_admin_declares_a_pool_and_adopts_an_image_from_the_pages(site):
    pages = site.pages("root")
    assert "Choose a node" in pages.post("/admin/storage/new", name="nfs").text
    pages.post("/admin/storage/new", name="nfs", nodes="node-1", shared="y")
    site.work()
    (site.host_config().state_dir / "simulated/pools/nfs.pool/cad.img.volume").write_bytes(
        BOOT_SECTOR
    )
    pages.post("/admin/storage/1/refresh")
    site.work()

    choice = '["node-1", "nfs", "cad.img"]'
    assert choice in html.unescape(pages.get(f"{CAD}/adopt").text)
    pages.post(f"{CAD}/adopt", volume=choice)
    site.work()
    assert "nfs (shared)" in pages.get(CAD).text
    assert "have their disks in this pool" in pages.post("/admin/storage/1/delete").text

    pages.post(f"{CAD}/delete")
    site.work()
    assert "cad.img.volume" in [path.name for path in stored(site)]
    assert "No pools are declared" in pages.post("/admin/storage/1/delete").text


def test_a_site_file_adds_a_version_only_for_another_volume(site):
    entry = {
        "name": "CAD",
        "node": "node-1",
        "pool": "default",
        "volume": "one",
        "firmware": "uefi",
    }
    document = {"templates": [entry], "categories": [{"name": "art", "max_desktops": 1}]}
    assert site.apply(document).changed == ["category art", "template CAD"]
    assert site.apply(document).changed == []
    site.apply({"templates": [entry | {"volume": "two"}]})

    assert [version["source"] for version in versions(site)] == ["two", "one"]
