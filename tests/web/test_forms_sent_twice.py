"""A form takes effect once however often it is sent, and a stale form keeps what was typed."""

import re
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from pathlib import Path
from threading import Barrier

import pytest
from sqlalchemy import select

from bookables.models.bookings import Booking
from bookables.models.people import ApiToken, SignIn
from bookables.services.people import credentials
from bookables.web.base.repeated_forms import ALREADY_SENT
from tests.support.filled import all_rows
from tests.support.sites import PASSWORD, at, campus

OWN_PAGE = {"Referer": "http://localhost/account/tokens"}
NEW_PERSON = {"username": "new", "role": "user", "category": "default"}


@pytest.fixture(autouse=True)
def small_site(site):
    site.apply(campus(people=1))


def hidden_fields(response, after=""):
    """Returns the hidden fields of the first form that follows the given text."""
    form = re.search(r"<form.*?</form>", response.text[response.text.index(after) :], re.S)[0]
    inputs = re.findall(r'<input[^>]*type="hidden"[^>]*>', form)
    names = [re.search(r'name="([^"]*)"', tag)[1] for tag in inputs]
    values = [unescape(re.search(r'value="([^"]*)"', tag)[1]) for tag in inputs]
    return dict(zip(names, values, strict=True))


def send(pages, path, form, headers=OWN_PAGE):
    return pages.client.post(path, data=form, headers=headers, follow_redirects=True)


def secret_in(response):
    found = re.search(r'id="secret">([^<]+)', response.text)
    return found and found[1]


def labels(site):
    return site.rows(select(ApiToken.label).where(ApiToken.label != ""))


@pytest.mark.parametrize(
    ("path", "typed"),
    [
        ("/account/tokens", {"label": "script"}),
        ("/account/feeds", {}),
        ("/admin/people/2/password", {}),
        ("/admin/people/new", NEW_PERSON),
        ("/admin/capacity/fleets/1/token", {}),
        ("/admin/settings/webhooks", {"name": "chat", "url": "https://chat.campus.test/"}),
    ],
)
def test_a_secret_is_made_once_and_never_stored_as_it_is(site, path, typed):
    pages = site.pages("root")
    form = hidden_fields(pages.get("/inbox")) | typed
    secret = secret_in(send(pages, path, form))
    rows = all_rows(site)

    assert secret
    assert secret.rpartition("/")[2].removesuffix(".ics") not in str(rows)
    assert secret_in(send(pages, path, form)) == secret
    site.advance(120)
    later = send(pages, path, form)
    assert (secret_in(later), ALREADY_SENT in later.text) == (None, True)
    assert all_rows(site) == rows


def test_a_repeated_extension_is_made_once_and_a_new_page_makes_another(site):
    booking, pages = site.book(1, "10:00", "11:00"), site.pages("u1")
    path = f"/bookings/{booking}/extend"
    form = hidden_fields(pages.get("/inbox")) | {"minutes": 15}
    send(pages, path, form)

    assert "Extended." in send(pages, path, form).text
    assert site.rows(select(Booking.ends_at)) == [at("11:15")]
    send(pages, path, form | hidden_fields(pages.get("/inbox")))
    assert site.rows(select(Booking.ends_at)) == [at("11:30")]


def test_a_refused_form_can_be_sent_again(site):
    first, pages = site.book(1, "10:00", "11:00"), site.pages("u1")
    path = f"/desktops/{site.row_id('d1')}/calendar"
    times = {"start": "2027-03-01T10:00", "end": "2027-03-01T11:00"}
    form = hidden_fields(pages.get("/inbox")) | times

    assert send(pages, path, form).status_code == 422
    site.api("u1", "DELETE", f"/bookings/{first}")
    assert "Booked d1" in send(pages, path, form).text


@pytest.mark.both_databases(long=True)
def test_two_requests_at_once_make_one_token_and_both_show_it(site, monkeypatch):
    pages, both_checked, create = site.pages("u1"), Barrier(2), credentials.create_tokens
    form = hidden_fields(pages.get("/inbox")) | {"label": "script"}

    def create_together(*arguments):
        both_checked.wait(60)
        return create(*arguments)

    monkeypatch.setattr(credentials, "create_tokens", create_together)
    monkeypatch.setattr("bookables.web.base.repeated_forms.WAIT_SECONDS", 60)
    with ThreadPoolExecutor(2) as pool:
        shown = set(pool.map(lambda _: secret_in(send(pages, "/account/tokens", form)), "ab"))

    assert labels(site) == ["script"]
    assert len(shown) == 1
    assert None not in shown


def test_another_sign_in_is_not_shown_the_secret(site):
    first, second = site.pages("u1"), site.visitor()
    second.post("/login", username="u1", password=PASSWORD)
    form = hidden_fields(first.get("/inbox")) | {"label": "script"}
    send(first, "/account/tokens", form)

    again = send(second, "/account/tokens", form | {"csrf_token": second.csrf_token()})
    assert (secret_in(again), labels(site)) == (None, ["script"])


def test_no_template_gives_a_form_its_csrf_token_without_an_id():
    templates = (Path(__file__).parents[2] / "templates").rglob("*.html")
    by_hand = r'name="csrf_token"|\.csrf_token|hidden_tag'
    found = {template.name for template in templates if re.search(by_hand, template.read_text())}

    # ui.html writes both, and unsent_form.html keeps the id of the form that it offers again.
    # The others are for visitors, who have no sign-in to which a receipt could belong.
    assert found == {"ui.html", "unsent_form.html", "sign_in.html", "forgot.html", "choose.html"}


@pytest.mark.parametrize("second", ["u1", "root"])
def test_signing_in_on_a_second_tab_works(site, second):
    browser = site.visitor()
    for username in ("u1", "root"):
        site.give_password(username)
    tabs = [hidden_fields(browser.get("/login")) | {"password": PASSWORD} for _ in range(2)]
    first_tab = send(browser, "/login", tabs[0] | {"username": "u1"})

    assert send(browser, "/login", tabs[1] | {"username": second}).request.path == "/"
    assert browser.get("/admin/people").status_code == (200 if second == "root" else 403)
    assert len(site.rows(select(SignIn.id))) == 1
    made = send(browser, "/account/tokens", hidden_fields(first_tab) | {"label": "script"})
    assert bool(secret_in(made)) == (second == "u1")


def test_a_sign_in_without_its_token_keeps_the_name_and_signs_nobody_in(site):
    site.give_password("u1")
    answer = send(site.visitor(), "/login", {"username": "u1", "password": PASSWORD})

    assert (answer.status_code, site.rows(select(SignIn.id))) == (400, [])
    assert 'value="u1"' in answer.text
    assert PASSWORD not in answer.text


def test_a_form_from_an_earlier_sign_in_is_offered_again(site):
    pages = site.pages("u1")
    form = hidden_fields(pages.get("/inbox")) | {"label": "<b>script"}
    pages.post("/logout")
    pages.post("/login", username="u1", password=PASSWORD)
    offered = send(pages, "/account/tokens", form)

    assert (labels(site), "<b>script" in offered.text) == ([], False)
    assert secret_in(send(pages, "/account/tokens", hidden_fields(offered, "Nothing is saved")))
    assert labels(site) == ["<b>script"]


def test_a_form_posted_after_the_sign_in_ended_survives_signing_in(site):
    pages = site.pages("u1")
    form = hidden_fields(pages.get("/inbox")) | {"label": "script", "password": "typed secret"}
    # Setting a password signs the person out everywhere.
    site.give_password("u1")
    asked = send(pages, "/account/tokens", form)
    offered = send(pages, "/login", hidden_fields(asked) | {"username": "u1", "password": PASSWORD})

    assert (asked.status_code, labels(site)) == (401, [])
    assert "typed secret" not in offered.text
    send(pages, "/account/tokens", hidden_fields(offered, "Nothing is saved"))
    assert labels(site) == ["script"]


def test_a_form_from_another_site_is_not_offered_again(site):
    elsewhere = {"Referer": "http://elsewhere.test/"}
    answer = send(site.pages("u1"), "/account/tokens", {"label": "planted"}, elsewhere)

    assert (answer.status_code, "planted" in answer.text) == (400, False)
