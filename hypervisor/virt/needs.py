"""Checks that a libvirt host has what the site's templates and desktops need."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.errors import HostError, HostUnreachable
from hypervisor.helper.protocol import Finding
from hypervisor.model import PRIVATE_NETWORK
from hypervisor.needs import GuestNeeds, HostNeeds
from hypervisor.virt import desktop_xml, domains
from hypervisor.virt.connection import Connection, unless_missing
from hypervisor.virt.desktop_networks import network_name
from hypervisor.virt.network_checks import first_names
from hypervisor.virt.xmltree import parse

_INSTALL_FIRMWARE = "Install or upgrade `ovmf` (Debian, Ubuntu) or `edk2-ovmf` (RHEL) on the node."
_INSTALL_TPM = "Install `swtpm` and `swtpm-tools` on the node."
_WITHOUT_SECURE_BOOT = """<domain type='{kind}'><name>bookables-doctor</name>
<memory unit='MiB'>128</memory><features><acpi/></features>
<os firmware='efi'><type arch='x86_64' machine='q35'>hvm</type>
<firmware><feature name='secure-boot' enabled='no'/></firmware></os></domain>"""


def check(connection: Connection, needs: HostNeeds) -> Iterator[Finding]:
    """Yields a finding for each network, firmware and TPM that some guest needs."""
    fix = "Read libvirt's log on the node. Where its daemons are modular, start `{}.socket`."
    yield from _read(connection, "networks", fix.format("virtnetworkd"), _check_networks, needs)
    yield from _read(connection, "firmware", fix.format("virtqemud"), _check_uefi, needs)


def _read(
    connection: Connection,
    subject: str,
    fix: str,
    examine: Callable[[libvirt.virConnect, HostNeeds], Iterator[Finding]],
    needs: HostNeeds,
) -> list[Finding]:
    """Makes a finding of a question that libvirt refuses, so that the other checks still run."""
    try:
        return connection.read(lambda: list(examine(connection.raw, needs)))
    except HostUnreachable:
        raise
    except HostError as error:
        return [Finding(subject, f"libvirt cannot say: {error}", fix)]


def _check_networks(raw: libvirt.virConnect, needs: HostNeeds) -> Iterator[Finding]:
    users: dict[str, list[GuestNeeds]] = defaultdict(list)
    for guest in needs.guests:
        for name in _networks_of(raw, guest):
            users[name].append(guest)
    # The site creates its private network whenever a desktop needs it.
    private = {PRIVATE_NETWORK, desktop_xml.private_network_name(needs.site_id)}
    for name in sorted(users.keys() - private):
        state, fix = _network_state(raw, name)
        yield _finding(f"network {name}", state, users[name], fix)


def _networks_of(raw: libvirt.virConnect, guest: GuestNeeds) -> set[str]:
    uuid = guest.uuid
    if uuid and (xml := unless_missing(lambda: domains.definition(raw.lookupByUUIDString(uuid)))):
        return set(map(network_name, xml.findall("devices/interface[@type='network']")))
    return {guest.network} if guest.network else set()


def _network_state(raw: libvirt.virConnect, name: str) -> tuple[str, str | None]:
    """Returns a sentence on the network, and the fix if it cannot be relied on."""
    start, autostart = (f"virsh net-{verb} {shlex.quote(name)}" for verb in ("start", "autostart"))
    network = unless_missing(lambda: raw.networkLookupByName(name))
    if network is None:
        return "The node has no such network.", (
            f"As root on the node, define it with `virsh net-define FILE`, and run `{start}` and "
            f"`{autostart}`. Or give the template another network, for its new desktops."
        )
    if not network.isPersistent():
        return "It is not defined, so a reboot will remove it.", (
            f"As root on the node, save `virsh net-dumpxml {shlex.quote(name)}` to a file, and run "
            f"`virsh net-define FILE` and `{autostart}`."
        )
    if not network.isActive():
        commands = f"`{start}`" if network.autostart() else f"`{start}` and `{autostart}`"
        return "It is not started.", f"As root on the node, run {commands}."
    if not network.autostart():
        return "It will not start after a reboot.", f"As root on the node, run `{autostart}`."
    return "It is started, and starts at boot.", None


def _check_uefi(raw: libvirt.virConnect, needs: HostNeeds) -> Iterator[Finding]:
    if not (guests := [guest for guest in needs.guests if guest.uefi]):
        return
    try:
        kind = desktop_xml.domain_type(parse(raw.getCapabilities()))
    except HostError:
        fix = "Install `qemu-system-x86` (Debian, Ubuntu) or `qemu-kvm` (RHEL) on the node."
        yield _finding("QEMU", "The node cannot run x86-64 guests.", guests, fix)
        return
    offered = parse(raw.getDomainCapabilities(None, "x86_64", "q35", kind))
    has_uefi = "efi" in _values(offered, "os", "firmware")
    if secure := [guest for guest in guests if guest.secure_boot]:
        found = has_uefi and "yes" in _values(offered, "os/loader", "secure")
        yield _installed("UEFI with Secure Boot", found, secure, _INSTALL_FIRMWARE)
    if plain := [guest for guest in guests if not guest.secure_boot]:
        found = has_uefi and _has_firmware_without_secure_boot(raw, kind)
        yield _installed("UEFI without Secure Boot", found, plain, _INSTALL_FIRMWARE)
    if offered.find("devices/tpm") is None:
        yield _finding("TPM", "This libvirt is too old to say whether swtpm is there.", guests)
    else:
        found = "emulator" in _values(offered, "devices/tpm", "backendModel")
        yield _installed("TPM", found, guests, _INSTALL_TPM)


def _has_firmware_without_secure_boot(raw: libvirt.virConnect, kind: str) -> bool:
    """Asks libvirt for the command line of such a domain, which makes it choose the firmware.

    The domain capabilities cannot tell, because they always list `secure='no'`.
    """
    try:
        raw.domainXMLToNative("qemu-argv", _WITHOUT_SECURE_BOOT.format(kind=kind))
    except libvirt.libvirtError as error:
        if "firmware" not in str(error):
            raise
        return False
    return True


def _values(capabilities: Element, path: str, name: str) -> list[str | None]:
    return [value.text for value in capabilities.iterfind(f"{path}/enum[@name='{name}']/value")]


def _installed(subject: str, found: bool, guests: Sequence[GuestNeeds], fix: str) -> Finding:
    if found:
        return _finding(subject, "It is installed.", guests)
    return _finding(subject, "It is not installed.", guests, fix)


def _finding(
    subject: str, state: str, guests: Sequence[GuestNeeds], fix: str | None = None
) -> Finding:
    return Finding(subject, f"{state} Needed by {first_names([g.label for g in guests])}.", fix)
