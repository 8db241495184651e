from concurrent.futures import ThreadPoolExecutor

import pytest

from bookables.services.people import ldap, usernames
from tests.support.campus_servers import (
    DIRECTORY_PASSWORD,
    SEARCH_PASSWORD,
    running_slapd,
    silent_port,
)
from tests.support.sites import PASSWORD, at, campus

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("slapd"),
    pytest.mark.usefixtures("no_proxy", "long_sign_in_timeouts"),
]


@pytest.fixture(scope="module")
def slapd(tmp_path_factory, certificate):
    with running_slapd(tmp_path_factory.mktemp("slapd"), certificate) as server:
        yield server


@pytest.fixture
def directory(site, slapd):
    site.apply(campus(people=1))
    configure(site, **slapd.begin())
    return slapd


def configure(site, **values):
    status, body = site.api("root", "PATCH", "/settings/ldap", **values)
    assert status == 200, body


def sign_in(site, username, password=DIRECTORY_PASSWORD):
    return site.visitor().post("/login", username=username, password=password)


def person(site, username):
    users = site.api("root", "GET", "/users")[1]["items"]
    return next((user for user in users if user["username"] == username), None)


@pytest.mark.parametrize("by_search", [True, False], ids=["group search", "memberOf"])
def test_groups_match_in_any_case_and_what_they_gave_is_taken_back(site, directory, by_search):
    configure(site, groups_base=directory.base if by_search else "")
    directory.add_person("ada", mail="ada@campus.test")
    directory.add_group("GPU-Admins", "ada")
    directory.add_group("CAD", "ada")
    whole_name = f"CN=cad, {directory.base.upper()}"
    site.api("root", "POST", "/group-mappings", directory_group=whole_name, role="teacher")
    mapping = {"role": "admin", "category": "IT", "group": "operators"}
    site.api("root", "POST", "/group-mappings", directory_group="gpu-admins", **mapping)

    assert sign_in(site, " Ada ").request.path == "/"
    ada = person(site, "ada")
    assert (ada["role"], ada["category"], ada["groups"]) == ("admin", "IT", ["operators"])
    assert (ada["name"], ada["email"]) == ("Ada", "ada@campus.test")

    site.api("root", "PATCH", f"/users/{ada['id']}", groups=["operators", "by hand"])
    directory.admin.delete(f"cn=GPU-Admins,{directory.base}")
    sign_in(site, "ada")
    ada = person(site, "ada")
    assert (ada["role"], ada["category"], ada["groups"]) == ("teacher", "default", ["by hand"])


def test_a_person_with_no_group_or_mail_books_and_keeps_it_when_renamed(site, directory):
    directory.add_person("bea")
    sign_in(site, "bea")
    assert site.api("bea", "POST", "/desktops", name="cad", profile="A40-48Q")[0] < 300
    span = {"start": at("10:00").isoformat(), "end": at("11:00").isoformat()}
    booking = site.api("bea", "POST", "/bookings", desktop="cad", **span)[1]
    assert "default" in site.api("bea", "GET", "/me/limits")[1]["items"][0].values()
    before = person(site, "bea")

    directory.admin.modify_dn(directory.name_of("bea"), "uid=beatriz")
    pages = site.visitor()
    pages.post("/login", username="beatriz", password=DIRECTORY_PASSWORD)
    assert person(site, "beatriz") == before | {"username": "beatriz"}
    assert pages.get(f"/bookings/{booking['id']}").status_code == 200

    directory.add_person("bea")
    newcomer = site.visitor()
    newcomer.post("/login", username="bea", password=DIRECTORY_PASSWORD)
    assert newcomer.get(f"/bookings/{booking['id']}").status_code == 404


def test_a_namesake_gets_a_local_account_only_on_an_admin_s_word(site, directory):
    site.apply({"users": [{"username": "root", "email": "it@campus.test"}]})
    directory.add_person("root", mail="it@campus.test")
    directory.add_person("u1")
    sign_in(site, "root")
    assert person(site, "root.2")["role"] == "user"
    assert person(site, "root")["campus_issuer"] is None
    assert site.api("root", "PUT", "/users/1/campus", expected=True)[0] == 409

    site.give_password("u1")
    assert site.api("u1", "GET", "/me")[0] == 200
    assert site.api("root", "PUT", "/users/2/campus", expected=True)[0] == 204
    assert ">d1<" in sign_in(site, "u1").text
    assert sign_in(site, "u1", PASSWORD).status_code == 422
    assert site.api("u1", "GET", "/me")[0] == 401
    assert site.api("root", "POST", "/users/2/password")[0] == 409
    site.api("root", "PATCH", "/users/2", active=False)
    assert "deactivated" in sign_in(site, "u1").text


def test_wrong_passwords_and_wildcards_let_nobody_in(site, directory):
    directory.add_person("cal")
    tries = [("cal", "wrong"), ("cal", "\n"), ("c*", DIRECTORY_PASSWORD), ("cal)(uid=*", "x")]
    assert [sign_in(site, *attempt).status_code for attempt in tries] == [422] * 4
    assert person(site, "cal") is None


def test_a_silent_directory_is_given_up_on_and_keeps_no_local_admin_out(
    site, directory, monkeypatch
):
    monkeypatch.setattr(ldap, "TIMEOUT_SECONDS", 2)
    # The rest must outlast the tries below on any machine, and must not outlast the test.
    monkeypatch.setattr(ldap, "RETRY_AFTER_SECONDS", 3600)
    monkeypatch.setattr(ldap, "_unreachable_until", {})
    with silent_port() as silent, ThreadPoolExecutor(1) as pool:
        configure(site, url=f"ldap://127.0.0.1:{silent.getsockname()[1]}", secret="x")
        waiting = pool.submit(sign_in, site, "ada")
        with silent.accept()[0]:
            assert site.pages("root").get("/admin/settings/ldap").status_code == 200
            assert "directory is not answering" in waiting.result().text
        # More tries than would lock her out, had they counted.
        assert {sign_in(site, "ada").status_code for _ in range(5)} == {503}


def test_the_server_s_certificate_is_checked(site, directory, certificate):
    directory.add_person("dan")

    def look_up(url, authority=certificate.text):
        configure(site, url=url, ca_certificate=authority, secret=SEARCH_PASSWORD)
        return site.api("root", "POST", "/settings/ldap/check", username="dan")[1]

    assert look_up(f"ldaps://127.0.0.1:{directory.tls_port}")["name"] == "Dan"
    assert "verify failed" in look_up(f"ldap://127.0.0.1:{directory.port}", "")["detail"]
    assert "mismatch" in look_up(f"ldaps://localhost:{directory.tls_port}")["detail"]


def test_an_admin_is_told_what_is_wrong_with_the_settings(site, directory, monkeypatch):
    directory.add_person("eva")
    pages = site.pages("root")

    def look_up():
        return pages.post("/admin/settings/ldap/check", person="eva").text

    assert "<dd>Eva</dd>" in look_up()
    configure(site, groups_base="ou=nowhere,dc=campus,dc=test")
    assert "noSuchObject" in look_up()
    configure(site, secret="wrong")
    assert "its name or password is wrong" in look_up()
    monkeypatch.setenv("BOOKABLES_SECRET_KEY", "another")
    assert "must enter it again" in look_up()
    assert sign_in(site, "eva").status_code == 503


def import_roster(site, rows):
    headers = {"Authorization": f"Bearer {site.token('root')}"}
    path, roster = "/api/v1/users/import?campus=1", f"username,groups\n{rows}"
    assert site.app.test_client().post(path, data=roster, headers=headers).status_code == 200


def linked(site):
    users = site.api("root", "GET", "/users")[1]["items"]
    return {user["username"]: user["groups"] for user in users if user["campus_issuer"]}


def test_each_of_a_person_s_names_leads_to_one_account_and_gives_its_groups(site, directory):
    directory.add_person("fay", uid=["fay", "n55", "shared"])
    directory.add_person("gus", uid=["gus", "shared"])
    for number, (name, member) in enumerate([("tutors", "n55"), ("operators", "shared")]):
        values = {"gidNumber": number, "memberUid": member}
        directory.admin.add(f"cn={name},{directory.base}", "posixGroup", values)
        site.api("root", "POST", "/group-mappings", directory_group=name, group=name)
    import_roster(site, "n55,cad\nshared,secret")

    for name in ("fay", "N55", "fay"):
        assert sign_in(site, name).request.path == "/"
        assert linked(site) == {"n55": ["cad", "tutors"]}
    assert person(site, "fay") is None
    with site.app.app_context():
        assert usernames.of_accounts() == {"fay": "n55"}


@pytest.mark.parametrize("in_use", [[], ["hal"], ["n56"], ["hal", "n56"]], ids=str)
def test_two_accounts_of_one_person_become_one_unless_both_are_in_use(site, directory, in_use):
    directory.add_person("hal")
    sign_in(site, "hal")
    import_roster(site, "n56,cad")
    for name in in_use:
        assert site.api(name, "POST", "/desktops", name=f"of-{name}", profile="A40-48Q")[0] < 300
    directory.admin.modify(directory.name_of("hal"), {"uid": [(ldap.ldap3.MODIFY_ADD, ["n56"])]})

    kept, spare = ("n56", "hal") if in_use == ["n56"] else ("hal", "n56")
    for name in ("n56", "hal"):
        page = sign_in(site, name).text
        assert linked(site) == {kept: ["cad"]}
        assert (f"of-{kept}" in page) == bool(in_use)
    if len(in_use) == 2:
        assert len(site.notices("root", "two_accounts")) == 1
        assert person(site, spare)["active"]
    else:
        assert not person(site, f"{spare}.old")["active"]
