"""Copies the state of a desktop's emulated TPM between hosts.

libvirt keeps the state in a folder on the host. A temporary storage pool on that folder lets us
read and write it through libvirt.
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

_STATE_FILE = "tpm2-00.permall"


def save(connection: Connection, uuid: str, pool: libvirt.virStoragePool, name: str) -> None:
    """Copies the TPM's state from the host into a volume of `pool`, if there is any state."""
    with _state_folder(connection, uuid, build=False) as folder:
        if folder and (state := storage.find(folder, _STATE_FILE)):
            storage.replace_volume(pool, name, _read_all(state))


def restore(connection: Connection, uuid: str, saved: libvirt.virStorageVol) -> None:
    """Copies a saved state to where libvirt expects it on this host."""
    with _state_folder(connection, uuid, build=True) as folder:
        storage.replace_volume(folder, _STATE_FILE, _read_all(saved))


def _read_all(volume: libvirt.virStorageVol) -> bytes:
    return storage.read(volume, 0, storage.file_size(volume))


@contextmanager
def _state_folder(
    connection: Connection, uuid: str, *, build: bool
) -> Iterator[libvirt.virStoragePool | None]:
    """Opens the TPM's folder as a temporary pool. Yields None if the TPM has never run.

    The folder is created only if `build` is set, because libvirt does not initialise a TPM whose
    folder already exists.
    """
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
