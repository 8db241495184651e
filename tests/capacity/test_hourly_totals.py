"""The totals that a process keeps are always those that the database would give."""

from collections import Counter
from datetime import timedelta
from random import Random

import pytest
from sqlalchemy import delete, event, insert, select, update

from bookables.core.seat_packing import packing_for
from bookables.core.spans import MINUTE, Span
from bookables.db import db, fetch_all, fetch_rows, stop_reading, writing
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card
from bookables.services.capacity import availability, booking_totals, hourly_totals
from tests.support.sites import at, campus, rule

pytestmark = pytest.mark.both_databases

EVERY_COLUMN = booking_totals._query(tuple(booking_totals._COLUMNS))
MORNING = at("09:00")
DAY = Span(at("08:00"), at("23:00"))


@pytest.fixture
def booked(site):
    cards = [{"model": "NVIDIA A40", "profiles": ["A40-24Q"]}]
    nodes = [{"name": f"n{n}", "uri": "simulated", "simulated_cards": cards} for n in (1, 2)]
    site.apply(campus(profile="A40-24Q", nodes=nodes, rules=[rule(forbid_time=0)]))
    for number, start, end in [(1, "10:00", "11:00"), (2, "10:59", "12:05"), (3, "14:30", "15:00")]:
        site.book(number, start, end)
    with site.app.app_context():
        yield site


def some_span(random, longest):
    start = (
        MORNING + random.choice([1, 60]) * random.randrange(10) * random.choice([1, 1, 7]) * MINUTE
    )
    return Span(start, start + random.randrange(1, longest) * MINUTE)


def changes(random):
    """Statements that no service knows of, as another server or an admin's SQL would send."""
    key, card = random.choice(fetch_all(select(Booking.id))), random.choice([1, 2])
    span, yes = some_span(random, 180), random.random() < 0.7
    booking, its_card = update(Booking).filter_by(id=key), update(Card).filter_by(id=card)
    desktop = update(Desktop).filter_by(id=random.choice([1, 2, 3]))
    row = db.session.execute(select(Booking.__table__).filter_by(id=key)).one()._asdict()
    new = max(fetch_all(select(Booking.id))) + 1
    return [
        [booking.values(starts_at=span.start, ends_at=span.end)],
        [booking.values(state="confirmed" if yes else "cancelled")],
        [booking.values(priority=random.randrange(9), memory_mib=random.randrange(9))],
        [insert(Booking).values(row | {"id": new}), insert(Seat).values(booking_id=new, card_id=1)],
        [insert(Seat).values(booking_id=key, card_id=card)],
        [update(Seat).filter_by(booking_id=key).values(card_id=card)],
        [delete(Seat).filter_by(booking_id=key, card_id=card)],
        [desktop.values(gpu_count=random.randint(1, 4))],
        [desktop.values(purpose=random.choice(Desktop.purpose.type.enums))],
        [its_card.values(present=yes)],
        [its_card.values(removed=not yes)],
        [its_card.values(obstacle=None if yes else "It is faulty.")],
        [its_card.values(node_id=random.choice([1, 2]))],
    ]


def test_kept_totals_equal_the_query_after_any_change(booked):
    random, answers = Random(1), set()
    for _ in range(200):
        statements = random.choice(changes(random))
        stop_reading()
        with db.engine.begin() as other:
            for statement in statements:
                other.execute(statement)
        for window, since in [
            (DAY, DAY.start),
            (some_span(random, 600), some_span(random, 2).start),
        ]:
            plain = fetch_rows(EVERY_COLUMN, start=window.start, end=window.end, since=since)
            kept = hourly_totals.rows_of(EVERY_COLUMN, window, since)
            assert Counter(kept) == Counter(map(tuple, plain)), statements
            answers.add(frozenset(kept))
    assert len(answers) > 100


def test_only_the_hour_of_a_changed_booking_is_read_again(booked):
    def spans_read():
        found = []

        def note(_connection, statement, _many, values, _options):
            if statement is EVERY_COLUMN:
                found.append(Span(values["since"], values["end"]))

        stop_reading()
        event.listen(db.session.connection(), "before_execute", note)
        hourly_totals.rows_of(EVERY_COLUMN, DAY, DAY.start)
        stop_reading()
        return found

    with writing():
        db.session.execute(update(Booking).values(priority=2))
    spans_read()
    assert spans_read() == []
    with writing():
        db.session.execute(update(Booking).filter_by(id=3).values(priority=3))
    assert spans_read() == [Span(at("14:00"), at("15:00"))]


def test_a_dry_run_sees_its_own_changes_and_nobody_else_does(booked):
    def least_free():
        owner = db.session.get_one(Desktop, 1).owner
        return min(free for _, free in availability.free_seats_of_profile(owner, "A40-24Q", DAY))

    assert least_free() == 2
    with writing(dry_run=True):
        db.session.execute(update(Booking).values(state="cancelled"))
        assert least_free() == 4
    assert least_free() == 2


def test_a_booking_that_moves_during_the_reading_is_counted_once(booked):
    def move(key, start):
        with db.engine.begin() as other:
            times = {"starts_at": at(start), "ends_at": at(start) + timedelta(minutes=30)}
            other.execute(update(Booking).filter_by(id=key).values(times))

    def move_first_to_the_hour_being_read(_connection, statement, _many, _values, _options):
        if statement is EVERY_COLUMN and not moved:
            moved.append(move(1, "14:10"))

    hourly_totals.rows_of(EVERY_COLUMN, DAY, DAY.start)
    stop_reading()
    move(3, "14:20")
    moved = []
    event.listen(db.session.connection(), "before_execute", move_first_to_the_hour_being_read)

    assert len(hourly_totals.rows_of(EVERY_COLUMN, DAY, DAY.start)) == 3
    assert moved


def test_remembered_counts_equal_those_made_afresh(booked):
    # The shades of the present would differ from one call to the next.
    later = Span(MORNING, DAY.end)

    def views():
        stop_reading()
        desktop = db.session.get_one(Desktop, 1)
        return (
            availability.free_seats_of_profile(desktop.owner, "A40-24Q", later),
            availability.calendar_shading(desktop, later),
        )

    random, answers = Random(2), []
    for _ in range(25):
        key, card, span = random.randint(1, 3), random.randint(1, 2), some_span(random, 300)
        with writing():
            moved = update(Booking).filter_by(id=key)
            db.session.execute(moved.values(starts_at=span.start, ends_at=span.end))
            db.session.execute(
                update(Card).filter_by(id=card).values(present=random.random() < 0.7)
            )
        answers.append(views())
        packing_for.cache_clear()
        with writing():
            # Under the write lock no kept total is used.
            desktop = db.session.get_one(Desktop, 1)
            plain = availability.free_seats_of_profile(desktop.owner, "A40-24Q", later)
            assert answers[-1] == (plain, availability.calendar_shading(desktop, later))
    assert {each.shade for _, shades in answers for each in shades} >= {"free", "full"}
