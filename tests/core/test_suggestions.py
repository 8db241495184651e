from datetime import UTC, datetime, timedelta

from bookables.core.admission import Situation
from bookables.core.ledger import CardOffer, Demand, Hold, Ledger, Spot
from bookables.core.placement import RoomFinder
from bookables.core.priorities import RuleTerms
from bookables.core.spans import MINUTE, Span
from bookables.core.suggestions import nearest_times

NOON = datetime(2030, 1, 9, 12, tzinfo=UTC)
BOTH = frozenset([1, 2])
DEMANDS = (Demand("whole", BOTH),)
DISTANCE = timedelta(hours=8)


def span(start, end):
    return Span(NOON + start * MINUTE, NOON + end * MINUTE)


def ledger_of(bookings, *, fixed=False):
    """Each booking is a card's id, and its start and end in minutes from noon."""
    holds = [
        Hold(key, "whole", span(start, end), 1, (Spot(card),), usable=BOTH, fixed=fixed)
        for key, (card, start, end) in enumerate(bookings, 1)
    ]
    return Ledger([CardOffer(key, 1, {"whole": 1}) for key in sorted(BOTH)], holds)


def offered(ledger, max_items=1000):
    """Returns the starts that are offered for two hours from noon, in minutes from noon."""
    rule = RuleTerms(1, "rule", "default", 1, forbid_time=0, max_time=120, max_items=max_items)
    spans = [hold.span for hold in ledger.holds]
    situation = Situation(NOON - timedelta(days=2), rule, ledger, DEMANDS, rule_spans=spans)
    room = RoomFinder(ledger, span(0, 120).widened(DISTANCE))
    times = nearest_times(situation, room, span(0, 120), (timedelta(), DISTANCE))
    return [(time.start - NOON) // MINUTE for time in times]


def taking_turns():
    """One card is free at every moment, but neither is free for two hours until 19:05."""
    return [(n % 2 + 1, 60 * n + 5, 60 * n + 65) for n in range(-10, 8)]


def test_a_free_seat_is_found_beyond_hours_that_only_look_free():
    assert offered(ledger_of(taking_turns(), fixed=True)) == [425, 455]


def test_a_time_is_offered_where_moving_bookings_makes_room():
    assert offered(ledger_of(taking_turns())) == [0, -30, 30]


def test_the_offers_avoid_the_time_in_which_the_rule_is_full():
    assert offered(ledger_of([(1, -200, 45)]), max_items=1) == [45, 75, 105]


def test_one_try_leaves_nothing_behind_for_the_next():
    room = RoomFinder(ledger_of([(1, 0, 60), (2, 60, 120)]), span(0, 120))
    for _ in range(3):
        assert not room.has_room(DEMANDS, span(0, 120), moving=False)
        assert room.has_room(DEMANDS, span(0, 120), moving=True)


def test_room_does_not_count_if_it_needs_a_move_that_a_booking_could_not_make():
    days = 3 * 24 * 60
    room = RoomFinder(ledger_of([(1, -days, 60), (2, 60, days)]), span(0, 120))
    assert not room.has_room(DEMANDS, span(0, 120), moving=True)
