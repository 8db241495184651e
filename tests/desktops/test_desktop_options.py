"""A desktop's name and options, adoption through the API, and a pending Force off."""

import pytest
from sqlalchemy import select

from bookables.models.tasks import Task, TaskKind, TaskState
from tests.support.admin_api import admin
from tests.support.forms import error_beside
from tests.support.sites import campus


@pytest.fixture(autouse=True)
def small_site(site):
    site.apply(campus(people=2))
    site.work()


def test_an_owner_renames_a_desktop_and_changes_its_options(site):
    wanted = {"name": "thesis", "auto_start": False, "guest_vnc_port": 5901}
    status, changed = site.api("u1", "PATCH", "/desktops/d1", **wanted)

    assert (status, changed | wanted) == (200, changed)
    assert site.api("u1", "GET", "/desktops/thesis")[1].items() <= changed.items()
    assert admin(site, "PATCH", "/desktops/thesis", cpu_fallback=True)["cpu_fallback"]


@pytest.mark.parametrize(
    ("wrong", "status"),
    [({"cpu_fallback": True}, 403), ({"name": "d2"}, 422), ({"guest_vnc_port": 22}, 422)],
)
def test_a_refused_change_changes_nothing(site, wrong, status):
    before = site.desktop(1)

    assert site.api("u1", "PATCH", "/desktops/d1", auto_start=False, **wrong)[0] == status
    assert site.desktop(1) == before


def test_a_desktop_is_renamed_on_its_page(site):
    pages, path = site.pages("u1"), f"/desktops/{site.row_id('d1')}"

    assert error_beside(pages.post(path, name="d2"), "name") == "Another desktop has this name."
    assert "Saved." in pages.post(path, name="thesis").text
    assert site.api("u1", "GET", "/desktops/thesis")[0] == 200


def test_a_domain_is_adopted_through_the_api(site):
    uuid = site.controls().add_foreign_domain("legacy")
    site.jump("08:02")
    wanted = {"domain": uuid, "name": "old", "owner": "u1", "profile": "A40-48Q"}

    assert [domain["uuid"] for domain in admin(site, "GET", "/domains")["items"]] == [uuid]
    refused = site.api("root", "POST", "/domains/adopt", **wanted | {"owner": "nobody"})
    assert (refused[0], list(refused[1]["fields"])) == (422, ["owner"])
    assert admin(site, "POST", "/domains/adopt", **wanted)["uuid"] == uuid
    assert site.api("u1", "GET", "/desktops/old")[0] == 200
    assert admin(site, "GET", "/domains")["items"] == []


@pytest.mark.parametrize("then", ["resize", "shut down", "power on"])
def test_a_pending_force_off_outlasts_a_later_request(site, then):
    site.book(1, "08:00", "10:00")
    site.work()
    site.controls().ignore_shutdown(site.desktop(1)["uuid"])
    site.api("u1", "POST", "/desktops/d1/stop", force=True)
    if then == "resize":
        site.apply({"desktops": [{"name": "d1", "owner": "u1", "profile": "A40-48Q", "vcpus": 3}]})
    else:
        path = "/desktops/d1/start" if then == "power on" else "/desktops/d1/stop"
        assert site.api("u1", "POST", path)[0] == 202
    site.work()

    assert site.rows(select(Task.state).filter_by(kind=TaskKind.FORCE_OFF)) == [TaskState.DONE]
    assert site.desktop(1)["state"] == ("running" if then == "power on" else "stopped")
