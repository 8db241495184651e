"""Implements `Images` on the storage pools of a libvirt host."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath

import libvirt

from hypervisor import tiny_guest
from hypervisor.errors import BadImage, HostError, OutcomeUnknown
from hypervisor.images import HEADER_BYTES, PoolInfo, inspect_image
from hypervisor.model import BaseImage, DesktopSpec
from hypervisor.virt import domains, storage
from hypervisor.virt.cleaning import Cleaner
from hypervisor.virt.connection import Connection, unless_missing
from hypervisor.virt.storage import Storage
from hypervisor.virt.xmltree import attribute, parse, serialize
from hypervisor.volumes import VolumeKind, volume_name

_TIMEOUT_SECONDS = 300
# The host goes on flattening after this, and the caller asks again. A longer wait would keep one of
# the node's few jobs from starting booked desktops.
_FLATTEN_SECONDS = 15
_LONGEST_CHAIN = 32
# libvirt sets a volume's file mode only after qemu-img has finished, so this mode shows that a
# captured image is complete.
_COMPLETE_MODE = "0640"


class LibvirtImages:
    def __init__(self, connection: Connection, pools: Storage, site_id: str) -> None:
        self._connection = connection
        self._storage = pools
        self._site_id = site_id
        self._cleaner = Cleaner(connection, pools, site_id)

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

    def capture(self, spec: DesktopSpec, image: BaseImage, *, clean: bool = False) -> None:
        guest = tiny_guest.ensure_built() if clean else None
        name = volume_name(self._site_id, spec.uuid, VolumeKind.SYSTEM, spec.system_serial)

        def source() -> libvirt.virStorageVol:
            domains.require_off(self._connection.raw.lookupByUUIDString(spec.uuid))
            with self._storage.locked():
                if (disk := storage.find(self._storage.pool(image.pool), name)) is None:
                    raise HostError(f"The disk of {spec.title} is not in its pool.")
            if guest is None:
                return disk
            tiny = spec.is_tiny
            return self._cleaner.cleaned_copy(image.pool, name, image.volume, guest, tiny=tiny)

        def capture() -> None:
            self._convert(source, image)
            self._cleaner.discard(image.pool, image.volume)

        self._connection.change(capture, _TIMEOUT_SECONDS)

    def flatten(self, source: BaseImage, image: BaseImage) -> None:
        flatten = partial(self._convert, partial(self._checked_chain, source), image)
        self._connection.change(flatten, _FLATTEN_SECONDS)

    def delete(self, image: BaseImage) -> None:
        def delete() -> None:
            if self._storage.is_defined(image.pool):
                self._cleaner.discard(image.pool, image.volume)
                with self._storage.locked():
                    storage.delete_volumes(self._storage.pool(image.pool), image.volume)

        self._connection.change(delete, _TIMEOUT_SECONDS)

    def _convert(self, source: Callable[[], libvirt.virStorageVol], image: BaseImage) -> None:
        """Has the host's qemu-img write the image from the source, unless that has been done."""
        with self._storage.locked():
            pool = self._storage.pool(image.pool)
            if (earlier := storage.find(pool, image.volume)) and _is_complete(earlier):
                return
            storage.delete_volumes(pool, image.volume)
        disk = source()
        capacity = disk.info()[1]
        storage.require_room(pool, min(capacity, self._space_of_chain(disk)))
        xml = storage.volume_xml(image.volume, capacity, "qcow2", _COMPLETE_MODE)
        # libvirt removes the volume if this fails.
        with storage.translate_pool_full(pool):
            pool.createXMLFrom(serialize(xml), disk)

    def _space_of_chain(self, top: libvirt.virStorageVol) -> int:
        """Returns the space that a volume and its backing files take, as a flat copy may."""
        volume, total = top, 0
        for _ in range(_LONGEST_CHAIN):
            total += volume.info()[2]
            path = parse(volume.XMLDesc()).findtext("backingStore/path")
            find = partial(self._connection.raw.storageVolLookupByPath, path)
            if not (volume := path and unless_missing(find)):
                break
        return total

    def _checked_chain(self, top: BaseImage) -> libvirt.virStorageVol:
        """Returns the volume, once sure that qemu-img will open no file outside its pool."""
        with self._storage.locked():
            pool = self._storage.pool(top.pool)
        folder, name = PurePosixPath(storage.folder_of(pool)), top.volume
        is_ours = name.startswith(self._storage.prefix)
        for _ in range(_LONGEST_CHAIN):
            if (volume := storage.find(pool, name)) is None:
                raise BadImage(f"Storage pool {top.pool} has no volume named {name}.")
            header, size = storage.read(volume, 0, HEADER_BYTES), storage.file_size(volume)
            backing = inspect_image(header, size, may_be_overlay=True).backing_file
            if backing is None:
                return self._storage.volume(top)
            kind = attribute(parse(volume.XMLDesc()), "backingStore/format", "type")
            # QEMU takes what comes before a colon for a protocol, such as nbd or http.
            path, is_url = folder / backing, ":" in backing.partition("/")[0]
            if path.parent != folder or is_url or kind not in ("", "raw", "qcow2"):
                raise BadImage(f"{name} rests on {backing}, which is not a disk in the same pool.")
            if path.name.startswith("bookables-") and not is_ours:
                raise BadImage(f"{name} rests on a disk that belongs to a Bookables site.")
            if kind == "raw":
                return self._storage.volume(top)
            name = path.name
        raise BadImage(f"{top.volume} rests on more than {_LONGEST_CHAIN} other files.")


def _is_complete(volume: libvirt.virStorageVol) -> bool:
    """Tells whether a capture has finished. Raises `OutcomeUnknown` while it is still running."""
    try:
        storage.read(volume, 0, 1)
    except libvirt.libvirtError as error:
        if error.get_error_code() == libvirt.VIR_ERR_OPERATION_INVALID:
            raise OutcomeUnknown("The disk is still being copied.") from error
        raise
    return parse(volume.XMLDesc()).findtext("target/permissions/mode") == _COMPLETE_MODE
