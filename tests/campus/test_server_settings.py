import pytest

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
