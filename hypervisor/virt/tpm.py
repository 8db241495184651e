"""Carries a TPM's state between nodes.

libvirt keeps it in a folder of the node. A short-lived pool on that folder lets us stream it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.virt import storage
from hypervisor.virt.connection import Connection, unless_missing
from hypervisor.virt.xmltree import add, serialize

_STATE = "tpm2-00.permall"


def save(connection: Connection, uuid: str, pool: libvirt.virStoragePool, name: str) -> None:
    with _state_folder(connection, uuid, build=False) as folder:
        if folder and (state := storage.find(folder, _STATE)):
            storage.put(pool, name, _whole(state))


def restore(connection: Connection, uuid: str, saved: libvirt.virStorageVol) -> None:
    with _state_folder(connection, uuid, build=True) as folder:
        storage.put(folder, _STATE, _whole(saved))


def _whole(volume: libvirt.virStorageVol) -> bytes:
    return storage.read(volume, 0, storage.file_size(volume))


@contextmanager
def _state_folder(
    connection: Connection, uuid: str, *, build: bool
) -> Iterator[libvirt.virStoragePool | None]:
    """None if the TPM has never run. An empty folder would keep libvirt from setting it up."""
    root, name = Path("/var/lib/libvirt/swtpm"), f"bookables-tpm-{uuid}"
    if urlsplit(connection.uri).path == "/session":
        config = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        root = Path(config, "libvirt/qemu/swtpm")
    xml = Element("pool", type="dir")
    add(xml, "name", name)
    add(add(xml, "target"), "path", root / uuid / "tpm2")
    flags = libvirt.VIR_STORAGE_POOL_CREATE_WITH_BUILD if build else 0
    pool = unless_missing(lambda: connection.raw.storagePoolLookupByName(name))
    try:
        pool = pool or connection.raw.storagePoolCreateXML(serialize(xml), flags)
    except libvirt.libvirtError as error:
        if build or "No such file" not in str(error):
            raise
    try:
        yield pool
    finally:
        if pool:
            pool.destroy()
