"""SSH keys, and the disk from which cloud-init sets up a guest's account."""

import io
import json

import pytest
from pycdlib import PyCdlib

from bookables.core.guests import account_name, host_name, parse_ssh_keys
from bookables.services.desktops import desktops
from bookables.services.storage import host_specs
from hypervisor import cloud_init
from tests.support.sites import campus

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"


def test_a_linux_guest_is_seeded_with_its_name_user_and_keys(site):
    document = campus(templates=[{"name": "L", "node": "node-1", "pool": "p", "volume": "v"}])
    document["desktops"][0] |= {"name": "Núria's PC: #1", "template": "L"}
    site.apply(document)
    key = f'{KEY} "a": [b] #c'
    assert site.api("u1", "PUT", "/me/ssh-keys", keys=[key])[0] == 200
    with site.app.app_context():
        spec = host_specs.spec_of(desktops.find_named("Núria's PC: #1"))

    disk = PyCdlib()
    disk.open_fp(io.BytesIO(cloud_init.seed(spec.uuid, spec.login, data_disk=False)))
    disk.get_file_from_iso_fp(text := io.BytesIO(), rr_path="/user-data")

    config = json.loads(text.getvalue().removeprefix(b"#cloud-config"))
    (user,) = config["users"]
    assert disk.pvd.volume_identifier.strip() == b"cidata"
    assert (config["hostname"], user["name"]) == ("nuria-s-pc-1", "u1")
    assert user["ssh_authorized_keys"] == [key]
    path = "/desktops/Núria's PC: %231/connection"
    disk.get_file_from_iso_fp(password := io.BytesIO(), rr_path="/password")
    assert site.api("u1", "GET", path)[1]["password"] == password.getvalue().decode().strip()
    assert site.api("root", "GET", path)[1]["password"] is None


def test_names_become_fit_for_a_guest():
    assert [host_name(name) for name in ("桌面", "-a-", "x" * 64)] == ["desktop", "a", "x" * 63]
    names = ("root", "a.b@example.org", "007")
    assert [account_name(name) for name in names] == ["u-root", "a-b", "u-007"]


def test_keys_are_read_as_editors_save_them():
    assert parse_ssh_keys(f"\ufeff# mine\r\n\r\n  {KEY}\tme \r\n{KEY}") == [f"{KEY} me"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("-----BEGIN OPENSSH PRIVATE KEY-----", "private key"),
        (f"{KEY}\n{KEY[:-8]}", "Line 2"),
        (KEY.replace("ssh-ed25519", "ssh-rsa"), "Line 1"),
        (f'command="true" {KEY}', "Line 1"),
    ],
)
def test_what_is_not_a_public_key_is_named(text, reason):
    with pytest.raises(ValueError, match=reason):
        parse_ssh_keys(text)
