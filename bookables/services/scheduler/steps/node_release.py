"""The step that takes a desktop on shared storage off its node, so that another can run it."""

from bookables.core.i18n import N_
from bookables.models.desktops import Power
from bookables.services.desktops import node_moves
from bookables.services.scheduler.steps.booking_start import shut_down_for_restart
from bookables.services.scheduler.steps.context import Step, StepGenerator, call_host
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, wait
from bookables.services.storage import disk_operations, image_copies
from hypervisor.interface import Host


def leave_node(step: Step) -> StepGenerator[StepResult]:
    """Removes the desktop's domain from this node, and has it created on its booking's node."""
    desktop, node = step.desktop, step.task.node
    assert node is not None
    if desktop.node.uri != node.uri:
        # The desktop already moved, after an admin confirmed that this node was off.
        step.mark_begun()
        yield from call_host(Host.force_off, step.domain_uuid)
        yield from call_host(Host.release_desktop, step.domain_uuid, stale=True)
        return Done(N_("Removed what this node still had of the desktop."))
    desktop.released = False
    booking = node_moves.booking_on_other_node(desktop)
    if booking is None and not (step.task.began_at or node.deleted_at):
        return Skip(N_("The desktop stays."))
    if booking is None and (operation := disk_operations.running(desktop)):
        disk_operations.abandon(operation, N_("The desktop moved to another node."))
    if desktop.power is Power.NOT_CREATED or image_copies.is_being_saved(desktop):
        return wait(2, N_("Waiting for the desktop's disk."))
    if node.deleted_at:
        # The desktop was off when its node was removed, but could have been started by hand since.
        yield from step.force_off()
    if not (yield from step.read_domain()).state.is_off:
        if booking is None:
            return Skip(N_("The desktop stays."))
        if waiting := (yield from shut_down_for_restart(step, booking)):
            return waiting
    # From here on the domain may be gone. So the step must end by having a new one created, on this
    # same node if the move is no longer needed.
    step.mark_begun()
    yield from call_host(Host.release_desktop, step.domain_uuid)
    node_moves.assign_to_node(desktop, node_moves.next_node(desktop))
    return Done()
