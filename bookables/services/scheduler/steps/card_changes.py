"""The steps that follow an admin's change to a card: enabling a profile, and removals."""

from sqlalchemy import func, select

from bookables import clock
from bookables.core.i18n import N_
from bookables.db import db
from bookables.models.devices import LIVE_STATES, GpuDevice
from bookables.services.resources import inventory
from bookables.services.scheduler.steps.context import Step, StepGenerator, call_host
from bookables.services.scheduler.steps.results import Done, Fail, StepResult, wait
from hypervisor.interface import Host


def enable_profile(step: Step) -> StepGenerator[StepResult]:
    """Checks with the node that the card offers the profile.

    No device is created here. Devices are created as bookings start.
    """
    step.mark_begun()
    asked_at = clock.real_now()
    report = yield from call_host(Host.inventory)
    card, profile = step.task.card, step.task.profile
    assert card is not None
    inventory.record_inventory(card.node, report, asked_at)
    seats = next((row.seats for row in card.profiles if row.profile == profile), None)
    if not (card.present and seats):
        return Fail(f"{card.node.name} reports no {profile} seat on {card.label} just now.")
    return Done(f"{seats} seats.")


def drain(step: Step) -> StepResult:
    """Waits until the card has no devices of a disabled profile, or none if it is removed."""
    task = step.task
    assert task.card is not None
    enabled = any(row.enabled for row in task.card.profiles if row.profile == task.profile)
    if enabled if task.profile else not task.card.removed:
        return Done(N_("Undone by an admin."))
    step.mark_begun()
    query = select(func.count(GpuDevice.id)).filter_by(card_id=task.card_id)
    if task.profile:
        query = query.filter_by(profile=task.profile)
    if left := db.session.scalar(query.where(GpuDevice.state.in_(LIVE_STATES))):
        return wait(5, f"Waiting for its devices to be released: {left} left.")
    return Done()
