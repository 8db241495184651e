"""A desktop may wait for several times, as long as they do not overlap."""

import pytest

from tests.support.sites import campus


@pytest.mark.both_databases
def test_it_may_wait_for_times_that_touch_but_not_for_times_that_overlap(site):
    site.apply(campus())
    site.book(2, "10:00", "14:00")
    asked = [("11:00", "12:00"), ("12:00", "13:00"), ("10:00", "11:00"), ("12:59", "14:00")]

    answers = [site.ask(1, *times, wait=True)[0] for times in asked]

    assert answers == [201, 201, 201, 409]
