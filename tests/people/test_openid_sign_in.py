import pytest

from tests.support.openid_provider import CLIENT_ID, CLIENT_SECRET, new_key, running_provider

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_proxy", "long_sign_in_timeouts")]


@pytest.fixture
def provider(site, certificate):
    site.apply({"users": [{"username": "root", "role": "admin", "email": "it@campus.test"}]})
    with running_provider(certificate) as provider:
        values = {"issuer": provider.issuer, "client_id": CLIENT_ID, "secret": CLIENT_SECRET}
        values |= {"enabled": True, "ca_certificate": certificate.text}
        assert site.api("root", "PATCH", "/settings/oidc", **values)[0] == 200
        yield provider


def approve(provider, pages, start="/sso", **person):
    """Goes to the provider, and returns the address to which it sends the browser back."""
    provider.person = person
    return provider.app.test_client().get(pages.client.get(start).location).location


def sign_in(site, provider, start="/sso", **person):
    pages = site.visitor()
    return pages.get(approve(provider, pages, start, **person))


def users(site):
    return {user["username"]: user for user in site.api("root", "GET", "/users")[1]["items"]}


def test_a_person_is_known_by_their_subject_whatever_their_name(site, provider):
    site.api("root", "PATCH", "/settings/oidc", groups_claim="realm.roles")
    site.api("root", "POST", "/group-mappings", directory_group="Staff", role="teacher")
    assert "Sign in with your campus account" in site.visitor().get("/login").text
    claims = {
        "preferred_username": "Ada",
        "email": "ada@campus.test",
        "realm": {"roles": ["staff"]},
    }
    assert sign_in(site, provider, "/sso?next=/inbox", sub="1", **claims).request.path == "/inbox"
    ada = users(site)["ada"]
    assert (ada["role"], ada["email"]) == ("teacher", "ada@campus.test")

    claims = {"preferred_username": "ada.l", "email": "x@campus.test", "email_verified": False}
    assert sign_in(site, provider, "/sso?next=//other.test", sub="1", **claims).request.path == "/"
    assert users(site)["ada.l"] == ada | {"username": "ada.l", "role": "user"}


def test_an_account_goes_to_a_namesake_only_if_it_was_set_aside(site, provider):
    headers = {"Authorization": f"Bearer {site.token('root')}"}
    roster = "username,groups\ns1,cad\nroot,"
    site.app.test_client().post("/api/v1/users/import?campus=1", data=roster, headers=headers)
    sign_in(site, provider, sub="2", preferred_username="root", email="it@campus.test")
    sign_in(site, provider, sub="3", preferred_username="S1")
    sign_in(site, provider, sub="4", preferred_username="s1")
    assert {n: (u["role"], u["groups"], u["campus_issuer"]) for n, u in users(site).items()} == {
        "root": ("admin", [], None),
        "s1": ("user", ["cad"], provider.issuer),
        "root.2": ("user", [], provider.issuer),
        "s1.2": ("user", [], provider.issuer),
    }
    assert "theirs is root.2" in site.notices("root", "namesake")[0]


def test_an_answer_that_is_not_right_for_this_browser_signs_nobody_in(site, provider):
    pages, other = site.visitor(), site.visitor()
    other.client.get("/sso")
    assert "not begun in this browser" in other.get(approve(provider, pages, sub="5")).text
    assert "did not sign you in" in sign_in(site, provider).text
    for fault in ({"nonce": "old"}, {"aud": "another"}, {"iss": "https://other.test"}, {"exp": 1}):
        provider.token_faults = fault
        assert sign_in(site, provider, sub="5").status_code == 503, fault
    provider.token_faults, provider.info_faults = {}, {"sub": "someone else"}
    assert sign_in(site, provider, sub="5").status_code == 503
    provider.info_faults, provider.signing_key = {}, new_key()
    assert sign_in(site, provider, sub="5").status_code == 503
    assert list(users(site)) == ["root"]

    provider.published_key = provider.signing_key
    back = approve(provider, pages, sub="5")
    assert (pages.get(back).request.path, pages.get(back).status_code) == ("/", 403)


def test_a_provider_that_cannot_be_used_keeps_no_local_admin_out(site, provider, monkeypatch):
    assert site.api("root", "POST", "/settings/oidc/check")[0] == 204
    site.api("root", "PATCH", "/settings/oidc", secret="wrong")
    assert sign_in(site, provider, sub="6").status_code == 503
    site.api("root", "PATCH", "/settings/oidc", ca_certificate="", secret=CLIENT_SECRET)
    assert "did not answer as it should" in site.visitor().get("/sso").text
    assert "verify failed" in site.pages("root").post("/admin/settings/oidc/check").text

    monkeypatch.setenv("BOOKABLES_SECRET_KEY", "another")
    assert "An admin must enter it again" in site.visitor().get("/sso").text
