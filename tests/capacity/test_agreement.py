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
from bookables.services.capacity.gpu_choices import GpuChoices, resource_for
from bookables.services.desktops import card_choice
from bookables.services.monitoring import card_status
from bookables.services.series import new_series
from tests.capacity import varied_sites
from tests.capacity.varied_sites import HOURS, other_profile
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
OTHER_GPU_SEEDS = [*range(100, 102), *(pytest.param(seed, marks=LONG) for seed in range(102, 120))]
SHADES = {
    "no_capacity": "full",
    "max_items": "rule_full",
    "quota": "quota",
    "would_displace": "displace",
}


def attempt(action, desktop, *arguments, **options):
    """Really books, and then cancels. Returns the refusal, or None if there was none."""
    try:
        booking = action(desktop.owner, desktop.id, *arguments, **options)
    except Refused as refused:
        return refused
    assert options.get("profile") in (None, booking.resource.profile)
    booking_changes.end(desktop.owner, booking.id)
    return None


def series_forecast(desktop, span):
    start, end = (edge.astimezone(MADRID) for edge in (span.start, span.end))
    hours = MeetingHours(start.time(), end.time())
    pattern = WeeklyPattern(frozenset([start.weekday()]), start.date(), start.date(), hours)
    (date,) = new_series.for_desktop(desktop.owner, desktop.id, pattern, None).dates
    return date.forecast.fit


def check_offer(site, desktop, span, profile):
    """The offer is round, and is accepted when the person takes it five minutes later."""
    assert (span.start.minute % 5, span.start.second) == (0, 0)
    site.advance(300)
    assert attempt(new_booking.book, desktop, span, profile=profile) is None
    site.advance(-300)


def check_hour(site, desktop, hour, other=None):
    """Checks the desktop's usual GPU, or else the profile `other`."""
    owner, gpu = desktop.owner, resource_for(desktop, other)
    profile = gpu.profile
    (shade,) = (each.shade for each in availability.calendar_shading(desktop, hour, gpu))
    ((_, its_seats),) = availability.free_seats_of_profile(owner, profile, hour, desktop)
    ((_, all_seats),) = availability.free_seats_of_profile(owner, profile, hour)
    forecast = series_forecast(desktop, hour)

    refused = attempt(new_booking.book, desktop, hour, profile=other)

    code = refused and refused.refusal.code
    # A series always has the usual GPU.
    assert other or (forecast is Fit.FITS) == (code is None)
    # The calendar draws the desktop's own booking over its shade.
    if code != "desktop_busy":
        assert shade == SHADES.get(code, "free"), (desktop.name, hour, refused)
    if code in (None, "no_capacity"):
        assert (its_seats > 0) == (code is None), (desktop.name, hour, refused)
    assert all_seats >= its_seats
    for offer in refused.times if refused else ():
        check_offer(site, desktop, offer, other)


def check_named_profiles(desktop, hour, profile=None):
    """Each profile that a refusal names as free can be booked."""
    refused = attempt(new_booking.book, desktop, hour, profile=profile)
    for free in refused.profiles if refused else ():
        assert attempt(new_booking.book, desktop, hour, profile=free) is None


def check_other_gpu(site, desktop, hour):
    profile = other_profile(desktop)
    gpu = resource_for(desktop, profile)
    is_in_picker = GpuChoices().why_not(desktop, gpu) is None
    refused = attempt(new_booking.book, desktop, hour, profile=profile)
    if refused and refused.refusal.code == "no_rule":
        assert not is_in_picker
        with pytest.raises(Refused):
            availability.calendar_shading(desktop, hour, gpu)
        with pytest.raises(Invalid):
            availability.free_seats_of_profile(desktop.owner, profile, hour, desktop)
    else:
        check_hour(site, desktop, hour, profile)
        check_named_profiles(desktop, hour, profile)
        assert is_in_picker or (refused and not refused.times)


def check_earliest_slots(site, desktop):
    slots = earliest_slot.search(desktop.owner, 60, desktop=desktop)
    for slot in slots:
        profile = slot.offer.resource.profile
        refused = attempt(new_booking.start_now, desktop, 60, profile=profile)
        assert slot.now == (refused is None), (desktop.name, profile, refused)
        assert slot.span or slot.why_not
        if slot.span and not slot.now:
            check_offer(site, desktop, slot.span, profile)
        for free in refused.profiles if refused else ():
            assert attempt(new_booking.start_now, desktop, 60, profile=free) is None
    return slots


def starts_of(slots):
    """Returns the profiles and starts that these slots offer to an existing desktop."""
    found = (slot for slot in slots if slot.span and slot.desktop)
    return [(slot.offer.resource.profile, slot.now or slot.span.start) for slot in found]


def check_starting_now(site, desktop):
    """Returns the ids of the cards on which the desktop could start."""
    owner = desktop.owner
    (slot,) = (each for each in check_earliest_slots(site, desktop) if each.is_usual_gpu)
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


@pytest.mark.parametrize("seed", OTHER_GPU_SEEDS)
def test_every_view_agrees_with_booking_another_gpu(site, seed):
    random = Random(seed)
    varied_sites.build(site, random, other_gpus=True)
    site.advance(20)
    with site.app.app_context():
        desktops = fetch_all(select(Desktop).order_by(Desktop.id))
        for desktop in desktops:
            check_other_gpu(site, desktop, HOURS[0])
        for desktop in random.sample(desktops, 2):
            check_hour(site, desktop, HOURS[0])
            check_named_profiles(desktop, HOURS[0])
            slots = check_earliest_slots(site, desktop)
            # Each person has one desktop, so a search for any of theirs finds the same for it.
            assert starts_of(earliest_slot.search(desktop.owner, 60)) == starts_of(slots)
