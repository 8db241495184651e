"""libvirt networks for tests, which lead nowhere."""

import os
from contextlib import contextmanager
from uuid import uuid4

import libvirt

_DNSMASQ = "http://libvirt.org/schemas/network/dnsmasq/1.0"


@contextmanager
def isolated_network(raw):
    """Yields a network and the first three numbers of its addresses, in a range meant for tests."""
    for attempt in range(256):
        subnet = f"198.18.{(os.getpid() + attempt) % 256}"
        try:
            # Without its check by ping, dnsmasq offers an address three seconds sooner.
            network = raw.networkCreateXML(
                f"<network xmlns:d='{_DNSMASQ}'><name>test-{uuid4().hex[:8]}</name>"
                f"<dns enable='no'/><ip address='{subnet}.1' prefix='24'>"
                f"<dhcp><range start='{subnet}.10' end='{subnet}.99'/></dhcp></ip>"
                "<d:options><d:option value='no-ping'/></d:options></network>"
            )
            break
        except libvirt.libvirtError as error:
            if "already in use" not in str(error):
                raise
    try:
        yield network, subnet
    finally:
        network.destroy()
