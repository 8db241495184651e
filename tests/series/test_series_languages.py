import pytest

from tests.series.test_calendar_feeds import events, facts, fetch
from tests.support.teaching import book_class, close_site, dates, school

SPANISH = {"Accept-Language": "es"}


@pytest.fixture
def pages(site):
    site.apply(school())
    close_site(site, "2027-03-16", "Falles")
    book_class(site, name="CAD", last_day="2027-03-23")
    return site.pages("t1")


def test_why_a_date_is_left_out_is_stored_in_english_and_read_in_any_language(site, pages):
    pages.post("/language", language="es")
    pages.post("/dates/2/cancel", scope="one")
    shown = pages.get("/classes/1").text
    assert "El sitio está cerrado: Falles." in shown
    assert "Cancelada por Teacher 1." in shown
    notes = [one["note"] for one in dates(site)]
    assert notes == [None, "Cancelled by Teacher 1.", "The site is closed: Falles.", None]


def test_a_feed_is_in_its_owner_s_language_and_keeps_its_versions(site, pages):
    site.api("t1", "DELETE", "/dates/2")
    pages.post("/language", language="ca")
    addresses = [site.api(name, "POST", "/classes/1/feed")[1]["url"] for name in ("t1", "s01")]
    cancelled = [facts(events(fetch(site, url, headers=SPANISH))[1]) for url in addresses]
    assert [(event["summary"], event["sequence"]) for event in cancelled] == [
        *(("Cancel·lada: CAD", "0"), ("Cancelled: CAD", "0"))
    ]
