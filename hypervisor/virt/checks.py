"""What is wrong with a libvirt host, and how to fix it. Changes nothing."""

from collections.abc import Iterator

from hypervisor.errors import HelperMissing, HostError
from hypervisor.gpu.helped import read_cards
from hypervisor.gpu.mdev import MdevCards
from hypervisor.helper.wire import INSTALLED_AT, Finding
from hypervisor.helper_link import HelperLink
from hypervisor.virt.connection import Connection
from hypervisor.virt.xmltree import attribute, parse

# Listing active mdevs apart from defined ones.
_LEAST = 7_003_000
# The libvirt of Ubuntu 24.04, on which NVIDIA supports vendor VFIO. 9.0 is known to lack it.
_FOR_VENDOR_VFIO = 10_000_000
_INSTALL = f"Run `bookables helper FILE`, and install the file on the host as {INSTALLED_AT}."


def check_libvirt(connection: Connection) -> Finding:
    version = connection.read(connection.raw.getLibVersion)
    fix = f"Upgrade libvirt to {_say(_LEAST)} or later." if version < _LEAST else None
    return Finding("libvirt", f"Version {_say(version)}.", fix)


def check_cards(connection: Connection, link: HelperLink | None, needed: bool) -> Iterator[Finding]:
    try:
        if link is None:
            raise HelperMissing("The host has no helper.")
        answer = link.call("check")
        cards = read_cards(answer)
    except HelperMissing as error:
        yield from _without_helper(connection, str(error), needed)
        return
    except HostError as error:
        fix = "Check the host's key in known_hosts, and the lines in authorized_keys and sudoers."
        yield Finding("helper", str(error), fix)
        return
    yield Finding("helper", "It answers.")
    yield from (Finding(**finding) for finding in answer["findings"])
    old = connection.read(connection.raw.getLibVersion) < _FOR_VENDOR_VFIO
    if old and any(card.mechanism == "vendor_vfio" for card in cards):
        text = "It may be too old to start a domain with a vendor VFIO vGPU."
        yield Finding("libvirt", text, f"Upgrade libvirt to {_say(_FOR_VENDOR_VFIO)} or later.")


def _without_helper(connection: Connection, why: str, needed: bool) -> Iterator[Finding]:
    cards = connection.read(MdevCards(connection).cards)
    text = f"{why} Without it, only plain mediated devices work, and they need mdevctl there."
    yield Finding("helper", text, _INSTALL if needed or not cards else None)
    capabilities = parse(connection.read(connection.raw.getCapabilities))
    if attribute(capabilities, "host/iommu", "support") == "yes":
        yield Finding("IOMMU", "It is on.")
    else:
        fix = "Turn on VT-d or AMD-Vi in the firmware, and boot Intel hosts with intel_iommu=on."
        yield Finding("IOMMU", "It is off.", fix)
    for card in cards:
        subject = f"{card.model} at {card.address}"
        yield Finding(subject, f"Offers {len(card.profiles)} mdev profiles.", None)


def _say(version: int) -> str:
    return f"{version // 1_000_000}.{version // 1000 % 1000}.{version % 1000}"
