"""Signs in through SimpleSAMLphp."""

import base64
import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from bookables.services.people import saml
from tests.support.browser import PATIENCE_MS
from tests.support.identity_providers import PROVIDER_PASSWORD, running_simplesamlphp
from tests.support.live import http

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("saml"),
    pytest.mark.usefixtures("no_proxy"),
]

ADA = {
    "eduPersonUniqueId": "83909230284@campus.test",
    "eduPersonPrincipalName": "Ada@campus.test",
    "givenName": "Ada",
    "sn": "Núñez",
    "mail": "ada@mail.test",
    "eduPersonScopedAffiliation": ["member@campus.test", "faculty@campus.test"],
}
UNTRUSTED, USED_UP = "could not be trusted", "not begun in this browser, or is used up"


@pytest.fixture(scope="module")
def simplesamlphp(tmp_path_factory):
    with running_simplesamlphp(tmp_path_factory.mktemp("saml")) as provider:
        yield provider


@pytest.fixture
def provider(site, simplesamlphp, monkeypatch):
    monkeypatch.setattr(saml, "TIMEOUT_SECONDS", 60)
    site.apply({"users": [{"username": "root", "role": "admin"}]})
    configure(site, site_url="http://localhost")
    simplesamlphp.configure()
    simplesamlphp.register(site.visitor().get("/saml/metadata").text)
    configure(site, enabled=True, metadata_url=simplesamlphp.metadata_url)
    return simplesamlphp


def configure(site, **values):
    status, body = site.api("root", "PATCH", "/settings/saml", **values)
    assert status == 200, body


def approve(provider, pages, start="/saml/login", **attributes):
    return provider.approve(pages.client.get(start).location, **attributes)


def post(pages, answer):
    data = {"SAMLResponse": answer, "posted_again": "yes"}
    return pages.client.post("/saml/acs", data=data, follow_redirects=True)


def sign_in(site, provider, start="/saml/login", **attributes):
    pages = site.visitor()
    return post(pages, approve(provider, pages, start, **attributes))


def overriding(field, value):
    """Returns the filter that makes the provider answer as if the site's metadata said this."""
    return {10: {"class": "core:PHP", "code": f"$state['SPMetadata']['{field}'] = '{value}';"}}


def users(site):
    return {user["username"]: user for user in site.api("root", "GET", "/users")[1]["items"]}


def test_a_person_signs_in_with_an_encrypted_assertion(site, provider):
    # This is how Shibboleth answers by default.
    provider.configure(**{"assertion.encryption": True, "saml20.sign.assertion": False})
    site.api(
        "root", "POST", "/group-mappings", directory_group="faculty@campus.test", role="teacher"
    )
    pages = site.visitor()
    answer = approve(provider, pages, "/saml/login?next=/inbox", **ADA)
    assert b"EncryptedAssertion" in base64.b64decode(answer)
    assert post(pages, answer).request.path == "/inbox"
    ada = users(site)["ada@campus.test"]
    assert (ada["name"], ada["email"], ada["role"]) == ("Ada Núñez", "ada@mail.test", "teacher")


@pytest.mark.long
def test_a_person_is_known_only_by_an_id_that_lasts(site, provider):
    nameless = {name: value for name, value in ADA.items() if name != "eduPersonUniqueId"}
    transient = "urn:oasis:names:tc:SAML:2.0:nameid-format:transient"
    provider.configure(authproc=overriding("NameIDFormat", transient))
    assert "no usable id" in sign_in(site, provider, **nameless).text

    persistent = {"class": "saml:PersistentNameID", "attribute": "uid"}
    provider.configure(authproc={10: persistent})
    sign_in(site, provider, uid="a1", **nameless)
    before = users(site)["ada@campus.test"]
    # The provider renames her, and begins to send a better id as well.
    sign_in(site, provider, uid="a1", **ADA | {"eduPersonPrincipalName": "anunez@campus.test"})
    sign_in(site, provider, uid="a2", **nameless)
    assert users(site)["anunez@campus.test"]["id"] == before["id"]
    assert users(site)["ada@campus.test"]["id"] != before["id"]

    provider.configure()
    configure(site, id_attribute="uid", username_attribute="urn:oid:0.9.2342.19200300.100.1.1")
    sign_in(site, provider, uid="s7")
    assert users(site)["s7"]["campus_issuer"] == f"saml:{provider.entity_id}"


@pytest.mark.long
def test_limits_and_left_out_groups_work_as_for_openid_connect(site, provider):
    configure(site, allowed_domains=["campus.test"], allowed_groups=["faculty@campus.test"])
    site.api(
        "root", "POST", "/group-mappings", directory_group="faculty@campus.test", role="teacher"
    )
    visitor = ADA | {"eduPersonPrincipalName": "ada@other.test", "mail": "ada@campus.test"}
    assert "not open to your organisation" in sign_in(site, provider, **visitor).text
    student = ADA | {"eduPersonScopedAffiliation": "student@campus.test"}
    assert "not in a group" in sign_in(site, provider, **student).text
    assert list(users(site)) == ["root"]

    sign_in(site, provider, **ADA)
    left_out = student | {"http://schemas.microsoft.com/claims/groups.link": "a link"}
    assert sign_in(site, provider, **left_out).request.path == "/"
    assert users(site)["ada@campus.test"]["role"] == "teacher"
    assert len(site.notices("root", "groups_left_out")) == 1


@pytest.mark.long
def test_an_answer_works_once_and_only_in_the_browser_that_asked(site, provider, monkeypatch):
    pages, other, copy = site.visitor(), site.visitor(), site.visitor()
    answer = approve(provider, pages, **ADA)
    name = site.app.config["SESSION_COOKIE_NAME"]
    copy.client.set_cookie(name, pages.client.get_cookie(name).value)
    assert USED_UP in post(other, answer).text
    assert other.get("/saml/acs").request.full_path == "/login?"
    other.client.get("/saml/login")
    assert UNTRUSTED in post(other, answer).text
    assert post(pages, answer).request.path == "/"
    assert USED_UP in post(copy, answer).text

    unasked = f"{provider.url}saml2/idp/SSOService.php?spentityid=http://localhost/saml/metadata"
    other.client.get("/saml/login")
    assert UNTRUSTED in post(other, provider.approve(unasked, **ADA)).text
    monkeypatch.setattr(saml, "REQUEST_LIFETIME", timedelta())
    assert USED_UP in sign_in(site, provider, **ADA).text


@pytest.mark.long
def test_an_answer_must_be_signed_by_the_provider_for_this_site(site, provider, caplog):
    def refused(change=lambda xml: xml):
        pages = site.visitor()
        xml = base64.b64decode(approve(provider, pages, **ADA)).decode()
        caplog.clear()
        assert UNTRUSTED in post(pages, base64.b64encode(change(xml).encode()).decode()).text
        return caplog.text

    assert "Failed to verify" in refused(lambda xml: xml.replace("Ada@", "root@"))
    assert "Refused" in refused(lambda xml: "not XML")
    provider.configure(**{"saml20.sign.response": False})
    assert "Signature missing" in refused()

    provider.configure(authproc=overriding("entityid", "https://other.test"))
    assert "AudienceRestrictions" in refused()
    moved = {"class": "core:PHP", "code": "$state['saml:ConsumerURL'] = 'https://other.test/acs';"}
    provider.configure(authproc={10: moved})
    assert "meant for this address" in refused()

    provider.configure()
    configure(site, metadata_url="", metadata=http().get(provider.metadata_url).text)
    provider.change_key()
    assert "Failed to verify" in refused()
    assert list(users(site)) == ["root"]

    configure(site, metadata="", metadata_url=provider.metadata_url)
    assert site.api("root", "POST", "/settings/saml/check")[1] == {"entity_id": provider.entity_id}
    assert sign_in(site, provider, **ADA).request.path == "/"


@pytest.mark.long
def test_an_admin_is_told_what_is_wrong_with_the_settings(site, provider, monkeypatch):
    def problem(text):
        body = site.api("root", "PATCH", "/settings/saml", metadata_url="", metadata=text)[1]
        return body["fields"]["metadata"]

    good = http().get(provider.metadata_url).text
    entity = good[good.index("<md:EntityDescriptor") :]
    several = (
        '<EntitiesDescriptor xmlns="urn:oasis:names:tc:SAML:2.0:metadata">{}{}</EntitiesDescriptor>'
    )
    assert "either the address" in problem("")
    for text in ("<html>", "<a/>", "\ud800", site.visitor().get("/saml/metadata").text):
        assert "not the metadata" in problem(text)
    assert "several" in problem(several.format(entity, entity.replace('entityID="', 'entityID="2')))
    assert "expired" in problem(
        good.replace("entityID", 'validUntil="2020-01-01T00:00:00Z" entityID')
    )
    assert "no signing certificate" in problem(good.replace('"signing"', '"encryption"'))
    assert "HTTP-Redirect" in problem(good.replace("HTTP-Redirect", "HTTP-POST"))
    configure(site, metadata_url=f"{provider.url}missing.xml")
    pages = site.pages("root")
    assert "HTTP 404" in pages.post("/admin/settings/saml/check").text
    assert "did not answer as it should" in site.visitor().get("/saml/login").text

    configure(site, metadata_url=provider.metadata_url)
    monkeypatch.setenv("BOOKABLES_SECRET_KEY", "another")
    assert "make a new SAML key" in site.visitor().get("/saml/login").text
    assert "Made a new key" in pages.post("/admin/settings/saml/key").text
    provider.register(site.visitor().get("/saml/metadata").text)
    assert sign_in(site, provider, **ADA).request.path == "/"
    seen = [pages.get(path).text for path in ("/admin/settings/saml", "/admin/events?format=csv")]
    assert "PRIVATE" not in f"{seen} {site.api('root', 'GET', '/settings/saml')}"


@pytest.mark.long
def test_a_browser_comes_back_from_another_site_signed_in(live, simplesamlphp, chromium):
    live.apply({"users": [{"username": "root", "role": "admin"}]})
    live.start_web(processes=1)
    configure(live, site_url=live.url)
    simplesamlphp.configure(**{"assertion.encryption": True})
    simplesamlphp.register(http().get(f"{live.url}/saml/metadata").text)
    simplesamlphp.set_person(**ADA)
    configure(live, enabled=True, metadata=http().get(simplesamlphp.metadata_url).text)

    with chromium.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page, requests = context.new_page(), []
        page.on("request", lambda sent: requests.append(sent))
        page.goto(f"{live.url}/inbox")
        page.get_by_role("link", name="Sign in with your campus account").click()
        page.locator("#username").fill("someone")
        page.locator("#password").fill(PROVIDER_PASSWORD)
        page.locator("#password").press("Enter")
        expect(page).to_have_url(f"{live.url}/inbox")
        posts = [sent for sent in requests if sent.url.endswith("/saml/acs")]
        assert [sent.all_headers()["sec-fetch-site"] for sent in posts] == [
            "cross-site",
            "same-origin",
        ]
        assert all(re.match(r"http://(127\.0\.0\.1|localhost):", sent.url) for sent in requests)
    assert "ada@campus.test" in users(live)
