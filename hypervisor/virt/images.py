"""Template images in a libvirt host's pools."""

import libvirt

from hypervisor.errors import HostError, OutcomeUnknown
from hypervisor.images import PoolInfo
from hypervisor.model import BaseImage, DesktopSpec
from hypervisor.virt import domains, storage
from hypervisor.virt.connection import Connection
from hypervisor.virt.desktops import Part, volume_name
from hypervisor.virt.storage import Storage
from hypervisor.virt.xmltree import parse, serialize

_SECONDS = 300
# libvirt sets this mode only once qemu-img has finished, so it marks a whole image.
_WHOLE = "0640"


class LibvirtImages:
    def __init__(self, connection: Connection, pools: Storage) -> None:
        self._connection = connection
        self._storage = pools

    def pool(self, name: str) -> PoolInfo:
        def look() -> PoolInfo:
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

        return self._connection.read(look)

    def size(self, image: BaseImage) -> int | None:
        def look() -> int | None:
            with self._storage.locked():
                volume = storage.find(self._storage.pool(image.pool), image.volume)
                return storage.file_size(volume) if volume else None

        return self._connection.read(look)

    def read(self, image: BaseImage, offset: int, length: int) -> bytes:
        return self._connection.change(
            lambda: storage.read(self._storage.volume(image), offset, length), _SECONDS
        )

    def begin(self, image: BaseImage, size: int) -> None:
        def begin() -> None:
            with self._storage.locked():
                storage.discard(self._storage.pool(image.pool), image.volume)
                pool = self._storage.pool(image.pool)
                storage.require_room(pool, size)
                with storage.filling(pool):
                    pool.createXML(serialize(storage.volume_xml(image.volume, size, "raw", _WHOLE)))

        self._connection.change(begin, _SECONDS)

    def write(self, image: BaseImage, offset: int, data: bytes) -> None:
        def write() -> None:
            volume = self._storage.volume(image)
            with storage.filling(volume.storagePoolLookupByVolume()):
                storage.write(volume, offset, data)

        self._connection.change(write, _SECONDS)

    def capture(self, spec: DesktopSpec, image: BaseImage) -> None:
        def capture() -> None:
            with self._storage.locked():
                pool = self._storage.pool(image.pool)
                if (earlier := storage.find(pool, image.volume)) and _is_whole(earlier):
                    return
                storage.discard(pool, image.volume)
                domains.require_off(self._connection.raw.lookupByUUIDString(spec.uuid))
                name = volume_name(self._storage, spec.uuid, Part.SYSTEM)
                if (disk := storage.find(pool, name)) is None:
                    raise HostError(f"The disk of {spec.title} is not in its pool.")
                _, capacity, used = disk.info()
                storage.require_room(pool, used)
            xml = storage.volume_xml(image.volume, capacity, "qcow2", _WHOLE)
            # libvirt removes the volume if this fails.
            with storage.filling(pool):
                pool.createXMLFrom(serialize(xml), disk)

        self._connection.change(capture, _SECONDS)

    def delete(self, image: BaseImage) -> None:
        def delete() -> None:
            with self._storage.locked():
                if self._storage.is_defined(image.pool):
                    storage.discard(self._storage.pool(image.pool), image.volume)

        self._connection.change(delete, _SECONDS)


def _is_whole(volume: libvirt.virStorageVol) -> bool:
    try:
        storage.read(volume, 0, 1)
    except libvirt.libvirtError as error:
        if error.get_error_code() == libvirt.VIR_ERR_OPERATION_INVALID:
            raise OutcomeUnknown("The disk is still being copied.") from error
        raise
    return parse(volume.XMLDesc()).findtext("target/permissions/mode") == _WHOLE
