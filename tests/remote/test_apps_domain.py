"""The setting that gives web apps a domain, and what the site says without a usable one."""

import socket
from dataclasses import replace

import pytest
from sqlalchemy import update

from bookables.db import db, writing
from bookables.errors import SetupError
from bookables.models.hardware import Node
from bookables.settings import Settings
from tests.admin.test_doctor import doctor
from tests.support.sites import campus

APPS = [{"name": "<b>Board</b>", "port": 6006}]


@pytest.fixture
def campus_with_app(site):
    site.apply(campus())
    assert site.api("root", "PATCH", "/templates/1", apps=APPS)[0] == 200


@pytest.mark.parametrize(
    "text", ["https://a.test", "a.test:8443", "a.test; x", ".test", "10.0.0.1"]
)
def test_a_malformed_domain_is_refused(monkeypatch, text):
    monkeypatch.setenv("BOOKABLES_APPS_DOMAIN", text)
    with pytest.raises(SetupError, match="must be a domain"):
        Settings.from_environment()


def test_a_domain_may_be_written_as_in_dns(monkeypatch):
    monkeypatch.setenv("BOOKABLES_APPS_DOMAIN", "*.Apps.Campus.test")
    assert Settings.from_environment().apps_domain == "apps.campus.test"


@pytest.mark.usefixtures("campus_with_app")
@pytest.mark.parametrize(
    ("domain", "advice"),
    [("", "set BOOKABLES_APPS_DOMAIN"), ("apps.test", "need HTTPS"), ("localhost", None)],
)
def test_the_page_says_what_an_admin_must_do(site, monkeypatch, domain, advice):
    monkeypatch.setitem(site.app.config, "BOOKABLES", replace(site.settings, apps_domain=domain))
    site.book(1, "08:00", "10:00")
    site.work()
    # The frame shows no screen for a simulated node. The page itself never asks the node.
    with site.app.app_context(), writing():
        db.session.execute(update(Node).values(uri="local"))
    page = site.pages("u1").get("/desktops/1/apps/6006")
    assert "<b>" not in page.text and "&lt;b&gt;Board" in page.text
    assert ("cannot be opened yet" in page.text) == bool(advice)
    assert (advice or "Waiting for") in page.text
    assert ("frame-src" in page.headers["Content-Security-Policy"]) == (not advice)
    assert site.pages("u1").get("/desktops/1/apps/22").status_code == 404


def test_doctor_asks_for_a_domain_that_resolves_once_a_template_lists_apps(site, monkeypatch):
    def finding(domain):
        monkeypatch.setenv("BOOKABLES_APPS_DOMAIN", domain)
        lines = doctor(site.settings.home).output.splitlines()
        return next(line.strip() for line in lines if "web apps:" in line)

    def stand_in_for_dns(name, *_):
        if not name.endswith(".known.test"):
            raise socket.gaierror
        return []

    monkeypatch.setattr(socket, "getaddrinfo", stand_in_for_dns)
    assert finding("").startswith("ok")
    site.apply(campus())
    site.api("root", "POST", "/templates", name="Lab", apps=APPS)
    assert finding("").startswith("FAIL web apps: They have no domain, so those of Lab")
    assert finding("other.test") == "FAIL web apps: Names under other.test do not resolve."
    assert finding("known.test") == "ok   web apps: Names under known.test resolve."
