"""Invitations and forgotten passwords."""

import csv
import io
import re
from base64 import b64decode

import pytest
from sqlalchemy import select

from bookables.models.deliveries import Delivery
from bookables.models.people import User
from bookables.services.notifications import deliveries
from tests.support.filled import all_rows
from tests.support.forms import error_beside
from tests.support.sites import PASSWORD, campus

NEW = "a password of my own"
# No sender runs in the tests that use these settings.
UNSENT = {"enabled": True, "host": "127.0.0.1", "sender": "gpu@campus.test"}
UNSENT["site_url"] = "https://gpu.campus.test"


def set_up(site, mail=None):
    site.apply(campus(people=3))
    people = [
        {"username": f"u{n}", "email": f"u{n}@campus.test", "groups": ["cad"]} for n in (1, 2)
    ]
    others = [{"username": "boss", "role": "manager"}, {"username": "far", "category": "art"}]
    site.apply({"users": people + others})
    site.give_password("root")
    site.give_password("boss")
    if mail:
        assert site.api("root", "PATCH", "/settings/mail", **mail)[0] == 200


def user_path(site, username):
    return f"/users/{site.rows(select(User.id).filter_by(username=username))[0]}"


def link_for(site, username, by="root", **more):
    body = site.api(by, "POST", "/invitations/links", usernames=[username], again=True, **more)[1]
    return path_in(body["links"][0]["url"]) if body["links"] else None


def path_in(text):
    return re.search(r"/password/choose/\w+", text)[0]


def choose(site, path, password=NEW):
    return submit(open_form(site, path), password=password, again=password)


def open_form(site, path, visitor=None):
    """Returns a visitor, the address of the page's first form, and the values in that form."""
    visitor = visitor or site.visitor()
    page = visitor.get(path)
    form = page.text.partition("</form>")[0]
    fields = re.findall(r'<input [^>]*name="(\w+)"[^>]* value="(.*?)"', form)
    return visitor, page.request.full_path, dict(fields)


def submit(form, **typed):
    visitor, path, fields = form
    return visitor.client.post(path, data=fields | typed, follow_redirects=True)


def works(site, path):
    return {200: True, 410: False}[site.visitor().get(path).status_code]


def forgot(site, typed):
    return submit(open_form(site, "/password/forgot"), account=typed)


def deliver(site):
    site.advance(5)
    with site.app.app_context():
        for batch in deliveries.claim_due():
            deliveries.send(batch)


def states(site, who="root"):
    return {p["username"]: p["state"] for p in site.api(who, "GET", "/invitations")[1]["items"]}


@pytest.mark.both_databases
def test_a_downloaded_link_sets_a_password_once_and_signs_in(site):
    set_up(site)
    site.api("root", "PATCH", user_path(site, "u1"), name="=SUM(A1)")
    root = site.pages("root")
    assert "Invite 2 people" in root.get("/admin/invitations?group=cad").text
    page = root.post("/admin/invitations/links?group=cad").text
    file = b64decode(re.search(r'base64,([^"]+)"', page)[1]).decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(file)))
    assert [(row["username"], row["name"]) for row in rows] == [("u1", "'=SUM(A1)"), ("u2", "")]
    assert "Nobody was left" in root.post("/admin/invitations/links?group=cad").text
    path = path_in(rows[0]["url"])
    assert path.rpartition("/")[2] not in str(all_rows(site))

    assert site.visitor().get(path).request.path == "/password/choose"
    assert "Use 10 to" in error_beside(choose(site, path, "short"), "password")
    left_open = open_form(site, path)
    assert "out of date" in submit(left_open, csrf_token="stale").text
    assert "My desktops" in choose(site, path).text
    assert not works(site, path)
    assert states(site) == {"u2": "invited", "u3": "not_invited", "far": "not_invited"}

    assert submit(left_open, password=PASSWORD, again=PASSWORD).status_code == 410
    assert "My desktops" in submit(left_open, password=NEW, again=NEW).text


def test_what_ends_a_link(site):
    set_up(site)
    u2 = user_path(site, "u2")

    def deactivate_for_a_moment():
        for active in (False, True):
            site.api("root", "PATCH", u2, active=active)

    for end in (
        lambda: site.advance(14 * 86400 + 1),
        lambda: link_for(site, "u2"),
        lambda: site.api("root", "PATCH", u2, email="new@campus.test"),
        deactivate_for_a_moment,
        lambda: site.give_password("u2"),
    ):
        assert works(site, path := link_for(site, "u2"))
        end()
        assert not works(site, path)

    path = link_for(site, "u1")
    site.pages("root").post(f"/admin/people/{user_path(site, 'u1')[7:]}/campus", expected="yes")
    assert not works(site, path)
    assert link_for(site, "u1") is None


def test_a_manager_cannot_take_over_an_account(site):
    set_up(site)
    site.give_password("u1")

    assert states(site, "boss").keys() == {"u2", "u3"}
    assert [link_for(site, name, "boss") for name in ("u1", "far", "root")] == [None] * 3
    status, body = site.api("boss", "PATCH", user_path(site, "u1"), email="boss@campus.test")
    assert (status, list(body["fields"])) == (422, ["email"])
    assert works(site, path := link_for(site, "u2", "boss"))
    site.api("root", "PATCH", user_path(site, "u2"), role="admin")
    assert not works(site, path)


def test_links_that_ended_with_their_downloader_can_be_made_again(site):
    set_up(site)
    path = link_for(site, "u1", "boss")
    assert states(site)["u1"] == "invited"
    site.api("root", "PATCH", user_path(site, "boss"), active=False)

    assert not works(site, path)
    assert states(site)["u1"] == "expired"
    assert "Invite 2 people" in site.pages("root").get("/admin/invitations?group=cad").text


@pytest.mark.parametrize(("wanted", "landed"), [("/inbox", "/inbox"), ("//other.test/inbox", "/")])
def test_a_new_password_leads_back_to_the_page_that_asked_to_sign_in(site, wanted, landed):
    set_up(site, UNSENT)
    visitor = site.visitor()
    sign_in = visitor.get(f"/login?next={wanted}").text
    asking = re.search(r'href="(/password/forgot.*?)"', sign_in)[1]
    assert 'href="/login?next=' in submit(open_form(site, asking, visitor), account="u1").text

    page = submit(open_form(site, link_for(site, "u1"), visitor), password=NEW, again=NEW)
    assert (page.request.path, "Your password is saved" in page.text) == (landed, True)


def test_a_link_opens_in_its_language_unless_the_browser_has_one_of_ours(site):
    set_up(site)
    path = link_for(site, "u1", language="ca")

    shown_to = {"fr": "ca", "fr, es-MX;q=0.5": "es", "en-GB": "en", "fr, es;q=0": "ca"}
    for browser, shown in shown_to.items():
        page = site.visitor().get(path, headers={"Accept-Language": browser})
        assert f'<html lang="{shown}">' in page.text


def test_mail_follows_the_last_sign_in_unless_a_language_is_chosen(site):
    set_up(site, UNSENT)
    new = {"username": "eva", "email": "eva@campus.test", "role": "user", "category": "art"}
    assert "on its way" in site.pages("root").post("/admin/people/new", **new, invite="y").text
    assert states(site)["eva"] == "pending"
    site.give_password("eva")

    def mail_language():
        return site.rows(select(User).filter_by(username="eva"))[0].mail_language

    visitor = site.visitor()
    visitor.client.environ_base["HTTP_ACCEPT_LANGUAGE"] = "es"
    visitor.post("/login", username="eva", password=PASSWORD)
    assert site.api("eva", "POST", "/me/password", current=PASSWORD, password=NEW)[0] == 204
    assert mail_language() == "es"
    assert site.api("eva", "PATCH", "/me", language="ca")[1]["language"] == mail_language() == "ca"


def test_forgetting_answers_alike_and_is_limited(site):
    set_up(site, UNSENT)
    site.give_password("u1")

    def mailed():
        with site.app.app_context():
            deliveries.claim_due()
        return site.rows(select(User.username).join(Delivery).order_by(Delivery.id))

    # The second has never been let in, and the third has no address.
    answers = [forgot(site, typed) for typed in ("nobody", "u2", "root", *["U1@campus.test"] * 4)]
    assert len({(a.status_code, re.sub('value=".*?"', "", a.text)) for a in answers}) == 1
    assert site.rows(select(Delivery)) == []
    assert mailed() == ["u1"] * 3

    site.advance(3601)
    form = open_form(site, "/password/forgot")
    for typed in ["nobody"] * 100 + ["u1"]:
        assert "Check your mail" in submit(form, account=typed).text
    assert [mailed() for _ in range(3)][-1] == ["u1"] * 3


@pytest.mark.slow
@pytest.mark.both_databases
def test_links_arrive_by_mail_and_hold_up_no_other_mail(site, mailbox):
    set_up(site, mailbox.settings)
    site.apply({"users": [{"username": f"s{n}", "email": f"s{n}@campus.test"} for n in range(60)]})
    site.give_password("u2")
    site.api("u2", "PATCH", "/me/mail", topics=[])
    mailbox.refusals["s1@campus.test"] = "550 No such person"
    assert "61 invitations are on" in site.pages("root").post("/admin/invitations/mail").text
    assert site.api("root", "POST", "/invitations", language="en")[1] == {"usernames": []}
    site.api("root", "PATCH", user_path(site, "s2"), email="moved@campus.test")
    forgot(site, "u2")

    deliver(site)
    reset, *invited = mailbox.take()
    assert (reset["To"], len(invited)) == ("u2@campus.test", 48)
    deliver(site)
    invitation = mailbox.take()[-1]
    assert invitation["Subject"] == "Your invitation to Bookables"
    assert "https://gpu.campus.test/password/choose/" in invitation.get_content()
    assert [states(site)[name] for name in ("s0", "s1", "s2")] == [
        "invited",
        "failed",
        "not_invited",
    ]

    for message in (reset, invitation):
        path = path_in(message.get_content())
        assert path.rpartition("/")[2] not in str(all_rows(site))
        assert "My desktops" in choose(site, path).text
    assert site.visitor().post("/login", username="u2", password=PASSWORD).status_code == 422
