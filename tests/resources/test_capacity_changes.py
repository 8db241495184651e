"""An admin's changes to nodes, cards and resources, and their effect on bookings."""

import pytest

from tests.support.admin_api import admin, outcomes, plan, task
from tests.support.sites import campus

pytestmark = pytest.mark.both_databases(long=True)


@pytest.fixture
def three_bookings(site):
    """On card 1: one running, one that fits on card 2, and one that does not."""
    site.apply(campus())
    made = [site.book(1, "09:00", "10:00"), site.book(2, "12:00", "13:00")]
    made.append(site.book(3, "14:00", "15:00"))
    site.apply(campus(cards=2))
    plan(site, None, "14:00", "15:00", cards=[2])
    site.jump("09:00")
    return made


def test_disabling_a_profile_previews_then_moves_what_fits_and_tells_the_rest(site, three_bookings):
    running, fits, lost = three_bookings
    wanted = {running: "finishes", fits: "moved", lost: "displaced"}

    assert outcomes(admin(site, "PATCH", "/cards/1?dry_run=true", profiles=[])) == wanted
    assert (site.state(lost), site.notices("u3", "displaced")) == ("confirmed", [])
    assert outcomes(admin(site, "PATCH", "/cards/1", profiles=[])) == wanted

    site.work()
    assert (site.state(lost), len(site.notices("u3", "displaced"))) == ("displaced", 1)
    assert (site.state(running), task(site, "delete_profile")["state"]) == ("active", "pending")
    site.jump("09:58")
    site.jump("12:00")
    assert task(site, "delete_profile")["state"] == "done"
    assert site.desktop(2)["gpus"][0]["card_id"] == 2


def test_removing_a_card_ends_its_session(site, three_bookings):
    running, fits, lost = three_bookings

    answer = admin(site, "PATCH", "/cards/1", removed=True)
    site.run_until("09:00:15")

    assert outcomes(answer) == {running: "ended", fits: "moved", lost: "displaced"}
    assert (site.state(running), site.devices()) == ("finished", [])
    assert task(site, "remove_card")["state"] == "done"
    assert admin(site, "GET", "/resources")["items"][0]["seats"] == 1


def test_an_enabled_profile_becomes_a_resource(site):
    site.apply(campus(cards=2))
    for card in (1, 2):
        admin(site, "PATCH", f"/cards/{card}", profiles=["A40-48Q", "A40-8Q"])
    site.work()

    found = admin(site, "GET", "/resources")["items"][0]
    keys = ("profile", "model", "vram_mib", "cards", "seats")
    assert [found[key] for key in keys] == ["A40-8Q", "NVIDIA A40", 8192, 2, 12]
    assert task(site, "enable_profile")["note"] == "6 seats."


def test_the_cap_on_seats_binds_and_lowering_it_drops_the_newest(site):
    site.apply(campus(profile="A40-4Q"))
    site.book(1, "10:00", "11:00")
    newest = site.book(2, "10:00", "11:00")
    admin(site, "PATCH", "/resources/1", seat_cap=2)

    assert "At most 2" in site.refusal(3, "10:30", "11:30")["detail"]
    assert outcomes(admin(site, "PATCH", "/resources/1", seat_cap=1)) == {newest: "displaced"}


@pytest.mark.parametrize("uri", ["qemu+ext:///system?command=/bin/true", "qemu+ssh://-oX/system"])
def test_a_uri_that_could_name_a_program_is_refused(site, uri):
    site.apply(campus())
    assert list(site.api("root", "POST", "/nodes", name="x", uri=uri)[1]["fields"]) == ["uri"]
