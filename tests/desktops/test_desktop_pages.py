"""The pages that create a desktop or adopt a domain."""

import pytest

from tests.support.sites import campus


@pytest.fixture(autouse=True)
def people(site):
    site.apply(campus())


def test_a_new_desktop_offers_start_now(site):
    response = site.pages("u1").post("/desktops/new", name="mine", template="1", profile="A40-48Q")

    assert "Start now</button>" in response.text
    site.work()
    assert site.api("u1", "GET", "/desktops/mine")[1]["state"] == "stopped"


def test_an_adopted_domain_is_booked_and_outlives_its_desktop(site):
    uuid = site.controls().add_foreign_domain("legacy")
    site.jump("08:01")
    fields = {"domain": uuid, "name": "d4", "owner": "u1", "profile": "A40-48Q"}
    assert site.pages("u1").post("/desktops/adopt", **fields).status_code == 403

    site.pages("root").post("/desktops/adopt", **fields)
    assert site.api("u1", "POST", "/desktops/d4/start", minutes=30)[0] == 202
    site.work()
    assert site.domain(4).state == "running"

    site.api("u1", "DELETE", "/desktops/d4")
    site.work()
    with site.host() as host:
        assert (host.domain(uuid).state, host.domain(uuid).device_ids) == ("stopped", ())
