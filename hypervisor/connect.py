"""Opens a host, choosing between the libvirt and the simulated implementation."""

from hypervisor.interface import Host
from hypervisor.model import SIMULATED_URI, HostConfig
from hypervisor.simulated.host import SimulatedHost


def open_host(config: HostConfig) -> Host:
    """Connects to the host, or raises `HostUnreachable`. The caller must close the result."""
    if config.uri == SIMULATED_URI:
        return SimulatedHost(config)
    # This import is late so that a site with only simulated hosts never loads libvirt.
    from hypervisor.virt.host import LibvirtHost

    return LibvirtHost(config)
