"""A long waiting list costs other bookings little, and still gets freed seats first."""

import pytest

from bookables.services.bookings import seat_reservation, waiting_list
from tests.support.locks import counting
from tests.support.sites import at, campus, rule

LAB = rule("lab", priority=5, forbid_time=0, max_time=600, max_items=1, share={"groups": ["lab"]})


def lab_site(members):
    """u1 is under the default rule. u2 and the next `members` are under one that allows 1 item."""
    document = campus(profile="A40-4Q", people=members + 2)
    for user in document["users"][2:]:
        user["groups"] = ["lab"]
    return document | {"rules": [*document["rules"], LAB]}


def cost_of_booking(site, number, start="10:00", end="11:00"):
    """Books and cancels, and returns the queries and locks that the booking took."""
    site.token(f"u{number}")
    with counting(site) as counts:
        made = site.book(number, start, end)
    assert site.api(f"u{number}", "DELETE", f"/bookings/{made}")[0] == 204
    return counts


def test_people_waiting_on_max_items_are_not_tried_for_a_booking_under_another_rule(site):
    site.apply(lab_site(8))
    holder = site.book(2, "10:00", "11:00")
    undisturbed = cost_of_booking(site, 1)
    line = [site.book(3, "10:00", "11:00", wait=True)]
    behind_one = cost_of_booking(site, 1)
    line += [site.book(n, "10:00", "11:00", wait=True) for n in range(4, 11)]

    behind_eight = cost_of_booking(site, 1)

    assert behind_eight == behind_one
    assert behind_eight.locks == undisturbed.locks == 1
    assert behind_eight.queries <= 2 * undisturbed.queries
    with site.app.app_context(), counting(site) as sweep:
        waiting_list.serve_waiting_list()
    assert sweep.locks == 0
    site.api("u2", "DELETE", f"/bookings/{holder}")
    assert [site.state(key) for key in line] == ["confirmed"] + ["waiting"] * 7


def test_one_freed_seat_is_not_offered_to_everyone_in_line(site):
    site.apply(campus(people=9))

    def cost_of_cancelling(start, end, waiting):
        holder = site.book(1, start, end)
        first, *_ = [site.book(n, start, end, wait=True) for n in range(2, 2 + waiting)]
        with counting(site) as counts:
            site.api("u1", "DELETE", f"/bookings/{holder}")
        assert site.state(first) == "confirmed"
        return counts.queries

    # Each further person costs at most the query that reads whether their account is active.
    assert cost_of_cancelling("14:00", "15:00", 8) <= cost_of_cancelling("10:00", "11:00", 2) + 6


def test_someone_waiting_on_their_quota_is_not_tried_until_it_allows_them(site):
    site.apply(campus(rules=[rule(forbid_time=0, max_time=600, max_upcoming=1)]))
    holder = site.book(1, "10:00", "11:00")
    waiting = site.book(2, "10:00", "11:00", wait=True)
    other = site.book(2, "18:00", "19:00")
    site.api("u1", "DELETE", f"/bookings/{holder}")

    assert cost_of_booking(site, 3).locks == 1

    # The cancelled booking is far from the waiting one, so only the next request finds the change.
    site.api("u2", "DELETE", f"/bookings/{other}")
    assert site.refusal(3, "10:00", "11:00")["code"] == "no_capacity"
    assert site.state(waiting) == "confirmed"


def test_a_waiting_booking_is_judged_by_the_rule_that_applies_to_it_now(site):
    site.apply(lab_site(1))
    site.book(2, "10:00", "11:00")
    waiting = site.book(3, "10:00", "11:00", wait=True)
    site.apply({"users": [{"username": "u3", "groups": []}]})

    site.book(1, "10:00", "11:00")

    assert site.state(waiting) == "confirmed"


def test_a_search_that_failed_is_repeated_only_after_a_change_that_can_help(site, monkeypatch):
    site.apply(campus(cards=2, people=4))
    # A seat is free at every moment from 10:00 to 12:00, but on neither card for all that time.
    for card, start, end in ((1, "11:00", "12:00"), (2, "10:00", "11:00")):
        times = {"start": at(start).isoformat(), "end": at(end).isoformat()}
        assert site.api("root", "POST", "/plans", card_ids=[card], profile=None, **times)[0] == 201
    waiting = site.book(1, "10:00", "12:00", wait=True)
    searches, search = [], seat_reservation.arrange_or_refuse
    monkeypatch.setattr(
        seat_reservation,
        "arrange_or_refuse",
        lambda *given, **named: searches.append(1) or search(*given, **named),
    )
    site.book(2, "12:00", "13:00")
    assert len(searches) == 1

    site.book(3, "12:00", "13:00")
    site.book(4, "09:00", "10:00")
    assert len(searches) == 1

    assert site.api("root", "DELETE", "/plans/1")[0] < 300
    site.work()
    assert site.state(waiting) == "confirmed"


def test_one_person_holds_a_limited_number_of_places(site, monkeypatch):
    monkeypatch.setattr(waiting_list, "MOST_PLACES", 3)
    site.apply(campus())
    site.book(1, "10:00", "18:00")
    places = [site.book(2, f"{hour}:00", f"{hour}:30", wait=True) for hour in (10, 11, 12)]

    refusal = site.refusal(2, "13:00", "14:00", wait=True)

    assert refusal["code"] == "quota" and "at most 3 places" in refusal["detail"]
    assert site.state(site.book(3, "13:00", "14:00", wait=True)) == "waiting"
    assert site.state(site.book(2, "19:00", "20:00", wait=True)) == "confirmed"
    site.api("u2", "DELETE", f"/bookings/{places[0]}")
    assert site.state(site.book(2, "13:00", "14:00", wait=True)) == "waiting"


@pytest.mark.parametrize("end", ["10:00:00.050", "10:00:59"])
def test_a_booking_lasts_at_least_a_minute(site, end):
    site.apply(campus())
    hour = site.book(1, "10:00", "11:00")

    refused = [site.ask(2, "10:00", end, wait=wait) for wait in (False, True)]
    refused += [site.change(1, hour, end=end), site.change(1, hour, start="10:59:30")]

    assert [(status, body["fields"]) for status, body in refused] == [
        (422, {"end": "A booking lasts at least one minute."})
    ] * 4
    assert site.change(1, hour, end="10:01")[0] == 200
