import sqlite3
from contextlib import closing

import pytest

from bookables.services.admin import backups, doctor

pytestmark = pytest.mark.usefixtures("no_proxy", "long_sign_in_timeouts")

SECRET = "never-to-be-seen"
SETTINGS = {
    "mail": {"host": "smtp.campus.test", "username": "gpu", "port": 587, "security": "starttls"},
    "ldap": {"url": "ldaps://ldap.campus.test", "bind_dn": "cn=gpu"},
    "oidc": {"issuer": "https://login.campus.test", "scopes": "openid"},
}


@pytest.fixture(autouse=True)
def admin(site):
    site.apply({"users": [{"username": "root", "role": "admin"}]})


def test_secrets_are_kept_and_never_shown_nor_sent_to_another_server(site):
    pages, seen = site.pages("root"), []
    for kind, values in SETTINGS.items():
        page, path = f"/admin/settings/{kind}", f"/settings/{kind}"
        answers = [
            pages.post(page, **values, secret=SECRET, ca_certificate="junk"),
            pages.post(page, **values, secret=SECRET),
            pages.post(page, **values, secret=""),
        ]
        assert [answer.status_code for answer in answers] == [422, 200, 200]
        stored = site.api("root", "GET", path)[1]
        assert stored["has_secret"]
        key, address = next(iter(values.items()))
        status, body = site.api("root", "PATCH", path, **{key: address.replace("campus", "other")})
        assert (status, list(body["fields"])) == (422, ["secret"])
        seen += [str(stored), *(answer.text for answer in answers)]
    seen += [pages.get("/admin/events?format=csv").text, str(site.api("root", "GET", "/events"))]
    assert "Changed the LDAP settings" in seen[-1]
    assert SECRET not in "".join(seen)


def store_secrets(site):
    """Returns what must not be readable in the database."""
    for kind, values in SETTINGS.items():
        assert site.api("root", "PATCH", f"/settings/{kind}", **values, secret=SECRET)[0] == 200
    url = "https://chat.campus.test/a-secret-path"
    return SECRET, url, site.api("root", "POST", "/webhooks", name="chat", url=url)[1]["secret"]


def secrets_kept(site):
    return [site.api("root", "GET", f"/settings/{kind}")[1]["has_secret"] for kind in SETTINGS]


def test_the_database_holds_no_secret_in_the_clear(site):
    hidden = store_secrets(site)
    with closing(sqlite3.connect(site.settings.database_file)) as database:
        dump = "".join(database.iterdump())
    assert "smtp.campus.test" in dump
    assert [secret for secret in hidden if secret in dump] == []


def test_a_restore_brings_back_the_key_that_opens_the_secrets(site, tmp_path):
    store_secrets(site)
    with site.app.app_context():
        backups.back_up(tmp_path / "backup.zip")
    (site.settings.home / "secret-key").write_text("another")
    assert secrets_kept(site) == [False] * 3

    with site.app.app_context():
        backups.restore(tmp_path / "backup.zip", replace=True)
    assert secrets_kept(site) == [True] * 3
    assert site.api("root", "GET", "/webhooks")[1]["items"][0]["host"] == "chat.campus.test"


def test_after_a_change_of_key_each_secret_is_asked_for_again(site, monkeypatch):
    store_secrets(site)
    ldap = {"enabled": True, "url": "ldaps://127.0.0.1", "people_base": "dc=test", "secret": SECRET}
    assert site.api("root", "PATCH", "/settings/ldap", **ldap)[0] == 200
    monkeypatch.setenv("BOOKABLES_SECRET_KEY", "another")

    with site.app.app_context():
        found = [f.text for f in dict(doctor.examine())["Site"] if f.subject == "secrets"]
    assert [text.partition(" open ")[2] for text in found] == [
        "the LDAP password.",
        "the webhook “chat”.",
    ]
    assert "enter it again" in site.pages("root").get("/admin/settings/webhooks").text
    for kind, change in [("ldap", {"name_attribute": "sn"}), ("mail", {"port": 25})]:
        refusal = site.api("root", "PATCH", f"/settings/{kind}", **change)[1]
        assert "key has changed, so enter this again" in refusal["fields"]["secret"]
    assert site.api("root", "PATCH", "/settings/ldap", enabled=False)[0] == 200
    assert site.api("root", "PATCH", "/settings/mail", secret="new")[1]["secret_lost"] is False

    monkeypatch.delenv("BOOKABLES_SECRET_KEY")
    assert secrets_kept(site) == [False, True, True]


def test_each_bad_value_is_named(site):
    bad = {
        "mail": {"host": "smtp.campus.test:25", "port": 0, "sender": "a@b\nBcc: c", "site_url": ""},
        "ldap": {"url": "ldap.campus.test", "people_base": "people", "people_filter": "(a=b"},
        "oidc": {"issuer": "http://login.campus.test", "client_id": "", "scopes": "email"},
    }
    for kind, values in bad.items():
        status, body = site.api("root", "PATCH", f"/settings/{kind}", enabled=True, **values)
        assert (status, set(body["fields"])) == (422, set(values))


def test_the_last_admin_with_a_password_stays(site):
    site.apply({"users": [{"username": "other", "role": "admin"}]})
    site.give_password("root")
    assert site.api("other", "PATCH", "/users/1", role="user")[0] == 422
    assert site.api("other", "PATCH", "/users/1", active=False)[0] == 409
    site.give_password("other")
    assert site.api("other", "PATCH", "/users/1", role="user")[0] == 200
