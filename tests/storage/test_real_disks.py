"""Installing, resizing, undoing, moving and adopting, on real libvirt daemons and real guests."""

import json
import os
from pathlib import Path

import pytest

from bookables.services.desktops import disk_downloads
from bookables.services.people import users
from tests.storage.real_desktops import done, reach, start, stop, two_daemons
from tests.support import installer_iso
from tests.support.admin_api import admin
from tests.support.disks import finished, ok, points
from tests.support.guests import bootable_image, qemu_img, shell, until
from tests.support.sites import campus

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("real disks")]


def files(folder, uuid):
    return sorted(path.name.split(".", 1)[1] for path in Path(folder).glob(f"*{uuid}*"))


@pytest.mark.long
def test_a_file_survives_a_resize_a_reset_a_move_and_a_deletion(
    real, daemon, first, second, new_pool, tmp_path
):
    site, (pool, old) = real, new_pool(first)
    _, new = new_pool(second, name=pool)
    document = two_daemons(daemon, pool)
    document["desktops"][0]["data_gib"] = 1
    site.apply(document)
    uuid = start(site)
    shell(first, uuid, "echo thesis >/home/file; echo results >/data/file")

    # One disk grows under the running guest, and the other while it is off.
    ok(site.api("u1", "PATCH", "/desktops/d1", data_gib=3, memory_mib=384, vcpus=2))
    until(site, lambda: shell(first, uuid, "cat /sys/block/vdb/size") == str(3 << 21))
    stop(site)
    ok(site.api("u1", "PATCH", "/desktops/d1", disk_gib=2))
    start(site)
    facts = shell(first, uuid, "cat /home/file /data/file /sys/block/vda/size; nproc").split()
    assert facts == ["thesis", "results", str(2 << 21), "2"]
    assert first.lookupByUUIDString(uuid).maxMemory() == 384 << 10

    ok(site.api("u1", "POST", "/desktops/d1/reset"))
    reach(site, "stopped")
    start(site)
    assert shell(first, uuid, "cat /home/file /data/file") == "results"
    stop(site)

    # The restore point moves too, and is restored on the other daemon.
    booking = site.book(1, "20:00", "21:00")
    (effect,) = admin(site, "POST", "/desktops/d1/move", node="node-2")["effects"]
    assert (effect["booking_id"], effect["outcome"]) == (booking, "moved")
    done(site)
    until(site, lambda: not files(old, uuid))
    assert uuid not in [domain.UUIDString() for domain in first.listAllDomains()]
    assert admin(site, "GET", f"/bookings/{booking}")["card_ids"] == [2]
    ok(site.api("u1", "POST", f"/desktops/d1/restore-points/{points(site)[0]['id']}/restore"))
    done(site)

    ok(site.api("u1", "DELETE", "/desktops/d1"))
    until(site, lambda: not second.listAllDomains())
    ok(site.api("u1", "POST", "/deleted-desktops/1/bring-back"))
    start(site)
    assert shell(second, uuid, "cat /home/file /data/file").split() == ["thesis", "results"]
    stop(site)

    ok(site.api("u1", "POST", "/desktops/d1/downloads/system"))
    done(site)
    with site.app.app_context():
        download = disk_downloads.get_download(users.get_user("u1"), 1, "system")
    with download.opened() as read:
        (copy := tmp_path / download.name).write_bytes(read(0, download.size))
    assert b"backing" not in qemu_img("info", copy) and b"thesis\n" in copy.read_bytes()

    ok(site.api("u1", "DELETE", "/desktops/d1"))
    site.work()
    admin(site, "DELETE", "/deleted-desktops/1")
    until(site, lambda: not files(new, uuid))


@pytest.mark.long
def test_a_move_waits_for_a_dead_host_and_leaves_a_full_pool_clean(
    real, daemon, first, second, new_pool
):
    site, (pool, old) = real, new_pool(first)
    new_pool(second, name=pool, folder=daemon.small)
    small = Path(f"/proc/{daemon.process.pid}/root{daemon.small}")
    image = bootable_image(old / "cad.qcow2")
    template = {"name": "CAD", "node": "node-1", "pool": pool, "volume": image.name}
    document = two_daemons(daemon, pool, templates=[template | {"firmware": "uefi", "disk_gib": 1}])
    document["desktops"][0] |= {"template": "CAD", "memory_mib": 256}
    site.apply(document)
    uuid = start(site)
    stop(site)
    (disk,) = old.glob(f"*{uuid}.qcow2")
    qemu_img("dd", "-O", "raw", f"if={disk}", f"of={old / 'before.raw'}", "bs=1M", "count=1")
    admin(site, "POST", "/templates/2/versions/1/copies", nodes=["node-2"])
    until(site, lambda: list(small.glob("*.img")))
    site.work()

    (small / "filler").write_bytes(os.urandom(20 * 2**20))
    admin(site, "POST", "/desktops/d1/move", node="node-2")
    error = finished(site)["error"]
    assert f"{pool} is full" in error and f"keeps its disks in {pool} on node-1" in error
    until(site, lambda: not files(small, uuid))
    (small / "filler").unlink()

    admin(site, "POST", "/desktops/d1/move", node="node-2")
    with daemon.cut_off():
        until(site, lambda: "Waiting for node-2" in (site.desktop(1)["progress"] or ""))
    done(site)

    assert files(small, uuid) == ["nvram", "qcow2", "seed.iso", "tpm"]
    start(site)
    (moved,) = small.glob(f"*{uuid}*.qcow2")
    backing = json.loads(qemu_img("info", "-U", "--output=json", moved))["backing-filename"]
    assert Path(backing).parent == daemon.small
    until(site, lambda: not files(old, uuid))


def test_disks_are_adopted_flat_and_one_that_leads_out_of_its_pool_is_refused(
    real, first, new_pool, open_folder
):
    site, (pool, folder) = real, new_pool(first)
    bootable_image(folder / "base.qcow2", b"from the base")
    secret = bootable_image(open_folder / "secret.qcow2", b"not for the guest")
    chain = {"middle": "base.qcow2", "ada": folder / "middle.qcow2", "eve": secret}
    for name, backing in chain.items():
        qemu_img("create", "-f", "qcow2", "-b", backing, "-F", "qcow2", folder / f"{name}.qcow2")
    originals = {path: path.read_bytes() for path in folder.iterdir()}
    site.apply(
        campus(uri="local", people=2, desktops=[], pools=[{"name": pool, "nodes": ["node-1"]}])
    )
    admin(site, "POST", "/templates", name="Legacy", system="other", memory_mib=128)
    site.work()

    headers = {"Authorization": f"Bearer {site.token('root')}"}
    path = f"/api/v1/disks/adopt?pool={pool}&template=Legacy&profile=A40-48Q"
    rows = b"owner,disk\nu1,ada.qcow2\nu2,eve.qcow2\n"
    assert site.app.test_client().post(path, data=rows, headers=headers).status_code == 202
    done(site, "ada")

    ok(site.api("u1", "POST", "/desktops/ada/start", minutes=30))
    (disk,) = folder.glob(f"*{reach(site, 'running', 'ada')}*.qcow2")
    assert b"backing" not in qemu_img("info", "-U", disk) and b"from the base" in disk.read_bytes()
    assert "not a disk in the same pool" in site.notices("root", "storage")[0]
    assert site.api("root", "GET", "/desktops/eve")[0] == 404
    assert {path: path.read_bytes() for path in originals} == originals


@pytest.mark.long
@pytest.mark.parametrize(
    "hardware",
    [{"disk_bus": "sata", "network_model": "e1000"}, {"firmware": "uefi", "secure_boot": False}],
    ids=["bios", "uefi"],
)
def test_a_system_is_installed_from_an_iso_and_a_clone_boots(
    real, first, new_pool, tmp_path, hardware
):
    site, (pool, folder) = real, new_pool(first)
    installer = installer_iso.build_installer(tmp_path).read_bytes()
    installer_iso.build_drivers_disc(folder, "the drivers")
    site.apply(
        campus(uri="local", people=1, desktops=[], pools=[{"name": pool, "nodes": ["node-1"]}])
    )
    uploaded = admin(site, "POST", "/isos", name="os.iso", size=len(installer))["id"]
    headers = {"Authorization": f"Bearer {site.token('root')}"}
    site.app.test_client().put(f"/api/v1/isos/{uploaded}/image", data=installer, headers=headers)
    drivers = admin(site, "POST", "/isos", pool=pool, volume="drivers.iso")["id"]
    until(site, lambda: {iso["state"] for iso in admin(site, "GET", "/isos")["items"]} == {"ready"})
    size = {"memory_mib": installer_iso.MEMORY_MIB, "vcpus": 1, "network": "bookables-private"}
    admin(
        site,
        "POST",
        "/templates",
        name="OS",
        system="other",
        share={"everyone": True},
        **size,
        **hardware,
    )

    discs = {"first_disc": uploaded, "second_disc": drivers}
    admin(site, "POST", "/templates/2/install", name="d1", profile="A40-48Q", disk_gib=1, **discs)
    uuid = start(site)
    until(site, lambda: not first.lookupByUUIDString(uuid).isActive(), step=0)
    reach(site, "stopped")

    # The installer is still in its drive, and the disk now comes first.
    start(site)
    assert shell(first, uuid, "cat /etc/role") == "installed"
    assert site.api("root", "DELETE", f"/isos/{uploaded}")[0] == 409
    admin(site, "PUT", "/desktops/d1/discs", first_disc=drivers)
    read_disc = "mkdir -p /mnt; mount /dev/sr0 /mnt && cat /mnt/*; umount /mnt"
    until(site, lambda: shell(first, uuid, read_disc) == "the drivers")
    stop(site)

    version = admin(site, "POST", "/templates/2/versions", desktop="d1")
    assert not version["cleaned"]
    until(site, lambda: admin(site, "GET", "/templates/2")["state"] == "ready")
    ok(site.api("u1", "POST", "/desktops", name="d2", profile="A40-48Q", template="OS"))
    ok(site.api("u1", "POST", "/desktops/d2/start", minutes=30))
    clone = reach(site, "running", "d2")
    driver = "readlink /sys/class/net/eth0/device/driver"
    script = f"cat {installer_iso.COPIED_FILE}; echo; ls /sys/block; {driver}"
    text, *devices = shell(first, clone, script).splitlines()
    is_emulated = "disk_bus" in hardware
    assert text == "the drivers" and ("sda" if is_emulated else "vda") in devices
    assert devices[-1].endswith("e1000e" if is_emulated else "virtio_net")
    assert [b["desktop"] for b in admin(site, "GET", "/bookings")["items"]] == ["d2"]

    admin(site, "PUT", "/desktops/d1/discs", first_disc=uploaded, boot_from_disc=True)
    assert shell(first, start(site), "cat /etc/role") == "installer"
