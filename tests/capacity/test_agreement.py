"""Every view of what is free agrees with booking, and whatever is offered can be booked."""

from random import Random

import pytest
from sqlalchemy import select

from bookables.core.forecast import Fit
from bookables.core.recurrence import MeetingHours, WeeklyPattern
from bookables.db import fetch_all
from bookables.errors import Invalid, Refused
from bookables.models.desktops import Desktop
from bookables.services.bookings import booking_changes, new_booking
from bookables.services.capacity import availability, earliest_slot
from bookables.services.desktops import card_choice
from bookables.services.monitoring import card_status
from bookables.services.series import new_series
from tests.capacity import varied_sites
from tests.capacity.varied_sites import HOURS
from tests.support.sites import MADRID

LONG = [pytest.mark.slow, pytest.mark.long]
NEEDS_SWAP = pytest.mark.xfail(
    reason="The planner swaps two desktops to free memory, and the calendar shows the hour as full",
    raises=AssertionError,
    strict=True,
)
SEEDS = [
    *range(6),
    *(pytest.param(seed, marks=LONG) for seed in range(6, 40) if seed != 36),
    pytest.param(36, marks=[*LONG, NEEDS_SWAP]),
]
SHADES = {"no_capacity": "full", "max_items": "rule_full", "quota": "quota"}


def attempt(action, desktop, *arguments):
    """Really books, and then cancels. Returns the refusal, or None if there was none."""
    try:
        booking = action(desktop.owner, desktop.id, *arguments)
    except Refused as refused:
        return refused
    booking_changes.end(desktop.owner, booking.id)
    return None


def series_forecast(desktop, span):
    start, end = (edge.astimezone(MADRID) for edge in (span.start, span.end))
    hours = MeetingHours(start.time(), end.time())
    pattern = WeeklyPattern(frozenset([start.weekday()]), start.date(), start.date(), hours)
    (date,) = new_series.for_desktop(desktop.owner, desktop.id, pattern, None).dates
    return date.forecast.fit


def check_offer(site, desktop, span):
    """The offer is round, and is accepted when the person takes it five minutes later."""
    assert (span.start.minute % 5, span.start.second) == (0, 0)
    site.advance(300)
    assert attempt(new_booking.book, desktop, span) is None
    site.advance(-300)


def check_hour(site, desktop, hour):
    owner, profile = desktop.owner, desktop.resource.profile
    (shade,) = (each.shade for each in availability.calendar_shading(desktop, hour))
    ((_, its_seats),) = availability.free_seats_of_profile(owner, profile, hour, desktop)
    ((_, all_seats),) = availability.free_seats_of_profile(owner, profile, hour)
    forecast = series_forecast(desktop, hour)

    refused = attempt(new_booking.book, desktop, hour)

    code = refused and refused.refusal.code
    assert (forecast is Fit.FITS) == (code is None)
    # The calendar draws the desktop's own booking over its shade.
    if code != "desktop_busy":
        assert shade == SHADES.get(code, "free"), (desktop.name, hour, refused)
    if code in (None, "no_capacity"):
        assert (its_seats > 0) == (code is None), (desktop.name, hour, refused)
    assert all_seats >= its_seats
    for offer in refused.times if refused else ():
        check_offer(site, desktop, offer)
    return code


def check_starting_now(site, desktop):
    """Returns the ids of the cards on which the desktop could start."""
    owner = desktop.owner
    (slot,) = (each for each in earliest_slot.search(owner, 60) if each.desktop is desktop)
    assert slot.now == (attempt(new_booking.start_now, desktop, 60) is None)
    if slot.span and not slot.now:
        check_offer(site, desktop, slot.span)
    fitting = set()
    for option in card_choice.dialog(owner, desktop.id, 60).options:
        card_id = option.allocation.card.id
        if option.case == "fits":
            allowed = [
                desktop.resource.profile,
                *(desktop.template.profiles or varied_sites.PROFILES),
            ]
            assert option.profiles[0].profile in allowed
            assert attempt(card_choice.launch, desktop, 60, card_id) is None
            fitting.add(card_id)
        else:
            with pytest.raises((Invalid, Refused)):
                card_choice.launch(owner, desktop.id, 60, card_id)
    assert fitting or not slot.now
    # A desktop with several GPUs chooses a node, and not a card.
    return fitting if desktop.gpu_count == 1 else set()


@pytest.mark.parametrize("seed", SEEDS)
def test_every_view_agrees_with_booking(site, seed):
    random = Random(seed)
    varied_sites.build(site, random)
    site.advance(20)
    with site.app.app_context():
        desktops = fetch_all(select(Desktop).order_by(Desktop.id))
        for desktop in desktops:
            check_hour(site, desktop, HOURS[0])
        for desktop in random.sample(desktops, 3):
            check_hour(site, desktop, HOURS[1])
            fitting = check_starting_now(site, desktop)
            closed = {e.card.id for e in card_status.of_every_card() if e.use == "unschedulable"}
            assert not fitting & closed
