import asyncssh
import pytest

from bookables.services.people import openid
from bookables.services.remote.jump_host import key_holders
from tests.support.identity_providers import running_oidc_provider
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


def test_a_person_signs_in_through_a_provider_that_we_did_not_write(site, tmp_path):
    def sign_in_there(sub, **claims):
        pages = site.visitor()
        return pages.get(real.approve(pages.client.get("/sso").location, sub, **claims))

    site.apply({"users": [{"username": "root", "role": "admin"}]})
    site.api("root", "POST", "/group-mappings", directory_group="staff", role="teacher")
    with running_oidc_provider(tmp_path) as real:
        site.api(
            "root", "PATCH", "/settings/oidc", **real.settings, allowed_domains=["campus.test"]
        )
        ada = {"preferred_username": "ada", "email": "ada@campus.test", "groups": ["staff"]}
        assert "did not confirm" in sign_in_there("1", **ada, email_verified=False).text
        assert sign_in_there("1", **ada, email_verified=True).request.path == "/"
        del ada["groups"]
        ada |= {"_claim_names": {"groups": "far"}, "_claim_sources": {"far": {"endpoint": "/far"}}}
        assert sign_in_there("1", **ada, email_verified=True).request.path == "/"
    assert users(site)["ada"]["role"] == "teacher"


def test_only_a_domain_that_the_provider_vouches_for_counts(site, provider, monkeypatch):
    def is_let_in(**claims):
        return sign_in(site, provider, sub="7", **claims).status_code == 200

    site.api("root", "PATCH", "/settings/oidc", allowed_domains=["campus.test"])
    address = {"email": "ada@Campus.test"}
    assert not is_let_in(**address, preferred_username="ada@campus.test", hd="campus.test")
    assert not is_let_in(email="ada@campus.test@other.test", email_verified=True)
    assert is_let_in(**address, email_verified=True)
    assert is_let_in(**address, xms_edov=True)
    provider.token_faults = address
    assert not is_let_in(email="ada@other.test", email_verified=True)

    monkeypatch.setattr(openid, "_GOOGLE", [provider.issuer])
    assert not is_let_in(**address, email_verified=True)
    assert is_let_in(**address, hd="campus.test")


def test_new_limits_sign_out_those_who_were_let_in_before(site, provider):
    browsers = {"ada": site.visitor(), "eve": site.visitor()}
    for name, domain in (("ada", "campus.test"), ("eve", "other.test")):
        claims = {"email": f"{name}@{domain}", "email_verified": True, "preferred_username": name}
        browsers[name].get(approve(provider, browsers[name], sub=name, **claims))
    assert len(site.notices("root", "oidc_open_to_all")) == 1

    site.api("root", "PATCH", "/settings/oidc", allowed_domains=["campus.test"])
    assert [pages.get("/inbox").request.path for pages in browsers.values()] == ["/inbox", "/login"]
    assert "not open to your organisation" in sign_in(site, provider, sub="eve", **claims).text
    outsiders = site.api("root", "GET", "/settings/oidc/outsiders")[1]["items"]
    assert [each["username"] for each in outsiders] == ["eve"]
    assert ">eve</a>" in site.pages("root").get("/admin/settings/oidc").text


def test_tokens_and_ssh_keys_work_only_while_their_owner_is_within_the_limits(site, provider):
    def ways_in():
        with site.app.app_context():
            keys = key_holders.fingerprints_of("ada")
        return site.api("ada", "GET", "/me")[0], len(keys)

    sign_in(site, provider, sub="ada", groups=["alumni"])
    key = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode().strip()
    site.api("ada", "PUT", "/me/ssh-keys", keys=[key])
    assert ways_in() == (200, 1)

    site.api("root", "PATCH", "/settings/saml", allowed_groups=["Tutors"])
    assert ways_in() == (200, 1)
    site.api("root", "PATCH", "/settings/oidc", allowed_groups=["Tutors"])
    assert ways_in() == (401, 0)
    sign_in(site, provider, sub="ada", groups=["tutors"])
    assert ways_in() == (200, 1)
    sign_in(site, provider, sub="ada", groups=["alumni"])
    assert ways_in() == (401, 0)
    site.api("root", "PATCH", "/settings/oidc", allowed_groups=[])
    assert ways_in() == (200, 1)


@pytest.mark.parametrize("left_out", [{"_claim_names": {"groups": "far"}}, {"hasgroups": True}])
def test_groups_that_were_left_out_are_unknown_and_not_empty(site, provider, left_out):
    site.api("root", "PATCH", "/settings/oidc", allowed_groups=["Tutors"])
    mapping = {"directory_group": "tutors", "role": "teacher", "group": "Faculty"}
    site.api("root", "POST", "/group-mappings", **mapping)
    sign_in(site, provider, sub="ada", groups=["tutors"])
    before = users(site)

    provider.token_faults = left_out
    assert sign_in(site, provider, sub="ada").request.path == "/"
    assert "did not say which groups" in sign_in(site, provider, sub="newcomer").text
    assert users(site) == before
    assert (before["ada"]["role"], before["ada"]["groups"]) == ("teacher", ["Faculty"])
    (notice,) = site.notices("root", "groups_left_out")
    assert "left out the groups of ada" in notice

    provider.token_faults = {}
    assert "not in a group" in sign_in(site, provider, sub="ada", groups=[]).text
    provider.token_faults = left_out
    assert "not in a group" in sign_in(site, provider, sub="ada").text
