"""Finds the name of a host's processor."""

from contextlib import suppress

import libvirt

from hypervisor.virt.xmltree import parse


def processor_name(raw: libvirt.virConnect) -> str | None:
    """Returns the processor's name from the firmware, or else libvirt's name for its model."""
    # Only a privileged daemon can read the firmware's tables.
    with suppress(libvirt.libvirtError):
        if name := parse(raw.getSysinfo()).findtext("processor/entry[@name='version']"):
            return name.strip()[:255]
    cpu = parse(raw.getCapabilities()).find("host/cpu")
    words = [cpu.findtext(tag) for tag in ("vendor", "model")] if cpu is not None else []
    return " ".join(filter(None, words))[:255] or None
