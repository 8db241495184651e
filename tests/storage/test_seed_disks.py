"""When a desktop's seed disk is written again, on the local libvirt."""

import io
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pycdlib import PyCdlib

from bookables.db import writing
from bookables.services.desktops import desktops
from bookables.services.storage.guest_secrets import secrets_of
from hypervisor import cloud_init
from tests.support.guests import bootable_image, until
from tests.support.sites import campus

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("storage")]


@pytest.fixture
def seed(real, first, new_pool):
    """The path of the seed disk of d1, which is a stopped Linux desktop."""
    pool, folder = new_pool(first)
    bootable_image(folder / "image")
    image = {"node": "node-1", "pool": pool, "volume": "image"}
    document = campus(uri="local", people=1, templates=[{"name": "L", "memory_mib": 128} | image])
    document["desktops"][0]["template"] = "L"
    real.apply(document)
    until(real, lambda: real.desktop(1)["state"] == "stopped")
    return seed_of(real, first)


def seed_of(site, raw):
    xml = ElementTree.fromstring(raw.lookupByUUIDString(site.desktop(1)["uuid"]).XMLDesc())
    return Path(xml.find("devices/disk[readonly]/source").get("file"))


def read(seed, name):
    disk, text = PyCdlib(), io.BytesIO()
    disk.open_fp(io.BytesIO(seed.read_bytes()))
    disk.get_file_from_iso_fp(text, rr_path=f"/{name}")
    return text.getvalue().decode()


def start(site):
    """Starts d1, and returns its secrets."""
    assert site.api("u1", "POST", "/desktops/d1/start", minutes=60)[0] == 202
    until(site, lambda: site.desktop(1)["state"] == "running")
    with site.app.app_context():
        return secrets_of(desktops.find_named("d1"))


def test_a_desktop_from_before_the_upgrade_gets_the_sites_secrets_at_its_next_start(real, seed):
    seed.write_bytes(bytes(cloud_init.SEED_BYTES))
    with real.app.app_context(), writing():
        desktops.find_named("d1").seed_outdated = True

    secrets = start(real)

    assert secrets.app_token in read(seed, "tokens")
    assert read(seed, "site-key").strip() == secrets.ssh_public_key


def test_a_desktop_gets_new_secrets_at_its_next_start_once_the_secret_key_is_lost(
    real, first, seed, monkeypatch
):
    before = read(seed, "tokens"), read(seed, "meta-data")
    monkeypatch.setenv("BOOKABLES_SECRET_KEY", "another key " * 4)

    secrets = start(real)

    assert secrets.app_token in read(seed, "tokens") != before[0]
    assert read(seed, "meta-data") == before[1]
    # The guest keeps its password, so the site must not show a new one until the disk is new.
    assert real.api("u1", "GET", "/desktops/d1/connection")[1]["password"] is None
    assert real.api("u1", "POST", "/desktops/d1/reset")[0] < 300
    shown = until(real, lambda: real.api("u1", "GET", "/desktops/d1/connection")[1]["password"])
    until(real, lambda: real.desktop(1)["state"] == "running")
    assert read(seed_of(real, first), "password").strip() == shown
