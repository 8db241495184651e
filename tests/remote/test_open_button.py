"""Open takes the best way into a desktop, and its card offers the others."""

import re
from dataclasses import replace
from html import unescape

import pytest
from sqlalchemy import select

from bookables.db import db, writing
from bookables.models.desktops import Desktop
from bookables.models.templates import GuestSystem
from tests.support.guest_apps import JUPYTER, SELKIES
from tests.support.sites import campus

BOARD = {"name": "<b>Board</b>", "port": 6006, "kind": "web"}
OVER_SSH = ["Terminal", "Files"]


def prepare(site, monkeypatch, system, apps, *, domain="localhost", network="lab"):
    """No task runs after this, so the node is never called."""
    monkeypatch.setitem(site.app.config, "BOOKABLES", replace(site.settings, apps_domain=domain))
    site.apply(campus())
    site.work()
    with site.app.app_context(), writing():
        desktop = db.session.scalars(select(Desktop).filter_by(name="d1")).one()
        desktop.node.uri, template = "test:///default", desktop.template
        template.system, template.apps, template.network = GuestSystem(system), apps, network


@pytest.mark.parametrize(
    ("system", "apps", "options", "opens", "others"),
    [
        ("linux", [JUPYTER, SELKIES], {}, "apps/8080", ["JupyterLab", "Desktop", *OVER_SSH]),
        ("linux", [BOARD, JUPYTER], {}, "apps/8888", ["<b>Board</b>", "JupyterLab", *OVER_SSH]),
        ("linux", [BOARD], {}, "console", ["<b>Board</b>", *OVER_SSH]),
        ("linux", [SELKIES], {"domain": ""}, "console", ["Desktop", *OVER_SSH]),
        ("linux", [SELKIES], {"network": None}, "console", None),
        ("windows", [JUPYTER], {}, "rdp", ["JupyterLab", "Remote Desktop", *OVER_SSH]),
        ("windows", [], {"network": None}, "console", None),
        ("other", [], {}, "console", ["Remote Desktop", *OVER_SSH]),
    ],
)
def test_start_now_and_open_take_the_best_way(
    site, monkeypatch, system, apps, options, opens, others
):
    prepare(site, monkeypatch, system, apps, **options)
    pages = site.pages("u1")

    started = pages.post("/desktops/1/start-now", minutes=30)

    assert started.request.path == f"/desktops/1/{opens}"
    card = pages.get("/").text
    assert re.findall(r'href="([^"]+)" title="Opens', card) == [f"/desktops/1/{opens}"]
    offered = re.findall(
        r'href="([^"]+)"><svg.*?</svg>\s*<span class="text-truncate">([^<]+)', card, re.S
    )
    assert [unescape(name) for _, name in offered] == ([*others, "Console"] if others else [])
    assert all(pages.get(url).status_code == 200 for url, _ in offered)
