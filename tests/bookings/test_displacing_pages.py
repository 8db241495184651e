"""Displacing and waiting on the pages, and the export of demand."""

from click.testing import CliRunner

from bookables.cli.replay import replay
from tests.support.sites import DAY, campus, rule

TIMES = {"start": f"{DAY}T12:00", "end": f"{DAY}T13:00"}


def contested(site):
    chief = rule("chiefs", priority=800, forbid_time=0, share={"users": ["u3"]})
    site.apply(campus(rules=[rule(forbid_time=0), chief]))
    return site.book(1, "12:00", "13:00")


def shades(site, pages, desktop):
    path = f"/desktops/{site.row_id(desktop)}/calendar/events?start={DAY}&end=2027-03-02"
    return [e["classNames"][0] for e in pages.get(path).json if e["start"] == TIMES["start"]]


def test_the_calendar_shows_and_confirms_displacing(site):
    held, chief = contested(site), site.pages("u3")
    calendar = f"/desktops/{site.row_id('d3')}/calendar"
    assert shades(site, chief, "d3") == ["shade-displace"]

    assert "Displace 1 booking and book" in chief.post(calendar, **TIMES).text
    assert site.state(held) == "confirmed"
    assert "Booked d3" in chief.post(calendar, **TIMES, choice="displace").text

    holder = site.pages("u1")
    page = holder.get(f"/bookings/{held}").text
    assert "number 1 in line" in page
    assert "Book Mon 1 Mar, 13:00–14:00" in page
    assert shades(site, holder, "d1") == ["shade-full", "booking-displaced"]


def test_a_refused_person_joins_and_leaves_the_waiting_list(site):
    held, pages = contested(site), site.pages("u2")
    calendar = f"/desktops/{site.row_id('d2')}/calendar"

    assert "Join the waiting list" in pages.post(calendar, **TIMES).text
    assert "d2 is on the waiting list" in pages.post(calendar, **TIMES, choice="wait").text
    assert "The booking is cancelled" in pages.post(f"/bookings/{held + 1}/end").text
    assert "Automatic" in site.pages("u1").get(f"/bookings/{held}").text


def test_an_admin_exports_demand_and_replays_it_on_more_cards(site, tmp_path):
    contested(site)
    for end in ("13:00", "13:00", "12:30"):
        site.refusal(2, "12:00", end)

    assert site.pages("u1").get("/admin/demand.csv").status_code == 403
    (path := tmp_path / "demand.csv").write_text(site.pages("root").get("/admin/demand.csv").text)

    one, two = (CliRunner().invoke(replay, [str(path), f"--cards=NVIDIA A40={n}"]) for n in (1, 2))
    assert one.stdout == "id,accepted,cards\nbooked-1,yes,0:1\nrefused-1,no,\n"
    assert two.stdout == "id,accepted,cards\nbooked-1,yes,0:1\nrefused-1,yes,1:1\n"
