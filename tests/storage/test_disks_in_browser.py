"""Chromium installs a system, and changes, restores, downloads, moves and brings back a desktop."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import installer_iso
from tests.support.admin_api import admin
from tests.support.browser import fill, go, press, see, serious_findings, signed_in
from tests.support.disks import disk_file, ok, pools_folder
from tests.support.live import http
from tests.support.sites import campus, eventually, rule
from tests.support.teaching import book_class, school

pytestmark = [pytest.mark.slow, pytest.mark.long]


def check(page, name):
    """Checks the page's accessibility, and that it fits a phone. SCREENSHOTS names a folder."""
    assert serious_findings(page) == []
    for width in (390, 1360):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{width}.png"), full_page=True)


def confirm(page, name):
    press(page, name)
    page.locator("#confirm-yes").click()


def test_an_owner_changes_restores_downloads_and_brings_back(live, chromium):
    document = campus(profile="A40-4Q", also=["A40-24Q"], people=1)
    document["rules"] = [rule(forbid_time=0, max_time=600, no_gpu_minutes=8)]
    live.apply(document)
    live.serve(workers=1)
    live.book(1, "15:00", "16:00")
    eventually(lambda: live.desktop(1)["state"] == "stopped")
    disk_file(live).write_bytes(thesis := os.urandom(9 * 2**20))
    with signed_in(chromium, live, "u1") as page:
        go(page, "d1", "Change GPU or size")
        page.get_by_text("A40-24Q").click()
        fill(page, Memory="1024", Data_disk="5")
        check(page, "size")
        press(page, "Save")
        see(page, "1 booking keeps A40-4Q")
        press(page, "Save")
        see(page, "1 GiB")
        see(page, "15:00–16:00 · A40-4Q")
        check(page, "desktop")

        go(page, "Restore points and download")
        fill(page, Name="Chapter <1>")
        press(page, "Save a restore point")
        expect(page.locator("#point-1")).to_contain_text("Chapter <1>")
        disk_file(live).write_bytes(b"ruined")
        confirm(page, "Restore")
        see(page, "Restored “Chapter <1>”")
        eventually(lambda: live.desktop(1)["state"] == "stopped")

        press(page, "Prepare a download")
        with page.expect_download() as download:
            go(page, "Download")
        assert download.value.suggested_filename == "d1-system.qcow2"
        assert download.value.path().read_bytes() == thesis
        check(page, "disks")

        url = ok(live.api("u1", "GET", "/desktops/d1/disk-operations"))["items"][0]["url"]
        resuming = {"Authorization": f"Bearer {live.token('u1')}", "Range": "bytes=5000000-"}
        rest = http().get(url, headers=resuming)
        assert (rest.status_code, rest.content) == (206, thesis[5_000_000:])
        live.apply({"users": [{"username": "u2"}]})
        assert (
            http().get(url, headers={"Authorization": f"Bearer {live.token('u2')}"}).status_code
            == 404
        )
        assert http().get(url).status_code == 403

        go(page, "Back to the desktop")
        confirm(page, "Delete desktop")
        go(page, "Deleted desktops")
        check(page, "deleted")
        press(page, "Bring back")
        see(page, "Brought back d1")
        press(page, "Start without a GPU")
        expect(page.locator("[data-end-warning]")).to_contain_text("Shuts down at")
        go(page, "My desktops")
        see(page, "running without it")
        check(page, "without-gpu")
    assert disk_file(live).read_bytes() == thesis


def test_an_admin_moves_a_drained_nodes_desktops_and_adopts_disks(live, chromium, tmp_path):
    document = school(cards=1, also=["A40-4Q"], people=2)
    document["nodes"].append(document["nodes"][0] | {"name": "node-2"})
    document["pools"] = [{"name": "fast", "nodes": ["node-1", "node-2"], "shared": True}]
    live.apply({key: value for key, value in document.items() if key != "pools"})
    live.apply({"pools": document["pools"]})
    (folder := pools_folder(live) / "fast.pool").mkdir(parents=True, exist_ok=True)
    (folder / "ada.raw.volume").write_bytes(bytes(512))
    live.serve(workers=1)
    admin(live, "POST", "/templates", name="Legacy")
    book_class(live)
    eventually(lambda: live.desktop(1)["state"] == "stopped")
    node = live.desktop(1)["node"]
    admin(live, "POST", "/fleets/1/drain", node=node)
    with signed_in(chromium, live, "root") as page:
        page.goto("/admin/capacity?tab=fleets/1")
        page.get_by_role("link", name="Move it").click()
        check(page, "move")
        press(page, "Move")
        see(page, "Copied, and about to be checked")
        check(page, "moving")
        live.advance(60)
        see(page, f"No desktop depends on {node}")

        go(page, "Storage", "Adopt disks")
        (owners := tmp_path / "owners.csv").write_text("owner,disk\nu1,ada.raw\nnobody,x\n")
        page.get_by_label("List of owners").set_input_files(owners)
        press(page, "Preview")
        see(page, "1 row will be left out")
        check(page, "adopt-preview")
        press(page, "Adopt 1 disk")
        see(page, "Done")
        check(page, "adopt")

    with signed_in(chromium, live, "t1") as page:
        go(page, "Classes", "CAD", "GPU and size")
        page.get_by_text("A40-4Q").click()
        fill(page, Data_disk="10")
        check(page, "class")
        press(page, "Save")
        see(page, "3 dates to come get A40-4Q")
        press(page, "Save")
        see(page, "Saved.")


def test_an_admin_uploads_an_iso_installs_from_it_and_saves_the_template(live, chromium, tmp_path):
    installer = installer_iso.build_installer(tmp_path)
    (wrong := tmp_path / "os.iso.zip").write_bytes(b"PK\3\4" + bytes(2**16))
    live.apply(campus(uri="local", people=0))
    live.serve(workers=1)
    with signed_in(chromium, live, "root") as page:
        go(page, "Templates", "ISOs")
        page.get_by_label("ISO file").set_input_files(wrong)
        press(page, "Upload")
        see(page, "This is a zip archive. Unpack it first.")
        page.get_by_label("ISO file").set_input_files(installer)
        press(page, "Upload")
        expect(page.locator("#iso-2")).to_have_attribute("data-state", "ready")
        check(page, "isos")

        go(page, "Templates", "New template")
        fill(page, Name="OS", Memory=str(installer_iso.MEMORY_MIB), Network="", vCPUs="1")
        page.get_by_label("System", exact=True).select_option("other")
        page.get_by_label("Disk controller").select_option("sata")
        check(page, "template")
        press(page, "Save template")
        go(page, "Install from an ISO")
        fill(page, Disk="1")
        check(page, "install")
        press(page, "Create and start")
        expect(page.locator("#console")).to_have_attribute("data-link", "connected")
        page.get_by_text("The desktop is off").wait_for(timeout=300_000)

        page.get_by_label("More for OS builder").click()
        go(page, "Change discs")
        page.get_by_label("First drive").select_option(label="Empty")
        check(page, "discs")
        press(page, "Save")
        go(page, "Cancel", "Save as template")
        see(page, "Bookables cannot clean this system")
        check(page, "save")
        page.get_by_label("Save it as it is").check()
        press(page, "Save as template")
        expect(page.locator("[data-version]")).to_have_attribute("data-state", "ready")
        expect(page.get_by_role("heading", level=1)).to_have_text("OS")
