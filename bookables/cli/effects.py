"""Prints what a command's change to the site does to bookings and plans."""

from bookables import clock
from bookables.cli.common import print_to_stderr
from bookables.core.wallclock import format_span
from bookables.services.base import wording
from bookables.services.base.site import get_site
from bookables.services.changes.site_changes import SiteChange


def print_effects(change: SiteChange) -> None:
    """Prints a line for each affected booking and plan. The site must be open."""
    zone, now = get_site().zone, clock.now()
    for note in change.notes:
        print_to_stderr(wording.word(note, zone))
    for effect in change.effects:
        what = f"{effect.desktop} of {effect.owner}, {format_span(effect.span, zone, now)} ({zone})"
        print_to_stderr(f"Booking {effect.booking_id}, {what}: {effect.outcome.replace('_', ' ')}")
    for plan in change.removed_plans:
        what = f"{plan.profile} for {plan.card} on {plan.node}"
        print_to_stderr(f"Plan of {what}, {format_span(plan.span, zone, now)} ({zone}): removed")
