"""What Capacity counts as gained by floating."""

from urllib.parse import urlencode

import pytest

from tests.bookings.test_floating import cancel, floating
from tests.support.sites import at, campus, rule


def gain(site, start, end):
    period = urlencode({"from": at(start).isoformat(), "to": at(end).isoformat()})
    answer = site.api("root", "GET", f"/capacity/floating?{period}")[1]
    return {name: (totals["bookings"], totals["card_hours"]) for name, totals in answer.items()}


@pytest.mark.both_databases
def test_it_counts_the_share_of_a_card_that_lies_later_than_asked_for(site):
    limits = rule(forbid_time=120, max_time=600)
    site.apply(campus(profile="A40-24Q", people=4, rules=[limits]))
    assert gain(site, "08:00", "23:00") == {"floating": (0, 0), "later": (0, 0)}
    site.book(1, "10:00", "12:00")
    # Only the forbid time delays this one, so floating has gained nothing.
    floating(site, 2, "08:00", "10:00", "12:00")
    floating(site, 3, "10:00", "13:00", "20:00")
    cancel(site, floating(site, 4, "10:00", "11:00", "20:00"))

    assert gain(site, "08:00", "23:00") == {"floating": (2, 2.5), "later": (1, 1.5)}
    assert gain(site, "14:00", "23:00") == {"floating": (1, 0.5), "later": (1, 0.5)}
    page = site.pages("root").get("/admin/capacity", headers={"HX-Request": "true"}).text
    assert "1.5</span> card-hours, in 1 booking<" in page
