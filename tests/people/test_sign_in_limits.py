"""Who an OpenID provider's claims let in, and what becomes of accounts afterwards."""

import sys

import pytest
from sqlalchemy import select

from bookables.errors import Forbidden
from bookables.models.people import Identity
from bookables.services.admin import doctor
from bookables.services.changes.campus_sign_in import sync_account
from bookables.services.people.campus_accounts import CampusPerson
from bookables.services.people.campus_limits import Limits


@pytest.fixture(autouse=True)
def admin(site):
    site.apply({"users": [{"username": "root", "role": "admin"}]})


def test_a_domain_must_match_whole_in_any_case():
    limits = Limits("SAML", ["Campus.test", "*.uk.test"], [])
    inside = ["campus.test", "CAMPUS.TEST", "arts.uk.test"]
    outside = ["", "notcampus.test", "campus.test.other.test", "alumni.campus.test", "uk.test"]
    outside += ["notuk.test", "arts.u\N{KELVIN SIGN}.test"]
    assert [domain for domain in inside + outside if not limits.refusal(domain, [])] == inside


def test_bad_limits_are_named_and_the_page_warns_until_there_are_some(site):
    pages, warning = site.pages("root"), "Anyone with an account at the provider can sign in."
    form = {"enabled": "y", "issuer": "https://id.test", "client_id": "c", "label": "it"}
    form |= {"scopes": "openid", "username_claim": "sub"}
    assert warning in pages.post("/admin/settings/oidc", **form).text
    assert site.api("root", "GET", "/settings/oidc")[1]["admits_anyone"]

    bad = pages.post("/admin/settings/oidc", **form, allowed_domains="a@b.test", allowed_groups="x")
    assert "“a@b.test” is not a domain" in bad.text
    assert "A limit on groups needs this" in bad.text
    saved = pages.post("/admin/settings/oidc", **form, allowed_domains=" a.test \r\n\r\nb.test")
    assert warning not in saved.text
    assert site.api("root", "GET", "/settings/oidc")[1]["allowed_domains"] == ["a.test", "b.test"]


def test_a_refused_person_gets_no_account_and_an_erased_one_is_never_linked(site):
    site.apply({"users": [{"username": "gone"}]})
    site.api("root", "PUT", "/users/2/campus", expected=True)
    person = CampusPerson("https://id.test", "1", "gone")
    with site.app.app_context():
        with pytest.raises(Forbidden):
            sync_account(person, Limits("OpenID Connect", ["campus.test"], []))
        assert site.rows(select(Identity.subject)) == []
    for erased_id in (2, 3):
        assert site.api("root", "POST", f"/users/{erased_id}/erase")[0] == 200
        with site.app.app_context():
            assert sync_account(person).id == erased_id + 1
    assert site.api("root", "PUT", "/users/2/campus", expected=True)[0] == 404


def test_a_sign_in_that_brings_no_username_keeps_the_one_that_the_account_has(site):
    with site.app.app_context():
        sync_account(CampusPerson("saml:campus", "1", "ada"))
        assert sync_account(CampusPerson("saml:campus", "1", "")).username == "ada"


def test_without_its_library_saml_says_what_to_install(site, monkeypatch):
    on = {"enabled": True, "site_url": "https://gpu.test", "metadata_url": "https://id.test"}
    assert site.api("root", "PATCH", "/settings/saml", **on)[0] == 200
    monkeypatch.setitem(sys.modules, "saml2", None)
    needs = "bookables[saml] and the program xmlsec1"
    assert needs in site.pages("root").get("/admin/settings/saml").text
    assert (
        needs in site.api("root", "PATCH", "/settings/saml", enabled=True)[1]["fields"]["enabled"]
    )
    assert needs in site.api("root", "POST", "/settings/saml/check")[1]["detail"]
    with site.app.app_context():
        assert [finding.subject for finding in dict(doctor.examine())["Site"]].count("SAML") == 1
