"""What the server gives to pages that refresh themselves."""

import re

from tests.support.sites import campus, rule


def words_of(response):
    return " ".join(re.sub(r"<[^>]+>", " ", response.text).split())


def test_pages_with_changing_state_refresh_whole_and_forms_do_not(site):
    site.apply(campus())
    site.work()
    site.book(1, "10:00", "11:00")
    pages = site.pages("root")
    whole = ["/", "/inbox", "/bookings/1", "/desktops/1", "/admin/capacity?tab=fleets/1"]
    whole += [f"/desktops/1/{page}" for page in ("console", "calendar")]

    for path in whole:
        assert f'data-address="{path}"' in pages.get(path).text, path
    refused = pages.post("/desktops/2/launch", minutes=240).text
    assert 'data-address="/desktops/2/launch?minutes=240"' in refused
    assert 'data-banner="/status/banner"' in pages.get("/desktops/new").text


def test_a_refresh_leaves_messages_for_the_next_page(site):
    site.apply(campus())
    booking, pages = site.book(1, "10:00", "11:00"), site.pages("u1")
    pages.client.post(f"/bookings/{booking}/end", data={"csrf_token": pages.csrf_token()})

    pages.get("/", headers={"X-Refresh": "1"})

    assert "The booking is cancelled." in pages.get("/").text
    assert "The booking is cancelled." not in pages.get("/").text


def test_bookings_without_a_seat_and_their_notices_are_shown_until_they_are_over(site):
    chief = rule("Chief", priority=9, forbid_time=0, max_time=600, share={"users": ["u2"]})
    site.apply(campus(rules=[rule(forbid_time=0, max_time=600), chief]))
    site.book(1, "10:00", "11:00")
    site.book(2, "10:00", "13:00", displace=True)
    site.book(1, "12:00", "13:00", wait=True)
    pages = site.pages("u1")

    for path in ("/", "/desktops/1"):
        listed = "Mon 1 Mar, 10:00–11:00 Displaced Mon 1 Mar, 12:00–13:00 Waiting"
        assert f"Next booking {listed}" in words_of(pages.get(path))
    assert f"Coming bookings {listed}" in words_of(pages.get("/desktops/1"))
    assert words_of(pages.get("/status/banner")).count("1 unread") == 2
    site.jump("11:00")
    assert "Next booking Mon 1 Mar, 12:00–13:00 Waiting" in words_of(pages.get("/"))
