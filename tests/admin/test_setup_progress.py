import re
from html import unescape

import pytest

from tests.support.sites import campus

NEED_A_CARD = [
    *(f"/admin/{page}" for page in ("dashboard", "devices", "monitoring", "capacity")),
    *(f"/admin/planning{page}" for page in ("", "/cards", "/plans/new")),
    *("/admin/storage/new", "/admin/resources", "/desktops/new", "/earliest"),
]


@pytest.fixture
def pages(site):
    site.apply({"users": [{"username": "root", "role": "admin"}]})
    return site.pages("root")


def button_in(page, marker):
    """The address of the first link after `marker`."""
    return unescape(re.search(rf'(?s){marker}.*?<a class="btn[^>]*href="([^"]*)"', page.text)[1])


def test_each_first_step_leads_to_the_next(site, pages):
    step = button_in(pages.get("/"), 'id="first-steps"')
    assert "choose the site's time zone" in pages.get("/").text

    pages.post(step, name="lab", uri="simulated", simulated="NVIDIA A40", count="1")
    site.work()
    assert button_in(pages.get("/"), 'id="first-steps"') == "/admin/hypervisors/1#profiles"

    step = button_in(pages.post("/admin/cards/1/profiles", profile="A40-4Q"), 'id="next-step"')
    added = pages.post(step, username="u1", role="user", category="default")
    step = button_in(added, 'id="next-step"')
    assert "Start now</button>" in pages.post(step, name="d", template="1", profile="A40-4Q").text

    assert 'id="first-steps"' not in pages.get("/").text
    assert 'id="next-step"' not in pages.get("/admin/hypervisors/1").text


def test_an_empty_site_has_no_dead_ends_for_its_admin(pages):
    for path in NEED_A_CARD:
        assert button_in(pages.get(path), "empty-action").startswith("/admin/hypervisors"), path


def test_only_admins_are_shown_the_steps(site):
    site.apply(campus(nodes=[], desktops=[]))
    pages = site.pages("u1")

    assert "You have no desktop yet" in pages.get("/").text
    for path in ("/", "/desktops/new", "/earliest"):
        assert "/admin/" not in pages.get(path).text, path
