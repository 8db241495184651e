"""Each reader gets their own language, and programs get English."""

import re

import pytest
from sqlalchemy import select

from bookables.core.i18n import format_number, in_language, ngettext, translate
from bookables.models.notices_and_events import Event, Notice
from tests.support.crawling import crawl
from tests.support.filled import fill
from tests.support.sites import at, campus


def speaking(pages, header):
    pages.client.environ_base["HTTP_ACCEPT_LANGUAGE"] = header
    return pages


def language_of(response):
    return response.text.partition('<html lang="')[2][:2]


def test_the_browser_chooses_until_the_visitor_does(site):
    asked = {
        "es-MX, en;q=0.5": "es",
        "fr, ca-ES;q=0.9, es;q=0.8": "ca",
        "es;q=0.2, en-GB": "en",
        "es;q=0, de": "en",
        "*": "en",
        ";;q=x": "en",
    }
    found = {
        header: language_of(speaking(site.visitor(), header).get("/login")) for header in asked
    }
    assert found == asked

    visitor = speaking(site.visitor(), "es")
    token = re.search(r'(?s)action="/language".*?value="([^"]+)"', visitor.get("/login").text)[1]
    assert language_of(visitor.post("/language", language="ca", csrf_token=token)) == "ca"
    assert visitor.post("/language", language="xx", csrf_token=token).status_code == 422
    assert language_of(visitor.get("/login")) == "ca"


def test_a_persons_choice_holds_in_every_browser_until_they_take_it_back(site):
    site.apply(campus())
    home, library = speaking(site.pages("u1"), "en"), speaking(site.visitor(), "es")
    library.client.set_cookie(*first_cookie(home, site))

    home.post("/language", language="ca")
    assert "Els meus escriptoris" in library.get("/").text
    home.post("/language", language="")
    assert "Mis escritorios" in library.get("/").text


def first_cookie(pages, site):
    name = site.app.config["SESSION_COOKIE_NAME"]
    return name, pages.client.get_cookie(name).value


def test_a_refusal_and_its_offers_are_in_the_readers_language_with_local_dates(site):
    site.apply(campus())
    site.work()
    site.book(2, "08:30", "10:00")
    typed = {"start": "2027-03-01T09:00", "end": "2027-03-01T10:00"}

    spanish = speaking(site.pages("u1"), "es").post("/desktops/1/calendar", **typed).text
    catalan = speaking(site.pages("u1"), "ca").post("/desktops/1/calendar", **typed).text

    assert "No hay ninguna plaza de A40-48Q libre" in spanish
    assert "Usar el lun 1 de mar, 10:00–11:00" in spanish
    assert "Tria dl. 1 de març, 10:00–11:00" in catalan


def test_one_notice_is_read_in_each_readers_language_and_stored_in_english(site):
    site.apply(campus())
    booking = site.book(1, "12:00", "13:00")

    speaking(site.pages("root"), "ca").post(f"/bookings/{booking}/end", reason="Exam")

    inbox = speaking(site.pages("u1"), "es").get("/inbox").text
    assert "root ha cancelado tu reserva de d1, lun 1 de mar, 12:00–13:00. Motivo: Exam" in inbox
    assert site.rows(select(Notice.text)) == [
        "root cancelled your booking of d1, Mon 1 Mar, 12:00–13:00. Reason: Exam"
    ]
    assert any(text.startswith("Cancelled the booking") for text in site.rows(select(Event.text)))


def test_a_failing_step_is_named_as_the_scheduler_page_names_it_to_that_reader(site):
    site.apply(campus())
    for card in site.cards():
        site.controls().fail_create(card.uid, times=99)
    site.book(1, "12:00", "13:00")

    site.jump("12:00")
    site.run_until("12:03", step=10)

    root = speaking(site.pages("root"), "es")
    assert "El paso «Crear vGPU» de d1 sigue fallando." in root.get("/inbox").text
    assert "Crear vGPU" in root.get("/admin/scheduler").text


def test_the_api_and_csv_headings_stay_in_english(site):
    site.apply(campus())
    pages = speaking(site.pages("root"), "es")
    pages.post("/language", language="es")
    body = {"desktop": "d1", "start": at("06:00").isoformat(), "end": at("07:00").isoformat()}
    bearer = {"Authorization": f"Bearer {site.token('root')}"}

    refusal = pages.client.post("/api/v1/bookings", json=body, headers=bearer).json

    assert refusal["code"] == "forbid_time"
    assert refusal["detail"].startswith("That start is in the past.")
    assert "Start,End,Person" in pages.get("/admin/bookings?format=csv").text


def test_plurals_and_numbers_follow_the_language():
    with in_language("ca"):
        counted = [ngettext("%(num)s booking", "%(num)s bookings", n) for n in (0, 1, 12000)]
        assert counted == ["0 reserves", "1 reserva", "12.000 reserves"]
        assert format_number(1.25, 2) == "1,25"


def test_stored_text_keeps_a_nodes_own_words_between_ours():
    with in_language("es"):
        assert translate("The booking changed. virsh: no. Not needed.") == (
            "La reserva ha cambiado. virsh: no. No hace falta."
        )
        assert translate("") == ""


@pytest.mark.parametrize(
    ("language", "username"),
    [("es", "root"), ("ca", "t1"), pytest.param("ca", "root", marks=pytest.mark.long)],
)
def test_every_page_opens_in_each_language(site, language, username):
    fill(site)
    pages = speaking(site.pages(username), language)

    found = {path: (page.status_code, language_of(page)) for path, page in crawl(pages.get)}

    assert len(found) > 15
    assert {path: seen for path, seen in found.items() if seen != (200, language)} == {}
