"""The earliest slot, SSH keys, cloud-init's disk, and a hook that never ends."""

import io
import json
import re

import pytest
from pycdlib import PyCdlib

from bookables.core.guests import account_name, host_name, read_keys
from bookables.services.desktops import desktops
from bookables.services.storage import host_specs
from hypervisor import cloud_init
from hypervisor.simulated.host import SimulatedHost
from tests.support.sites import at, campus, rule

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"


def earliest(site, query):
    items = site.api("u1", "GET", f"/earliest?{query}")[1]["items"]
    return [(slot["profile"], slot["start"] or slot["why_not"]) for slot in items]


def test_the_earliest_slot_is_the_first_gap_that_is_long_enough_on_any_profile(site):
    document = campus(rules=[rule(forbid_time=60, max_time=600, start_now=False)])
    small = {"model": "NVIDIA A40", "profiles": ["A40-4Q"]}
    document["nodes"].append({"name": "node-2", "uri": "simulated", "simulated_cards": [small]})
    site.apply(document)
    site.book(2, "09:30", "11:00")
    site.book(3, "13:00", "18:00")

    def moment(text):
        return at(text).isoformat()

    assert earliest(site, "minutes=120") == [
        ("A40-4Q", moment("09:00")),
        ("A40-48Q", moment("11:00")),
    ]
    assert earliest(site, "minutes=121&min_vram_gib=5") == [("A40-48Q", moment("18:00"))]
    assert earliest(site, "minutes=5&min_vram_gib=80") == []
    assert "max time" in earliest(site, "minutes=601")[0][1]

    pages = site.pages("u1")
    page = pages.get("/earliest?length=3&unit=hours&min_vram_gib=48").text
    start = re.search(r'name="start" value="(\d+)"', page)[1]
    assert "18:00" in pages.post("/desktops/1/earliest", start=start, minutes="180").text
    assert earliest(site, "minutes=180&min_vram_gib=48") == [("A40-48Q", moment("21:00"))]
    assert pages.get("/earliest?length=0&unit=days").status_code == 422


def test_a_free_seat_is_offered_now_where_the_rule_allows_that(site):
    site.apply(campus())

    (slot,) = site.api("u1", "GET", "/earliest?minutes=60")[1]["items"]

    assert (slot["start_now"], slot["desktop"]) == (True, "d1")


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
    assert site.api("u1", "GET", path)[1]["password"] == user["plain_text_passwd"]
    assert site.api("root", "GET", path)[1]["password"] is None


def test_names_become_fit_for_a_guest():
    assert [host_name(name) for name in ("桌面", "-a-", "x" * 64)] == ["desktop", "a", "x" * 63]
    names = ("root", "a.b@example.org", "007")
    assert [account_name(name) for name in names] == ["u-root", "a-b", "u-007"]


def test_keys_are_read_as_editors_save_them():
    assert read_keys(f"\ufeff# mine\r\n\r\n  {KEY}\tme \r\n{KEY}") == [f"{KEY} me"]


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
        read_keys(text)


def test_a_hook_that_never_ends_costs_half_the_grace_and_no_more(site, monkeypatch):
    started = []
    monkeypatch.setattr(SimulatedHost, "start_hook", lambda _, __, left: started.append(left) or 7)
    monkeypatch.setattr(SimulatedHost, "hook_is_running", lambda *_: True)
    site.apply(campus())
    booking = site.book(1, "09:00", "10:00")
    for moment in ("09:00", "09:58", "09:58:40"):
        site.jump(moment)
    assert site.desktop(1)["state"] == "stopping"

    site.jump("09:59")

    assert site.state(booking) == "finished"
    assert len(started) == 1 and 45 <= started[0] <= 60
