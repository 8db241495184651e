"""Moving, displacing, waiting and healing, on a whole site."""

from datetime import datetime

import pytest
from sqlalchemy import delete, select, update

from bookables.core.admission import StartKind
from bookables.core.spans import Span
from bookables.db import db, fetch_all, is_writing, writing
from bookables.errors import Refused
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card
from bookables.models.plans import Plan
from bookables.services.bookings import new_booking, reseating, seat_reservation
from bookables.services.capacity.seat_request import Request
from bookables.services.people import users
from tests.support.sites import at, campus, rule

# The tests of what the planner alone decides are marked `sqlite_only`: one database is enough.
pytestmark = pytest.mark.both_databases(long=True)

TOMORROW = ("2027-03-02 10:00", "2027-03-02 11:00")


def ranked(people=4, **more):
    """u1 and u2 have priority 300, u3 has 800, and the rest have 1."""
    limits = {"forbid_time": 0, "max_time": 600}
    rules = [
        rule(**limits),
        rule("staff", priority=300, share={"users": ["u1", "u2"]}, **limits),
        rule("chiefs", priority=800, share={"users": ["u3"]}, **limits),
    ]
    return campus(people=people, rules=rules, **more)


def cards_of(site, booking):
    return site.rows(select(Seat.card_id).filter_by(booking_id=booking))


def block(site, card_id, start, end):
    with site.app.app_context(), writing():
        db.session.add(Plan(card_id=card_id, starts_at=at(start), ends_at=at(end), batch="b"))
        return reseating.reseat([card_id], "The card is in maintenance.")


def book_class(site, numbers, start, end, **options):
    with site.app.app_context():
        teacher = users.get_user("u3")
        members = select(Desktop).where(Desktop.name.in_([f"d{number}" for number in numbers]))
        span = Span(at(start), at(end))
        request = Request(fetch_all(members), span, StartKind.CHOSEN, organiser=teacher)
        reserver = seat_reservation.SeatReserver(**options)
        while True:
            with writing():
                if reservation := reserver.reserve(request):
                    return [made.id for made in new_booking.create(teacher, request, reservation)]
            reserver.plan()


@pytest.mark.sqlite_only
def test_a_running_desktop_extends_and_the_next_booking_moves(site):
    site.apply(campus(cards=2))
    running, later = site.book(1, "10:00", "12:00"), site.book(2, "12:00", "14:00")
    card = cards_of(site, running)
    assert cards_of(site, later) == card
    site.jump("10:00")
    device = site.desktop(1)["gpus"]

    assert site.change(1, running, end="13:00")[0] == 200

    assert cards_of(site, running) == card != cards_of(site, later)
    site.jump("12:00")
    assert (site.desktop(1)["gpus"], site.desktop(2)["state"]) == (device, "running")


def test_a_higher_priority_confirms_and_displaces_and_the_holder_is_restored(site):
    site.apply(ranked())
    held = site.book(1, *TOMORROW)

    assert site.refusal(2, *TOMORROW, displace=True)["code"] == "no_capacity"
    preview = site.refusal(3, *TOMORROW)
    assert (preview["code"], preview["displaces"]) == ("would_displace", 1)
    assert site.state(held) == "confirmed"
    waiting = site.book(2, *TOMORROW, wait=True)
    taken = site.book(3, *TOMORROW, displace=True)

    assert site.state(held) == "displaced"
    (notice,) = site.notices("u1", "displaced")
    assert "09:00–10:00" in notice
    assert "11:00–12:00" in notice
    site.api("u3", "DELETE", f"/bookings/{taken}")
    assert (site.state(held), site.state(waiting)) == ("confirmed", "waiting")
    assert len(site.notices("u1", "restored")) == 1
    site.jump(TOMORROW[0])
    assert site.desktop(1)["state"] == "running"


@pytest.mark.sqlite_only
def test_nobody_is_displaced_beside_a_free_seat_or_shortly_before_their_start(site):
    site.apply(ranked(cards=2))
    held = [site.book(1, *TOMORROW), site.book(3, *TOMORROW, displace=True)]
    held += [site.book(1, "09:00", "10:00"), site.book(2, "09:00", "10:00")]

    assert site.refusal(3, "09:00", "10:00", displace=True)["code"] == "no_capacity"
    assert {site.state(booking) for booking in held} == {"confirmed"}


def test_a_class_gets_all_of_its_seats_or_none_and_loses_only_those_needed(site):
    document = ranked(people=7, cards=2)
    document["nodes"].append(campus()["nodes"][0] | {"name": "node-2"})
    site.apply(document)
    site.apply({"users": [{"username": "u3", "role": "teacher"}]})
    held = [site.book(number, *TOMORROW) for number in (1, 2, 3)]

    with pytest.raises(Refused, match="There are not 3 seats free"):
        book_class(site, (5, 6, 7), *TOMORROW, displace=True)
    assert site.rows(select(Booking.state)) == ["confirmed"] * 3

    site.api("u3", "DELETE", f"/bookings/{held[2]}")
    seats = book_class(site, (5, 6, 7), *TOMORROW, displace=True)
    assert [site.state(booking) for booking in held[:2]] == ["displaced"] * 2
    assert len({card for booking in seats for card in cards_of(site, booking)}) == 3
    block(site, 1, *TOMORROW)
    assert sorted(map(site.state, seats)) == ["confirmed", "confirmed", "displaced"]


@pytest.mark.sqlite_only
def test_a_refusal_offers_three_times_and_other_profiles(site):
    site.apply(campus(also=["A40-4Q", "A40-8Q"]))
    site.apply({"desktops": [{"name": "d1", "owner": "u1", "profile": "A40-4Q"}]})
    site.book(1, "10:00", "12:00")

    refusal = site.refusal(2, "11:00", "12:00")

    starts = [datetime.fromisoformat(time["start"]) for time in refusal["times"]]
    assert starts == [at("12:00"), at("12:30"), at("09:00")]
    assert refusal["profiles"] == ["A40-4Q"]


@pytest.mark.sqlite_only
def test_the_waiting_are_served_by_priority_then_age_within_their_limits(site):
    site.apply(ranked(people=5))
    held = site.book(3, "10:00", "11:00")
    low, old, young = (site.book(number, "10:00", "11:00", wait=True) for number in (4, 1, 2))
    assert site.refusal(4, "10:00", "11:00", wait=True)["code"] == "conflict"

    site.change(3, held, start="12:00", end="13:00")
    assert [site.state(b) for b in (low, old, young)] == ["waiting", "confirmed", "waiting"]
    site.apply({"rules": [{"name": "staff", "max_items": 0}]})
    site.api("u1", "DELETE", f"/bookings/{old}")
    assert [site.state(b) for b in (low, young)] == ["confirmed", "waiting"]

    site.jump("11:01")
    assert (site.state(young), len(site.notices("u2", "missed"))) == ("missed", 1)


@pytest.mark.parametrize("noticed_by", ["a request", "the scheduler"])
@pytest.mark.sqlite_only
def test_lost_capacity_costs_the_lowest_priority_and_comes_back_to_it(site, noticed_by):
    site.apply(ranked(cards=2))
    high, low = site.book(3, "10:00", "11:00"), site.book(4, "10:00", "11:00")

    block(site, cards_of(site, high)[0], "09:00", "12:00")

    assert (site.state(high), site.state(low)) == ("confirmed", "displaced")
    assert "maintenance" in site.notices("u4", "displaced")[0]
    with site.app.app_context(), writing():
        db.session.execute(delete(Plan))
    if noticed_by == "a request":
        assert site.refusal(1, "10:00", "11:00")["code"] == "would_displace"
    else:
        site.work()
    assert site.state(low) == "confirmed"


@pytest.mark.sqlite_only
def test_a_plan_is_made_outside_the_lock_and_not_used_once_stale(site, monkeypatch):
    site.apply(campus(cards=2, people=4))
    site.book(1, "10:00", "11:00")
    first, _ = site.book(2, "11:00", "12:00"), site.book(3, "11:00", "13:00")
    site.api("u2", "DELETE", f"/bookings/{first}")
    plan, locked = seat_reservation.arrange_or_refuse, []

    def plan_and_be_overtaken(*arguments, **options):
        found = plan(*arguments, **options)
        locked.append(is_writing())
        if len(locked) == 1:
            site.book(2, "10:00", "11:00")
        return found

    monkeypatch.setattr(seat_reservation, "arrange_or_refuse", plan_and_be_overtaken)

    assert site.refusal(4, "10:00", "13:00")["code"] == "no_capacity"
    assert locked == [False, False]


@pytest.mark.sqlite_only
def test_sizes_mix_only_where_an_admin_chose_that(site):
    site.apply(campus(profile="A40-4Q", also=["A40-24Q"]))
    site.apply({"desktops": [{"name": "d3", "owner": "u3", "profile": "A40-24Q"}]})
    site.book(1, "10:00", "11:00")
    assert site.refusal(3, "10:00", "11:00")["code"] == "no_capacity"

    with site.app.app_context(), writing():
        db.session.execute(update(Card).values(chosen_mode="memory_slicing"))
        assert len(reseating.reseat([1], "Its mode changed.").moved) == 1
    site.book(2, "10:00", "11:00")
    site.book(3, "10:00", "11:00")

    site.jump("10:00")
    assert sorted(device.slot for device in site.devices()) == [0, 8, 24]
    assert {site.desktop(number)["state"] for number in (1, 2, 3)} == {"running"}


@pytest.mark.sqlite_only
def test_a_change_into_mig_takes_the_changeover_gap(site):
    document = campus(profile="A100-40C")
    profiles = ["A100-40C", "A100-1-5C"]
    document["nodes"][0]["simulated_cards"] = [
        {"model": "NVIDIA A100-PCIE-40GB", "count": 1, "profiles": profiles}
    ]
    document["desktops"][1]["profile"] = profiles[1]
    site.apply(document)
    site.book(1, "10:00", "11:00")

    refusal = site.refusal(2, "11:00", "12:00")

    assert "needs 5 minutes to change its mode" in refusal["detail"]
    assert datetime.fromisoformat(refusal["nearest"]["start"]) == at("11:05")
    assert site.ask(2, "11:05", "12:00")[0] == 201
