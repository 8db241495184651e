"""The step by which a node gives up a desktop on shared storage."""

from bookables.models.desktops import Power
from bookables.services.desktops import node_moves
from bookables.services.scheduler.steps.booking_start import power_down_first
from bookables.services.scheduler.steps.context import Step, Work, on_host
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, wait
from bookables.services.storage import image_copies
from hypervisor.interface import Host


def leave_node(step: Step) -> Work[StepResult]:
    desktop, node = step.desktop, step.task.node
    assert node is not None
    if desktop.node.uri != node.uri:
        # It went elsewhere while this node was said to be off.
        step.begin()
        yield from on_host(Host.force_off, step.domain)
        yield from on_host(Host.release_desktop, step.domain, stale=True)
        return Done("Removed what this node still had of the desktop.")
    desktop.released = False
    booking = node_moves.destination(desktop)
    if booking is None and not step.task.began_at:
        return Skip("The desktop stays.")
    if desktop.power is Power.UNMADE or image_copies.is_being_saved(desktop):
        return wait(2, "Waiting for the desktop's disk.")
    if not (yield from step.look()).state.is_off:
        if booking is None:
            return Skip("The desktop stays.")
        if waiting := (yield from power_down_first(step, booking)):
            return waiting
    # From here on the definition may be gone, so the step must end in a new one.
    step.begin()
    yield from on_host(Host.release_desktop, step.domain)
    booking = node_moves.destination(desktop)
    node_moves.rehome(desktop, booking.node if booking else desktop.node)
    return Done()
