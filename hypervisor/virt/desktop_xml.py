"""The definition of a desktop that the site creates."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from hypervisor import tiny_guest
from hypervisor.errors import HostError
from hypervisor.model import DesktopSpec
from hypervisor.virt.xmltree import add

_OWNER_TAG = "bookables:desktop"


@dataclass(frozen=True)
class TinyBoot:
    """Paths on the host."""

    kernel: str
    initrd: str
    base_disk: str
    # True when QEMU's usual account cannot reach those paths.
    private: bool


def owner(domain: Element) -> str:
    """The id of the site that created the domain, or an empty string."""
    marks = (child for child in domain.findall("metadata/*") if child.tag == _OWNER_TAG)
    return next((mark.get("site", "") for mark in marks), "")


def build(
    spec: DesktopSpec, site_id: str, capabilities: Element, disk: str, tiny: TinyBoot | None
) -> Element:
    title = " ".join("".join(c if c.isprintable() else " " for c in spec.title).split())
    domain = Element("domain", type=_domain_type(capabilities))
    add(domain, "name", spec.domain_name)
    add(domain, "uuid", spec.uuid)
    add(domain, "title", title)
    namespace = {"xmlns:bookables": "urn:bookables:desktop"}
    add(add(domain, "metadata"), _OWNER_TAG, site=site_id, **namespace)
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
    _add_devices(add(domain, "devices"), spec, disk, tiny)
    if tiny:
        add(boot, "kernel", tiny.kernel)
        add(boot, "initrd", tiny.initrd)
        add(boot, "cmdline", tiny_guest.command_line(title))
        if tiny.private:
            _run_as_root(domain, capabilities)
    return domain


def _domain_type(capabilities: Element) -> str:
    # libvirt lists kvm only once QEMU has run with it; /dev/kvm alone proves nothing.
    offered = capabilities.findall("guest/arch[@name='x86_64']/domain")
    for kind in ("kvm", "qemu"):
        if any(domain.get("type") == kind for domain in offered):
            return kind
    raise HostError("The host cannot run x86-64 guests. Install QEMU (qemu-system-x86) there.")


def _add_devices(devices: Element, spec: DesktopSpec, path: str, tiny: TinyBoot | None) -> None:
    disk = add(devices, "disk", type="file", device="disk")
    add(disk, "driver", name="qemu", type="qcow2")
    add(disk, "source", file=path)
    add(disk, "target", dev="vda", bus="virtio")
    if spec.network:
        interface = add(devices, "interface", type="network")
        add(interface, "source", network=spec.network)
        add(interface, "model", type="virtio")
    add(add(devices, "graphics", type="vnc"), "listen", type="socket")
    add(add(devices, "video"), "model", type="vga")
    add(devices, "serial", type="pty")
    # Memory is pinned while a GPU is attached, so a balloon could free none.
    add(devices, "memballoon", model="none")
    if tiny:
        # Stated, because AppArmor's helper may not be allowed to read it from the overlay.
        backing = add(disk, "backingStore", type="file")
        add(backing, "format", type="raw")
        add(backing, "source", file=tiny.base_disk)
        add(devices, "controller", type="usb", model="none")
    else:
        add(devices, "controller", type="usb", model="qemu-xhci")
        # An absolute pointer, so that the guest's cursor follows the browser's.
        add(devices, "input", type="tablet", bus="usb")


def _run_as_root(domain: Element, capabilities: Element) -> None:
    label = add(domain, "seclabel", type="static", model="dac", relabel="no")
    add(label, "label", "+0:+0")
    for model in capabilities.findall("host/secmodel/model"):
        if model.text in ("apparmor", "selinux"):
            add(domain, "seclabel", type="none", model=model.text)
