"""Whether a domain's disks are really there."""

from xml.etree.ElementTree import Element

import libvirt

from hypervisor.virt.connection import unless_missing
from hypervisor.virt.xmltree import parse

_LONGEST_CHAIN = 8


def missing(connection: libvirt.virConnect, definition: Element) -> list[str]:
    """For disks in storage pools, with the images under them."""
    sources = definition.findall("devices/disk[@device='disk']/source")
    paths = (source.get("file") or source.get("dev") for source in sources)
    return [gone for path in paths if (gone := _first_missing(connection, path))]


def _first_missing(connection: libvirt.virConnect, path: str | None) -> str | None:
    for _ in range(_LONGEST_CHAIN):
        if not path:
            break
        described = _describe(connection, path)
        if described is None:
            return path
        path = parse(described).findtext("backingStore/path")
    return None


def _describe(connection: libvirt.virConnect, path: str) -> str | None:
    # The look-up answers from the pool's memory, and describing the volume reads the file.
    return unless_missing(lambda: str(connection.storageVolLookupByPath(path).XMLDesc()))
