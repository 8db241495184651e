"""The step by which a node gives up a desktop on shared storage."""

from bookables.models.desktops import Power
from bookables.services import copies, moves
from bookables.services.steps.context import Step, Work, on_host
from bookables.services.steps.opening import power_down_first
from bookables.services.steps.verdicts import Done, Skip, Verdict, wait
from hypervisor.interface import Host


def leave_node(step: Step) -> Work[Verdict]:
    desktop, node = step.desktop, step.task.node
    assert node is not None
    if desktop.node.uri != node.uri:
        # It went elsewhere while this node was said to be off.
        step.begin()
        yield from on_host(Host.force_off, step.domain)
        yield from on_host(Host.release_desktop, step.domain, stale=True)
        return Done("Removed what this node still had of the desktop.")
    desktop.released = False
    booking = moves.destination(desktop)
    if booking is None and not step.task.began_at:
        return Skip("The desktop stays.")
    if desktop.power is Power.UNMADE or copies.is_being_saved(desktop):
        return wait(2, "Waiting for the desktop's disk.")
    if not (yield from step.look()).state.is_off:
        if booking is None:
            return Skip("The desktop stays.")
        if waiting := (yield from power_down_first(step, booking)):
            return waiting
    # From here on the definition may be gone, so the step must end in a new one.
    step.begin()
    yield from on_host(Host.release_desktop, step.domain)
    booking = moves.destination(desktop)
    moves.rehome(desktop, booking.node if booking else desktop.node)
    return Done()
