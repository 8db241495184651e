"""Builds the domain XML for a desktop that the site creates."""

import hashlib
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from hypervisor import tiny_guest
from hypervisor.errors import HostError
from hypervisor.model import PRIVATE_NETWORK, DesktopSpec
from hypervisor.virt import drives, user_networking
from hypervisor.virt.guest import AGENT_CHANNEL
from hypervisor.virt.xmltree import add

OWNER_TAG = "bookables:desktop"
_HYPERV_FEATURES = ("relaxed", "vapic", "vpindex", "runtime", "synic", "stimer", "tlbflush", "ipi")


@dataclass(frozen=True)
class TinyBoot:
    """The paths of the tiny guest's kernel and initrd on the host."""

    kernel: str
    initrd: str
    # True if QEMU's usual account cannot read these paths, so that QEMU must run as root.
    private: bool


@dataclass(frozen=True)
class DiskPaths:
    """The paths of a desktop's disks, base image and UEFI variables on the host."""

    disk: str
    base: str
    base_format: str
    nvram: str
    data: str | None = None
    seed: str | None = None
    # Where the guest agent's socket goes, if libvirt is not to choose.
    agent_socket: str | None = None
    discs: tuple[str | None, ...] = ()


def mac_address(uuid: str) -> str:
    """Derives a desktop's MAC address from its UUID, so that it is the same on every host.

    The first byte marks the address as locally administered, and the other 40 bits are a hash.
    """
    return (b"\x52" + hashlib.sha256(uuid.encode()).digest()[:5]).hex(":")


def owner(domain: Element) -> str:
    """Returns the id of the site that created the domain, or an empty string."""
    mark = owners_mark(domain)
    return "" if mark is None else mark.get("site", "")


def owners_mark(domain: Element) -> Element | None:
    return next((child for child in domain.findall("metadata/*") if child.tag == OWNER_TAG), None)


def private_network_name(site_id: str) -> str:
    return f"bookables-{site_id}"


def build(
    spec: DesktopSpec, site_id: str, capabilities: Element, files: DiskPaths, tiny: TinyBoot | None
) -> Element:
    """Returns the desktop's definition, without any GPU. `capabilities` is the host's own XML."""
    title = " ".join("".join(c if c.isprintable() else " " for c in spec.title).split())
    domain = Element("domain", type=domain_type(capabilities))
    add(domain, "name", spec.domain_name)
    add(domain, "uuid", spec.uuid)
    add(domain, "title", title)
    namespace = {"xmlns:bookables": "urn:bookables:desktop"}
    add(add(domain, "metadata"), OWNER_TAG, site=site_id, **namespace)
    add(domain, "memory", spec.memory_mib, unit="MiB")
    add(domain, "vcpu", spec.vcpus)
    boot = add(domain, "os")
    add(boot, "type", "hvm", arch="x86_64", machine="q35")
    features = add(domain, "features")
    add(features, "acpi")
    add(features, "apic")
    if domain.get("type") == "kvm":
        add(domain, "cpu", mode="host-passthrough")
    # A guest that suspends or hibernates wakes up expecting the GPU that it had before.
    power = add(domain, "pm")
    add(power, "suspend-to-mem", enabled="no")
    add(power, "suspend-to-disk", enabled="no")
    devices = add(domain, "devices")
    drives.add_system_disk(domain, spec, files.disk, files.base, files.base_format)
    _add_devices(devices, files, tiny)
    _add_interface(devices, spec, site_id)
    drives.add_extra_disks(domain, spec, files.data, files.seed)
    drives.set_discs(domain, files.discs, boot_first=spec.boot_from_disc)
    set_isolated(domain, spec.isolated)
    if spec.uefi:
        _add_uefi(domain, files.nvram, secure_boot=spec.secure_boot)
    if spec.windows:
        set_windows_settings(domain)
    if tiny:
        add(boot, "kernel")
        add(boot, "initrd")
        add(boot, "cmdline", tiny_guest.command_line(title))
        set_tiny_guest(domain, spec, site_id, tiny)
        if tiny.private:
            run_as_root(domain, capabilities)
    return domain


def set_tiny_guest(domain: Element, spec: DesktopSpec, site_id: str, tiny: TinyBoot) -> None:
    """Points the domain to the tiny guest's files, and adds the devices that its servers need."""
    (devices,) = domain.findall("devices")
    for tag, path in (("kernel", tiny.kernel), ("initrd", tiny.initrd)):
        domain.findall(f"os/{tag}")[0].text = path
    if devices.find("interface") is None and not user_networking.is_used_by(domain):
        _add_interface(devices, spec, site_id)
    # Without this device, the SSH server would wait for the kernel to gather randomness.
    if spec.login and devices.find("rng") is None:
        add(add(devices, "rng", model="virtio"), "backend", "/dev/urandom", model="random")


def set_isolated(domain: Element, isolated: bool) -> None:
    """Records whether to keep the guest apart from others. `DesktopNetworks` acts on it."""
    mark = owners_mark(domain)
    assert mark is not None
    mark.attrib.pop("isolated", None)
    if isolated:
        mark.set("isolated", "yes")


def set_windows_settings(domain: Element) -> None:
    """Gives the domain the clock, processor layout and Hyper-V features that suit Windows."""
    (features,) = domain.findall("features")
    for parent, tag in ((domain, "clock"), (features, "hyperv")):
        for earlier in parent.findall(tag):
            parent.remove(earlier)
    clock = add(domain, "clock", offset="localtime")
    add(clock, "timer", name="rtc", tickpolicy="catchup")
    add(clock, "timer", name="hpet", present="no")
    if domain.get("type") != "kvm":
        return
    add(clock, "timer", name="pit", tickpolicy="delay")
    add(clock, "timer", name="hypervclock", present="yes")
    hyperv = add(features, "hyperv")
    for name in _HYPERV_FEATURES:
        add(hyperv, name, state="on")
    add(hyperv, "spinlocks", state="on", retries="8191")
    # By default each vCPU is a socket, and Windows uses only a few sockets.
    for cpu in domain.findall("cpu"):
        if cpu.find("topology") is None:
            add(cpu, "topology", sockets="1", cores=domain.findtext("vcpu", "1"), threads="1")


def _add_uefi(domain: Element, nvram: str, *, secure_boot: bool) -> None:
    (boot,), (features,), (devices,) = map(domain.findall, ("os", "features", "devices"))
    boot.set("firmware", "efi")
    if secure_boot:
        add(features, "smm", state="on")
        add(boot, "loader", secure="yes")
    else:
        add(add(boot, "firmware"), "feature", name="secure-boot", enabled="no")
    add(boot, "nvram", nvram)
    add(add(devices, "tpm", model="tpm-crb"), "backend", type="emulator", version="2.0")


def domain_type(capabilities: Element) -> str:
    # libvirt lists kvm only if QEMU could really use it. That /dev/kvm exists does not prove it.
    offered = capabilities.findall("guest/arch[@name='x86_64']/domain")
    for kind in ("kvm", "qemu"):
        if any(domain.get("type") == kind for domain in offered):
            return kind
    raise HostError("The host cannot run x86-64 guests. Install QEMU (qemu-system-x86) there.")


def _add_interface(devices: Element, spec: DesktopSpec, site_id: str) -> None:
    if spec.network:
        private = spec.network == PRIVATE_NETWORK
        interface = add(devices, "interface", type="network")
        add(interface, "mac", address=mac_address(spec.uuid))
        add(interface, "source", network=private_network_name(site_id) if private else spec.network)
        # The e1000e is the PCI Express model, for which current systems have a driver.
        add(interface, "model", type="e1000e" if spec.e1000 else "virtio")
        if spec.is_tiny:
            # The firmware for booting from the network would only slow the tiny guest's start.
            add(interface, "rom", enabled="no")


def _add_devices(devices: Element, files: DiskPaths, tiny: TinyBoot | None) -> None:
    channel = add(devices, "channel", type="unix")
    if files.agent_socket:
        add(channel, "source", mode="bind", path=files.agent_socket)
    add(channel, "target", type="virtio", name=AGENT_CHANNEL)
    add(add(devices, "graphics", type="vnc"), "listen", type="socket")
    add(add(devices, "video"), "model", type="vga")
    add(devices, "serial", type="pty")
    # A domain's memory is pinned while a GPU is attached, so a balloon could not free any.
    add(devices, "memballoon", model="none")
    if tiny:
        add(devices, "controller", type="usb", model="none")
    else:
        add(devices, "controller", type="usb", model="qemu-xhci")
        # A tablet reports absolute positions, so the guest's cursor follows the browser's.
        add(devices, "input", type="tablet", bus="usb")


def run_as_root(domain: Element, capabilities: Element) -> None:
    label = add(domain, "seclabel", type="static", model="dac", relabel="no")
    add(label, "label", "+0:+0")
    for model in capabilities.findall("host/secmodel/model"):
        if model.text in ("apparmor", "selinux"):
            add(domain, "seclabel", type="none", model=model.text)
