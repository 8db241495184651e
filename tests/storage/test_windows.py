"""What a Windows desktop is given. No Windows is booted: these tests read its seed and its XML."""

import io
import json
import subprocess
from xml.etree import ElementTree

import pytest
from pycdlib import PyCdlib

from bookables.core.guests import windows_account_name, windows_host_name
from hypervisor.model import BaseImage, DesktopSpec
from hypervisor.virt import desktop_xml
from hypervisor.virt.xmltree import parse, serialize
from tests.support.admin_api import admin
from tests.support.disks import ok
from tests.support.guests import bootable_image, until
from tests.support.sites import campus

KVM = "<capabilities><guest><arch name='x86_64'><domain type='kvm'/></arch></guest></capabilities>"


def test_names_fit_windows_and_stay_apart():
    names = [windows_host_name(f"Computer-aided design {n}", n) for n in (7, 1234)]
    assert names == ["computer-aide-7", "computer-a-1234"]
    assert windows_account_name("Administrator") == "u-administrator"
    assert windows_account_name("maria.del.carmen.fernandez@campus.test") == "maria-del-carmen-fer"


def test_only_the_owner_is_given_the_password_and_saving_needs_a_confirmation(site):
    template = {"name": "Win", "node": "node-1", "pool": "p", "volume": "v", "system": "windows"}
    document = campus(people=2, templates=[template])
    for desktop in document["desktops"]:
        desktop["template"] = "Win"
    site.apply(document)
    site.run_until("08:00:10")
    first, second = (ok(site.api(f"u{n}", "GET", f"/desktops/d{n}/connection")) for n in (1, 2))

    assert first["password"] != second["password"]
    assert first["password"] in site.pages("u1").get("/desktops/1/rdp").text
    root = site.pages("root")
    assert first["password"] not in root.get("/desktops/1/rdp").text

    assert "cannot clean this system" in root.get("/desktops/1/template").text
    assert root.post("/desktops/1/template", template=0, name="Gold").status_code == 422
    saved = root.post("/desktops/1/template", template=0, name="Gold", as_it_is="y")
    assert "Copied as they were" in saved.text
    assert site.api("root", "POST", "/desktops/d2/template", name="Tin", clean=True)[0] == 422


@pytest.mark.slow
def test_the_seed_is_a_cd_with_the_owners_account(real, first, new_pool):
    site, (pool, folder) = real, new_pool(first)
    image = {"node": "node-1", "pool": pool, "volume": bootable_image(folder / "w.qcow2").name}
    document = campus(
        uri="local", people=1, templates=[{"name": "Win", "system": "windows", **image}]
    )
    document["desktops"][0]["template"] = "Win"
    site.apply(document)
    uuid = until(site, lambda: (d := site.desktop(1))["state"] == "stopped" and d)["uuid"]

    def seed():
        domain = ElementTree.fromstring(first.lookupByUUIDString(uuid).XMLDesc())
        (disc := PyCdlib()).open(domain.find("devices/disk[@device='cdrom']/source").get("file"))
        texts = []
        for name in ("/meta-data", "/user-data"):
            disc.get_file_from_iso_fp(data := io.BytesIO(), joliet_path=name)
            texts.append(json.loads(data.getvalue().removeprefix(b"#cloud-config")))
        disc.close()
        return texts

    about, config = seed()
    (user,), login = config["users"], ok(site.api("u1", "GET", "/desktops/d1/connection"))
    assert (user["name"], user["passwd"]) == (login["user"], login["password"])
    assert about["local-hostname"] == "d1-1" and "Administrators" in user["groups"]

    admin(site, "PATCH", "/desktops/d1", name="renamed", vcpus=3)
    site.work()
    assert seed()[0] == about | {"local-hostname": "renamed-1"}


@pytest.mark.slow
def test_libvirts_schema_accepts_the_settings_for_kvm(tmp_path):
    image = BaseImage("pool", "windows.qcow2")
    spec = DesktopSpec(
        "0b5f6a3e-7c1d-4e2a-9f40-5d8c2b7a1e63", "w", "W", 4096, 4, image, windows=True
    )
    files = desktop_xml.DiskPaths("/disk", "/base", "qcow2", "/nvram", seed="/seed")
    domain = desktop_xml.build(spec, "site", parse(KVM), files, None)
    once = serialize(domain)
    desktop_xml.set_windows_settings(domain)

    assert len(serialize(domain)) == len(once)
    assert {"relaxed", "vapic", "spinlocks", "synic", "stimer"} <= {
        e.tag for e in domain.find("features/hyperv")
    }
    assert domain.find("cpu/topology").get("cores") == "4"
    (path := tmp_path / "domain.xml").write_text(once)
    subprocess.run(["virt-xml-validate", path, "domain"], check=True)
