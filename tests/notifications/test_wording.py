"""What notices, events and mail say, in which time zone, and how the event log is searched."""

from urllib.parse import urlencode

import pytest
from sqlalchemy import select

from bookables.db import db
from bookables.models.deliveries import Delivery
from bookables.services.notifications import mail
from bookables.services.people import campus_servers
from tests.support.sites import at, campus, rule
from tests.support.teaching import book_class, school

URGENT = rule("urgent", priority=800, forbid_time=0, max_time=600, share={"users": ["u2"]})


def items(site, username, path):
    return site.api(username, "GET", path)[1]["items"]


def displace_u1(site):
    site.apply(campus(people=2))
    site.apply({"rules": [URGENT]})
    booking = site.book(1, "12:00", "13:00")
    site.book(2, "12:00", "13:00", displace=True)
    return booking


def move_to_tokyo(site, username):
    assert site.api(username, "PATCH", "/me", timezone="Asia/Tokyo")[0] == 200


def turn_mail_on(site, *usernames):
    """No sender runs in these tests, so nothing connects to the server."""
    site.apply(
        {"users": [{"username": name, "email": f"{name}@campus.test"} for name in usernames]}
    )
    server = {
        "host": "127.0.0.1",
        "sender": "gpu@campus.test",
        "site_url": "https://gpu.campus.test",
    }
    assert site.api("root", "PATCH", "/settings/mail", enabled=True, **server)[0] == 200


def mail_to(site, username, kind):
    with site.app.app_context():
        queued = db.session.scalars(select(Delivery).filter_by(kind=kind))
        (delivery,) = (each for each in queued if each.user.username == username)
        server = campus_servers.load(campus_servers.Mail)
        return mail.compose(server, delivery.user, [delivery]).get_content()


def test_an_old_notice_follows_its_reader_into_a_new_zone(site):
    displace_u1(site)
    (before,) = items(site, "u1", "/notices")
    move_to_tokyo(site, "u1")

    (after,) = items(site, "u1", "/notices")
    assert "d1, Mon 1 Mar, 12:00–13:00, has lost its seat" in before["text"]
    assert "d1, Mon 1 Mar, 20:00–21:00, has lost its seat" in after["text"]
    # The times that it offers move too.
    assert "11:00–12:00" in before["text"]
    assert "19:00–20:00" in after["text"]
    assert after["message"] == before["message"]
    assert after["message"]["key"] == "booking.displaced"
    assert after["message"]["values"]["span"] == {
        "span": [at("12:00").isoformat(), at("13:00").isoformat()]
    }
    pages = site.pages("u1")
    assert after["text"] in pages.get("/inbox").text
    assert after["text"] in pages.get("/inbox?format=csv").text


def test_events_their_changes_and_notify_tasks_are_in_the_reader_s_zone(site):
    site.apply(campus(people=1))
    booking = site.book(1, "12:00", "13:00")
    site.api("root", "PATCH", f"/bookings/{booking}", end=at("14:00").isoformat())
    move_to_tokyo(site, "root")

    booked, extended = items(site, "root", f"/events?booking_id={booking}")
    assert booked["text"] == "Booked d1, Mon 1 Mar, 20:00–21:00"
    assert extended["changes"] == {"time": ["Mon 1 Mar, 20:00–21:00", "Mon 1 Mar, 20:00–22:00"]}
    (task,) = items(site, "root", "/tasks?kind=notify")
    assert task["note"] == "root changed your booking to d1, Mon 1 Mar, 20:00–22:00."
    pages = site.pages("root")
    paths = ("/admin/events", "/admin/events?format=csv", "/admin/scheduler?tab=all")
    for path in (*paths, f"/bookings/{booking}"):
        page = pages.get(path).text
        assert "20:00–22:00" in page, path
        assert "12:00–1" not in page, path


def test_the_end_of_a_share_is_logged_as_a_time(site):
    site.apply(campus(people=1))
    share = {"users": ["u1"], "expires": {"user:u1": at("15:00").isoformat()}}
    assert site.api("root", "POST", "/pools", name="lab", share=share)[0] == 201
    move_to_tokyo(site, "root")

    (event,) = items(site, "root", "/events?q=pool")
    assert event["changes"]["share"] == [[], ["User u1 until Mon 1 Mar, 23:00"]]


def test_every_event_of_a_booking_names_its_owner_desktop_and_time(site):
    displaced = displace_u1(site)
    site.jump("12:00")
    site.run_until("13:01", step=1200)

    logged = [event for event in items(site, "root", "/events") if event["booking_id"]]
    assert {event["message"]["key"].removeprefix("booking_event.") for event in logged} >= {
        *("booked", "displaced", "began", "ended")
    }
    for event in logged:
        number = 1 if event["booking_id"] == displaced else 2
        assert event["about"] == f"u{number}"
        assert f"d{number}, Mon 1 Mar, 12:00–13:00" in event["text"]


@pytest.mark.both_databases
def test_the_log_is_searched_by_names_and_by_changed_values(site):
    site.apply(campus(people=2))
    site.api("root", "PATCH", "/users/2", name='Ana "Ani" Núñez')
    site.api("root", "PATCH", "/users/2", name="Ana Ibáñez")
    site.book(1, "12:00", "13:00")
    pages = site.pages("root")

    def found(words):
        query = urlencode({"q": words})
        texts = [event["text"] for event in items(site, "root", f"/events?{query}")]
        rows = pages.get(f"/admin/events?format=csv&{query}").text.splitlines()[1:]
        assert len(rows) == len(texts)
        return texts

    assert found("Núñez") == found("núñez") == found('"Ani"') == ["Changed the user u1"] * 2
    assert "Booked d1, Mon 1 Mar, 12:00–13:00" in found("Ibáñez")
    assert found("booked d1") == ["Booked d1, Mon 1 Mar, 12:00–13:00"]
    assert found("u00fa") == found("booking_event") == []


def test_a_student_whose_seat_is_displaced_is_offered_no_other_time(site):
    site.apply(school(1, profile="A40-48Q"))
    site.apply({"rules": [URGENT]})
    book_class(site, profile="A40-48Q", last_day="2027-03-02")
    turn_mail_on(site, "s01", "t1")

    site.book(2, "2027-03-02 09:00", "2027-03-02 10:00", displace=True)

    (notice,) = site.notices("s01", "displaced")
    assert notice.endswith(
        "It comes back by itself if a seat frees up. Your teacher has been told."
    )
    assert f"{notice}\nhttps://gpu.campus.test/bookings/1\n" in mail_to(site, "s01", "displaced")
    assert "Book another time" not in site.pages("s01").get("/bookings/1").text
    assert "https://gpu.campus.test/classes/1\n" in mail_to(site, "t1", "displaced")


def test_the_mail_for_a_move_names_the_date_that_moved_and_links_to_the_class(site):
    site.apply(school(1))
    book_class(site)
    turn_mail_on(site, "s01")
    move_to_tokyo(site, "s01")

    assert site.api("t1", "PATCH", "/dates/2", day="2027-03-10")[0] == 200

    body = mail_to(site, "s01", "changed")
    assert (
        "Teacher 1 moved a date of CAD. Tue 9 Mar, 17:00–19:00 is now Wed 10 Mar, 17:00–19:00.\n"
        "https://gpu.campus.test/classes/1\n"
    ) in body
    assert "Times are in Asia/Tokyo." in body
    pages = site.pages("s01")
    assert 'href="/classes/1"' in pages.get("/inbox?q=moved").text
    assert pages.get("/classes/1").status_code == 200
