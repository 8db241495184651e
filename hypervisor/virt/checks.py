"""Checks a libvirt host's setup for `bookables doctor`, without changing anything."""

from collections.abc import Iterator

from hypervisor import clock_skew
from hypervisor.errors import HelperMismatch, HelperMissing, HostError
from hypervisor.gpu.helper_cards import read_cards
from hypervisor.gpu.mdev import MdevCards
from hypervisor.helper.protocol import Finding
from hypervisor.helper_build import build_id
from hypervisor.helper_client import FEATURES, INSTALL_ADVICE, HelperClient
from hypervisor.virt.connection import Connection
from hypervisor.virt.xmltree import attribute, parse

# libvirt 7.3 is the first that can list active mdevs separately from defined ones.
_MIN_VERSION = 7_003_000
# NVIDIA supports vendor VFIO on Ubuntu 24.04, which has libvirt 10.0. Version 9.0 is known not to
# support it.
_MIN_VERSION_FOR_VENDOR_VFIO = 10_000_000


def check_libvirt(connection: Connection) -> Finding:
    version = connection.read(connection.raw.getLibVersion)
    fix = (
        f"Upgrade libvirt to {_format_version(_MIN_VERSION)} or later."
        if version < _MIN_VERSION
        else None
    )
    return Finding("libvirt", f"Version {_format_version(version)}.", fix)


def check_cards(
    connection: Connection, link: HelperClient | None, needed: bool
) -> Iterator[Finding]:
    """Yields findings on the helper and the cards. If `needed`, a missing helper is a problem."""
    try:
        if link is None:
            raise HelperMissing("The host has no helper.")
        about_helper = list(_check_helper_and_clock(link))
        answer = link.call("check")
        cards = read_cards(answer)
    except HelperMissing as error:
        yield from _without_helper(connection, str(error), needed)
        return
    except HelperMismatch as error:
        yield Finding("helper", str(error), INSTALL_ADVICE)
        return
    except HostError as error:
        fix = "Check the host's key in known_hosts, and the lines in authorized_keys and sudoers."
        yield Finding("helper", str(error), fix)
        return
    yield Finding("helper", "It answers.")
    yield from about_helper
    yield from (Finding(**finding) for finding in answer["findings"])
    old = connection.read(connection.raw.getLibVersion) < _MIN_VERSION_FOR_VENDOR_VFIO
    if old and any(card.mechanism == "vendor_vfio" for card in cards):
        text = "It may be too old to start a domain with a vendor VFIO vGPU."
        yield Finding(
            "libvirt",
            text,
            f"Upgrade libvirt to {_format_version(_MIN_VERSION_FOR_VENDOR_VFIO)} or later.",
        )


def _check_helper_and_clock(link: HelperClient) -> Iterator[Finding]:
    """Compares the installed helper with the site's own, and the host's clock with this one's."""
    missing_verbs, version, own = link.missing_verbs(), link.call("version"), build_id()
    if missing_verbs:
        features = "; ".join(FEATURES[verb] for verb in missing_verbs)
        text = f"The host's helper is too old for {features}. Other features are not affected."
        yield Finding("helper", text, INSTALL_ADVICE)
    elif (build := version.get("build", "unknown")) != own:
        text = f"Its code is from another release: its build is {build}, and this site's is {own}."
        yield Finding("helper", text, INSTALL_ADVICE)
    if "time" in version:
        yield clock_skew.check("clock", lambda: float(link.call("version")["time"]))


def _without_helper(connection: Connection, why: str, needed: bool) -> Iterator[Finding]:
    cards = connection.read(MdevCards(connection).cards)
    text = f"{why} Without it, only plain mediated devices work, and they need mdevctl there."
    yield Finding("helper", text, INSTALL_ADVICE if needed or not cards else None)
    capabilities = parse(connection.read(connection.raw.getCapabilities))
    if attribute(capabilities, "host/iommu", "support") == "yes":
        yield Finding("IOMMU", "It is on.")
    else:
        fix = "Turn on VT-d or AMD-Vi in the firmware, and boot Intel hosts with intel_iommu=on."
        yield Finding("IOMMU", "It is off.", fix)
    for card in cards:
        subject = f"{card.model} at {card.address}"
        yield Finding(subject, f"Offers {len(card.profiles)} mdev profiles.", None)


def _format_version(version: int) -> str:
    return f"{version // 1_000_000}.{version // 1000 % 1000}.{version % 1000}"
