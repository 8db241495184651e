"""Checks that a domain's disks and their backing images exist."""

from xml.etree.ElementTree import Element

import libvirt

from hypervisor.virt.connection import unless_missing
from hypervisor.virt.xmltree import parse

_MAX_BACKING_CHAIN = 8


def missing(connection: libvirt.virConnect, definition: Element) -> list[str]:
    """Returns the path of each of the domain's disks or backing images that no storage pool has."""
    sources = definition.findall("devices/disk[@device='disk']/source")
    paths = (source.get("file") or source.get("dev") for source in sources)
    return [gone for path in paths if (gone := _first_missing(connection, path))]


def _first_missing(connection: libvirt.virConnect, path: str | None) -> str | None:
    for _ in range(_MAX_BACKING_CHAIN):
        if not path:
            break
        described = _describe(connection, path)
        if described is None:
            return path
        path = parse(described).findtext("backingStore/path")
    return None


def _describe(connection: libvirt.virConnect, path: str) -> str | None:
    # The look-up alone would answer from the pool's cached list. XMLDesc reads the file itself.
    return unless_missing(lambda: str(connection.storageVolLookupByPath(path).XMLDesc()))
