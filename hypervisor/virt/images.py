"""Implements `Images` on the storage pools of a libvirt host."""

import libvirt

from hypervisor.errors import HostError, OutcomeUnknown
from hypervisor.images import PoolInfo
from hypervisor.model import BaseImage, DesktopSpec
from hypervisor.virt import domains, storage
from hypervisor.virt.connection import Connection
from hypervisor.virt.desktops import VolumeKind, volume_name
from hypervisor.virt.storage import Storage
from hypervisor.virt.xmltree import parse, serialize

_TIMEOUT_SECONDS = 300
# libvirt sets a volume's file mode only after qemu-img has finished, so this mode shows that a
# captured image is complete.
_COMPLETE_MODE = "0640"


class LibvirtImages:
    def __init__(self, connection: Connection, pools: Storage) -> None:
        self._connection = connection
        self._storage = pools

    def pool(self, name: str) -> PoolInfo:
        def read() -> PoolInfo:
            with self._storage.locked():
                pool = self._storage.pool(name)
                _, capacity, _, available = pool.info()
                files = [
                    volume.name()
                    for volume in pool.listAllVolumes()
                    if not volume.name().startswith("bookables-")
                    and volume.info()[0] == libvirt.VIR_STORAGE_VOL_FILE
                ]
                return PoolInfo(capacity, available, sorted(files))

        return self._connection.read(read)

    def size(self, image: BaseImage) -> int | None:
        def read() -> int | None:
            with self._storage.locked():
                volume = storage.find(self._storage.pool(image.pool), image.volume)
                return storage.file_size(volume) if volume else None

        return self._connection.read(read)

    def read(self, image: BaseImage, offset: int, length: int) -> bytes:
        return self._connection.change(
            lambda: storage.read(self._storage.volume(image), offset, length), _TIMEOUT_SECONDS
        )

    def begin(self, image: BaseImage, size: int) -> None:
        def begin() -> None:
            with self._storage.locked():
                storage.delete_volumes(self._storage.pool(image.pool), image.volume)
                pool = self._storage.pool(image.pool)
                storage.require_room(pool, size)
                with storage.translate_pool_full(pool):
                    pool.createXML(
                        serialize(storage.volume_xml(image.volume, size, "raw", _COMPLETE_MODE))
                    )

        self._connection.change(begin, _TIMEOUT_SECONDS)

    def write(self, image: BaseImage, offset: int, data: bytes) -> None:
        def write() -> None:
            volume = self._storage.volume(image)
            with storage.translate_pool_full(volume.storagePoolLookupByVolume()):
                storage.write(volume, offset, data)

        self._connection.change(write, _TIMEOUT_SECONDS)

    def capture(self, spec: DesktopSpec, image: BaseImage) -> None:
        def capture() -> None:
            with self._storage.locked():
                pool = self._storage.pool(image.pool)
                if (earlier := storage.find(pool, image.volume)) and _is_complete(earlier):
                    return
                storage.delete_volumes(pool, image.volume)
                domains.require_off(self._connection.raw.lookupByUUIDString(spec.uuid))
                name = volume_name(self._storage, spec.uuid, VolumeKind.SYSTEM)
                if (disk := storage.find(pool, name)) is None:
                    raise HostError(f"The disk of {spec.title} is not in its pool.")
                _, capacity, used = disk.info()
                storage.require_room(pool, used)
            xml = storage.volume_xml(image.volume, capacity, "qcow2", _COMPLETE_MODE)
            # libvirt removes the volume if this fails.
            with storage.translate_pool_full(pool):
                pool.createXMLFrom(serialize(xml), disk)

        self._connection.change(capture, _TIMEOUT_SECONDS)

    def delete(self, image: BaseImage) -> None:
        def delete() -> None:
            with self._storage.locked():
                if self._storage.is_defined(image.pool):
                    storage.delete_volumes(self._storage.pool(image.pool), image.volume)

        self._connection.change(delete, _TIMEOUT_SECONDS)


def _is_complete(volume: libvirt.virStorageVol) -> bool:
    """Tells whether a capture has finished. Raises `OutcomeUnknown` while it is still running."""
    try:
        storage.read(volume, 0, 1)
    except libvirt.libvirtError as error:
        if error.get_error_code() == libvirt.VIR_ERR_OPERATION_INVALID:
            raise OutcomeUnknown("The disk is still being copied.") from error
        raise
    return parse(volume.XMLDesc()).findtext("target/permissions/mode") == _COMPLETE_MODE
