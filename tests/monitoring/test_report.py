"""The report of hours, costs and storage, with its prices and terms."""

from datetime import date
from decimal import Decimal

import pytest
from sqlalchemy import select, update

from bookables.core.i18n import in_language
from bookables.db import db, writing
from bookables.models.bookings import Booking, GpuSession
from bookables.models.notices_and_events import Event
from bookables.models.people import User
from bookables.services.admin.demo import set_up_demo
from bookables.services.admin.leavers import erasing
from bookables.services.admin.sitefile.schema import BadSiteFile
from bookables.services.desktops import desktop_limits
from bookables.services.monitoring import prices
from bookables.services.people import users
from tests.support.forms import error_beside
from tests.support.sites import at, campus
from tests.support.teaching import book_class, school

PROFILE = "A40-4Q"
GROUPINGS = ("category", "group", "profile", "class", "person")
SPRING = {"name": "Spring", "first_day": "2027-02-01", "last_day": "2027-06-30"}


def priced(site, price="1.00"):
    site.apply(campus(profile=PROFILE))
    site.apply({"currency": "eur", "resources": [{"profile": PROFILE, "price": price}]})


def use(site, number, start, end):
    """Books and runs a session, and gives it exactly the booking's times."""
    booking = site.book(number, start, end)
    site.jump(start)
    site.jump(end)
    site.run_until(f"{end}:30")
    assert site.state(booking) == "finished"
    change(site, GpuSession, {"booking_id": booking}, started_at=at(start), ended_at=at(end))
    return booking


def change(site, model, which, **values):
    with site.app.app_context(), writing():
        db.session.execute(update(model).filter_by(**which).values(**values))


def report(site, query="", username="root"):
    status, body = site.api(username, "GET", f"/report?{query}")
    assert status == 200, body
    return body


def figures(rows):
    return {row["name"]: (row["booked"], row["used"], row["cost"]) for row in rows}


@pytest.mark.both_databases
def test_a_session_is_split_at_the_sites_midnight_and_its_parts_add_up(site):
    # Each half costs 0.125, so rounding them apart would give a cent too many.
    priced(site, 0.125)
    use(site, 1, "2027-03-31 23:00", "2027-04-01 01:00")
    late = use(site, 2, "2027-04-30 23:00", "2027-05-01 00:00")
    change(site, GpuSession, {"booking_id": late}, ended_at=at("2027-05-01 03:00"))
    site.apply({"terms": [SPRING]})

    months = report(site, "from=2027-03&to=2027-05")
    assert figures(month["total"] | month for month in months["periods"]) == {
        "Mar 2027": (1, 1, "0.13"),
        "Apr 2027": (2, 2, "0.25"),
        # The node was slow to release this GPU, which counts as use but costs nothing.
        "May 2027": (0, 3, None),
    }
    assert months["total"] == report(site, "per=term")["total"]
    assert months["total"] == {"booked": 3, "used": 6, "cost": "0.38", "storage_gib": 0}


def test_a_session_keeps_the_price_at_which_it_began(site):
    site.apply(campus(profile=PROFILE))
    use(site, 1, "09:00", "10:00")
    assert "currency" in site.api("root", "PATCH", "/prices", prices={PROFILE: "2"})[1]["fields"]
    site.api("root", "PATCH", "/prices", currency="USD", prices={PROFILE: "2"})
    site.api("root", "PATCH", "/prices", currency="EUR")
    site.book(2, "11:00", "13:00")
    site.jump("11:00")
    site.apply({"resources": [{"profile": PROFILE, "name": "CAD", "price": "10.5"}]})
    use(site, 3, "11:30", "12:00")
    removed = site.api("root", "PATCH", "/prices", prices={PROFILE: None})[1]

    costs = {row["code"]: row["cost"] for row in report(site, "by=person")["rows"]}
    assert costs == {"u1": None, "u2": "2.02", "u3": "5.25"}
    assert removed == {"currency": "EUR", "prices": {PROFILE: None}}
    assert site.api("root", "PATCH", "/prices", currency="USD")[0] == 422
    assert "Price: 2.00 EUR → 10.50 EUR" in site.rows(select(Event.changes_text))


def test_a_desktop_that_runs_into_its_next_booking_gets_that_days_price(site):
    priced(site)
    first = site.book(1, "09:00", "10:00")
    site.book(1, "10:00", "11:00")
    site.jump("09:00")
    site.api("root", "PATCH", "/prices", prices={PROFILE: "3"})
    site.jump("10:00")
    site.run_until("10:00:30")
    assert site.rows(select(Booking.end_reason).filter_by(id=first)) == ["continued"]
    assert site.rows(select(GpuSession.price).order_by(GpuSession.id)) == [1, 3]


def test_someone_who_no_longer_teaches_no_longer_sees_their_students_hours(site):
    site.apply(school(1))
    book_class(site, last_day="2027-03-02")
    site.jump("2027-03-02 09:00")
    assert [row["code"] for row in report(site, "by=person", "t1")["rows"]] == ["s01"]
    site.apply({"users": [{"username": "t1", "role": "user"}]})
    assert report(site, "by=person", "t1")["rows"] == []


def test_each_role_sees_its_own_share_and_erased_people_have_no_name(site):
    priced(site)
    site.apply(
        {
            "users": [
                {"username": "u1", "name": "=Ada", "category": "art", "groups": ["cad", "film"]},
                {"username": "u2", "category": "law"},
                {"username": "u3", "category": "law"},
                {"username": "boss", "role": "manager", "category": "art"},
            ]
        }
    )
    for number, start, end in [(1, "09:00", "10:00"), (2, "11:00", "13:00"), (3, "14:00", "17:00")]:
        use(site, number, start, end)

    assert figures(report(site, "by=group")["rows"]) == {
        "(No group)": (5, 5, "5.00"),
        "cad": (1, 1, "1.00"),
        "film": (1, 1, "1.00"),
    }
    assert figures(report(site, "", "boss")["rows"]) == {"art": (1, 1, "1.00")}
    assert figures(report(site, "by=person", "u2")["rows"]) == {"u2": (2, 2, "2.00")}
    assert site.api("u2", "GET", "/report?by=category")[0] == 403
    own = site.pages("u1").get("/report?by=person&format=csv").text
    assert own.splitlines()[1:] == ["'=Ada,u1,1.0,1.0,1.00,0"]
    token = {"Authorization": f"Bearer {site.token('u1')}"}
    client = site.app.test_client()
    assert client.get("/api/v1/report.csv?by=person", headers=token).text == own
    split = client.get("/api/v1/report.csv?split=true", headers=token).text
    assert split.splitlines()[1:] == ["Mar 2027,2027-03-01,2027-03-31,A40-4Q,A40-4Q,1.0,1.0,1.00"]

    with site.app.app_context():
        for username in ("u2", "u3"):
            erasing.erase(users.get_user("root"), users.get_user(username).id)
    assert figures(report(site)["rows"])["law"] == (5, 5, "5.00")
    unnamed, _ = report(site, "by=person")["rows"]
    assert (unnamed["name"], unnamed["code"], unnamed["cost"]) == ("(Erased people)", "", "5.00")


@pytest.mark.slow
@pytest.mark.both_databases(long=True)
def test_the_demos_totals_agree_in_every_grouping_and_a_teacher_sees_their_class(site):
    with site.app.app_context():
        set_up_demo()
        everyone = db.session.scalars(select(User)).all()
        storage = sum(desktop_limits.usage_of(user).disk_gib for user in everyone)
        teacher = users.get_user("teacher").id
    found = {by: report(site, f"by={by}", "admin") for by in GROUPINGS}
    total = found["class"]["total"]

    assert total["storage_gib"] == storage > 0 and Decimal(total["cost"]) > 100
    for by, each in found.items():
        assert each["total"] == total
        if by != "group":
            assert sum(Decimal(row["cost"] or 0) for row in each["rows"]) == Decimal(total["cost"])
            assert sum(row["storage_gib"] for row in each["rows"]) == storage
    everyones, teachers = (
        figures(r["rows"]) for r in (found["class"], report(site, "by=class", "teacher"))
    )
    assert teachers["CAD 101"] == everyones["CAD 101"]
    own = site.rows(select(Booking).filter_by(owner_id=teacher, course_id=None))
    assert 0 < teachers["(Outside classes)"][0] <= 2 * len(own)
    page = site.pages("admin").get("/report?by=person&per=term").text
    assert "Autumn 2026" in page and "All others" in page


def test_bad_prices_save_nothing_and_a_page_left_open_undoes_nothing(site):
    priced(site)
    pages, path = site.pages("root"), "/admin/report/prices"
    for text in ("-1", "1,20", "0.00001", "1e3", "NaN", "1000001"):
        answer = pages.post(path, currency="GBP", **{"price-1": text})
        assert error_beside(answer, "price-1") and f'value="{text}"' in answer.text
    assert error_beside(pages.post(path, currency="XQZ"), "currency")
    assert "Saved the prices" in pages.post(path, **{"price-1": "3", "was-price-1": "3"}).text
    assert site.api("u1", "GET", "/prices")[1] == {"currency": "EUR", "prices": {PROFILE: "1.00"}}
    with pytest.raises(BadSiteFile, match="key 'price': Give a price"):
        site.apply({"resources": [{"profile": PROFILE, "price": -2}]})
    with site.app.app_context(), in_language("es"):
        shown = [prices.format_money(Decimal(text)) for text in ("12345.50", "0.085")]
    assert shown == ["12.345,50\xa0€", "0,085\xa0€"]


def test_terms_cannot_overlap_but_a_site_file_can_move_their_boundary(site):
    site.apply(campus(people=0))
    pages, path = site.pages("root"), "/admin/report/terms"
    assert "No terms yet" in pages.get("/report?per=term").text
    assert "Saved the term" in pages.post(path, **SPRING).text
    autumn = {"name": "Autumn", "first_day": "2026-09-01", "last_day": "2027-02-01"}
    assert "overlaps “Spring”" in error_beside(pages.post(path, **autumn), "last_day")
    moved = {"terms": [autumn, SPRING | {"first_day": date(2027, 2, 2)}]}
    assert site.apply(moved).changed == ["term Autumn", "term Spring"]
    assert site.apply(moved).changed == []
    assert site.api("root", "PATCH", "/terms/1", last_day="2027-01-01")[0] == 422

    assert [term["name"] for term in report(site, "per=term")["periods"]] == ["Autumn", "Spring"]
    assert site.api("root", "DELETE", "/terms/2")[0] == 204
    stale = pages.get("/report?per=term&from=2&to=1")
    assert stale.status_code == 422 and "There is no such term." in stale.text
    for query in ("from=2027-13", "from=2027-03&to=2027-02", "from=2001-01", "to=9999-12"):
        assert site.api("root", "GET", f"/report?{query}")[0] == 422
