"""Chooses the implementation for a host."""

from hypervisor.interface import Host
from hypervisor.model import SIMULATED_URI, HostConfig
from hypervisor.simulated.host import SimulatedHost


def open_host(config: HostConfig) -> Host:
    """Raises `HostUnreachable`."""
    if config.uri == SIMULATED_URI:
        return SimulatedHost(config)
    # Imported late, so that a wholly simulated site never loads libvirt.
    from hypervisor.virt.host import LibvirtHost

    return LibvirtHost(config)
