"""Decides whether a domain's console shows its vGPU's own display, or an emulated adapter."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.virt import desktop_xml, domain_xml, domains
from hypervisor.virt.xmltree import attribute, serialize


def needs_emulated_adapter(desktop: Element) -> bool:
    """Tells whether one of our desktops would have a blank console with only a vGPU's display.

    Until the guest's driver draws, the console shows QEMU's `ramfb`. UEFI and Windows can draw on
    that. Under a BIOS, Linux writes its text straight into VGA memory, which `ramfb` lacks. The
    tiny guest has no GPU driver at all.
    """
    uefi = desktop.find("os/nvram") is not None
    windows = attribute(desktop, "clock", "offset") == "localtime"
    return desktop.find("os/kernel") is not None or not (uefi or windows)


def boot(
    domain: libvirt.virDomain, start: Callable[[libvirt.virDomain], None], site_id: str
) -> None:
    """Calls `start`. If QEMU refuses the vGPU's display, it turns that off and calls it again.

    Only QEMU can tell whether a device has a display, and under vendor VFIO some have none.
    """
    try:
        start(domain)
    except libvirt.libvirtError as error:
        xml = domains.definition(domain)
        about_display = "display" in str(error) or "ramfb" in str(error)
        if not (about_display and domain_xml.gpu_draws_console(xml)):
            raise
        for hostdev in filter(domain_xml.is_ours, xml.findall("devices/hostdev[@display='on']")):
            hostdev.set("display", "off")
            hostdev.attrib.pop("ramfb", None)
        if desktop_xml.owner(xml) == site_id:
            domain_xml.set_emulated_adapter(xml, True)
        start(domain.connect().defineXML(serialize(xml)))
