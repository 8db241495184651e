"""Finds the only address at which the helper connects to a guest."""

from __future__ import annotations

import re

from hypervisor.helper.host_os import HostOS
from hypervisor.helper.protocol import HelperError

NO_ADDRESS = "The desktop has no network address yet."


def find(host: HostOS, uuid: str) -> str:
    """Returns the address that libvirt leased to the guest.

    A guest could claim any other address through its agent or by ARP.
    """
    virsh = ("virsh", "--readonly", "-c", "qemu:///system")
    status, text = host.run(*virsh, "domifaddr", uuid, "--source", "lease")
    if status:
        raise HelperError(text.strip())
    leases = sorted(re.findall(r"\s(ipv[46])\s+([0-9a-f.:]+)/\d+", text))
    if not leases:
        raise HelperError(NO_ADDRESS)
    return str(leases[0][1])
