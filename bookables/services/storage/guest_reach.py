"""Says why the site could not reach a desktop's guest, from what it knows without trying."""

from bookables.core.messages import Message
from bookables.models.desktops import Desktop
from bookables.models.templates import GuestSystem
from bookables.services.storage import host_specs
from hypervisor.guest_network import is_remote
from hypervisor.helper_client import client_for
from hypervisor.model import SIMULATED_URI


def why_no_network(desktop: Desktop) -> Message | None:
    if desktop.node.uri == SIMULATED_URI:
        return Message("cause.no_guest")
    if desktop.template and not desktop.template.network:
        return Message("cause.no_network")
    return None


def why_no_shell(desktop: Desktop) -> Message | None:
    """A guest of unknown make is given a try, since its owner may have added the site's key."""
    if cause := why_no_network(desktop):
        return cause
    if desktop.template and desktop.template.system is GuestSystem.WINDOWS:
        return Message("cause.windows_guest")
    config = host_specs.config_of(desktop.node)
    if is_remote(config) and client_for(config) is None:
        return Message("cause.no_helper", node=desktop.node.name)
    return None
