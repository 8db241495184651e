"""Manages storage pools and volumes. It uses only libvirt calls, so it works on remote hosts."""

import hashlib
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.cache import cache_dir
from hypervisor.errors import HostError, PoolFull
from hypervisor.locking import file_lock
from hypervisor.model import IMAGE_POOL, LOCAL_URI, TINY_POOL, BaseImage, HostConfig
from hypervisor.tiny_guest import TinyGuest
from hypervisor.virt.connection import Connection, resolve_uri, unless_missing
from hypervisor.virt.desktop_xml import TinyBoot
from hypervisor.virt.xmltree import add, attribute, parse, serialize

_TINY_DISK_BYTES = 64 * 2**20
_CHUNK_BYTES = 2**17
# Disks grow as they are written, so a guest could not even boot in a pool with less free space.
_SPARE_BYTES = 32 * 2**20
_FILE_POOLS = ("dir", "fs", "netfs")


class Storage:
    """The storage pools of one host, including the two that the site creates for itself."""

    def __init__(self, connection: Connection, config: HostConfig) -> None:
        self._connection = connection
        self._config = config
        self.prefix = f"bookables-{config.site_id}"
        self._own_pools = {TINY_POOL: self.prefix, IMAGE_POOL: f"{self.prefix}-images"}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the site's lock on this host's storage.

        The lock is needed because libvirt refuses to refresh a pool while a volume is being created
        in it.
        """
        host = hashlib.sha256(self._connection.uri.encode()).hexdigest()[:12]
        with file_lock(self._config.state_dir / f"storage-{host}.lock"):
            yield

    def is_defined(self, name: str) -> bool:
        return self._defined(self._own_pools.get(name, name)) is not None

    def pool(self, name: str) -> libvirt.virStoragePool:
        """Returns a started pool. The site's own pools are created on first use.

        The pool is refreshed, because libvirt does not notice changes that others make in its
        folder.
        """
        pool = self._defined(self._own_pools.get(name, name))
        if pool is None and name in self._own_pools:
            xml = Element("pool", type="dir")
            add(xml, "name", self._own_pools[name])
            add(add(xml, "target"), "path", self._folder(name))
            pool = self._connection.raw.storagePoolDefineXML(serialize(xml))
        if pool is None:
            others = (p.name() for p in self._connection.raw.listAllStoragePools())
            names = ", ".join(sorted(n for n in others if not n.startswith("bookables-")))
            raise HostError(
                f"The host has no storage pool named {name}. It has: {names or 'none'}."
            )
        if pool.isActive():
            # If the folder has been deleted, this fails and stops the pool.
            with suppress(libvirt.libvirtError):
                pool.refresh()
        if not pool.isActive():
            if name not in self._own_pools:
                raise HostError(f"Storage pool {name} is not started.")
            pool.create(libvirt.VIR_STORAGE_POOL_CREATE_WITH_BUILD)
        if (kind := parse(pool.XMLDesc()).get("type")) not in _FILE_POOLS:
            raise HostError(f"Storage pool {name} is of type {kind}. Use dir, fs or netfs.")
        return pool

    def volume(self, image: BaseImage) -> libvirt.virStorageVol:
        pool = self._defined(self._own_pools.get(image.pool, image.pool))
        found = find(pool, image.volume) if pool and pool.isActive() else None
        if found := found or find(self.pool(image.pool), image.volume):
            return found
        raise HostError(f"Storage pool {image.pool} has no volume named {image.volume}.")

    def install_tiny_guest(
        self, pool_name: str, guest: TinyGuest
    ) -> tuple[libvirt.virStorageVol, TinyBoot]:
        """Uploads the tiny guest to a pool, once. Returns its blank disk and its boot files."""
        pool, stem = self.pool(pool_name), f"{self.prefix}-{guest.version}"
        files = {f"{stem}.kernel": guest.kernel, f"{stem}.initrd": guest.initrd}
        # The disk is created last, so its presence shows that the uploads are complete.
        if find(pool, f"{stem}.img") is None:
            require_room(pool, sum(source.stat().st_size for source in files.values()))
            for name, source in files.items():
                replace_volume(pool, name, source.read_bytes(), "0644")
            pool.createXML(serialize(volume_xml(f"{stem}.img", _TINY_DISK_BYTES, "raw", "0644")))
        kernel, initrd = (pool.storageVolLookupByName(name).path() for name in files)
        private = pool_name == TINY_POOL and self._home_is_private()
        return pool.storageVolLookupByName(f"{stem}.img"), TinyBoot(kernel, initrd, private)

    def agent_socket(self, uuid: str) -> str | None:
        """Returns a path for a guest agent's socket, or None where libvirt's own choice will do.

        A socket's path has at most 107 bytes, and a user's libvirt leaves 18 for the home folder.
        """
        if not (self._is_local() and self._is_session()):
            return None
        cache_dir().mkdir(parents=True, exist_ok=True)
        return str(cache_dir() / f"{uuid}.agent")

    def remove_own_pools(self) -> None:
        for name in filter(self.is_defined, self._own_pools):
            pool = self.pool(name)
            for volume in pool.listAllVolumes():
                volume.delete()
            pool.destroy()
            pool.delete()
            pool.undefine()

    def _defined(self, name: str) -> libvirt.virStoragePool | None:
        return unless_missing(lambda: self._connection.raw.storagePoolLookupByName(name))

    def _is_local(self) -> bool:
        return self._connection.uri == resolve_uri(LOCAL_URI)

    def _is_session(self) -> bool:
        return urlsplit(self._connection.uri).path == "/session"

    def _folder(self, name: str) -> Path:
        # Pools go in the site's home if QEMU can read them there. Only the tiny guest may run as
        # root to read a private home, so the images then go elsewhere.
        if self._is_local() and (name == TINY_POOL or not self._home_is_private()):
            return self._config.state_dir.resolve() / ("disks" if name == TINY_POOL else "images")
        images = "/var/tmp" if self._is_session() else "/var/lib/libvirt/images"
        return Path(images, self._own_pools[name])

    def _home_is_private(self) -> bool:
        """Tells whether the site's home is on this host, in a folder that QEMU cannot enter."""
        if not self._is_local() or self._is_session():
            return False
        home = self._config.state_dir.resolve()
        return any(
            f.exists() and not f.stat().st_mode & stat.S_IXOTH for f in (home, *home.parents)
        )


def find(pool: libvirt.virStoragePool, name: str) -> libvirt.virStorageVol | None:
    return unless_missing(lambda: pool.storageVolLookupByName(name))


def delete_volumes(pool: libvirt.virStoragePool, *names: str) -> None:
    for name in names:
        if volume := find(pool, name):
            volume.delete()


def folder_of(pool: libvirt.virStoragePool) -> str:
    return parse(pool.XMLDesc()).findtext("target/path", "")


def format_of(volume: libvirt.virStorageVol) -> str:
    found = attribute(parse(volume.XMLDesc()), "target/format", "type")
    return "raw" if found in ("", "iso") else found


def file_size(volume: libvirt.virStorageVol) -> int:
    return int(volume.infoFlags(libvirt.VIR_STORAGE_VOL_GET_PHYSICAL)[2])


def require_room(pool: libvirt.virStoragePool, size: int = 0) -> None:
    """Raises `PoolFull` unless the pool has `size` bytes free, and some to spare."""
    needed, free = size + _SPARE_BYTES, pool.info()[3]
    if needed > free:
        raise PoolFull(
            f"Storage pool {pool.name()} is full: this needs {needed >> 20:,} MiB, "
            f"and {free >> 20:,} MiB are free."
        )


@contextmanager
def translate_pool_full(pool: libvirt.virStoragePool) -> Iterator[None]:
    """Turns libvirt's out-of-space errors into a `PoolFull` that names the pool."""
    try:
        yield
    except libvirt.libvirtError as error:
        if "No space left" in str(error) or "quota exceeded" in str(error):
            raise PoolFull(f"Storage pool {pool.name()} is full.") from error
        raise


def replace_volume(
    pool: libvirt.virStoragePool, name: str, data: bytes, mode: str = "0600"
) -> None:
    """Writes `data` as a raw volume of this name. If that fails, no partial volume remains."""
    delete_volumes(pool, name)
    volume = pool.createXML(serialize(volume_xml(name, len(data), "raw", mode)))
    try:
        with translate_pool_full(pool):
            write(volume, 0, data)
    except Exception:
        with suppress(libvirt.libvirtError):
            volume.delete()
        raise


def write(volume: libvirt.virStorageVol, offset: int, data: bytes) -> None:
    stream = volume.connect().newStream()
    volume.upload(stream, offset, len(data))
    sent = 0
    while sent < len(data):
        sent += stream.send(data[sent : sent + _CHUNK_BYTES])
    stream.finish()


def read(volume: libvirt.virStorageVol, offset: int, length: int) -> bytes:
    stream, data = volume.connect().newStream(), bytearray()
    volume.download(stream, offset, length)
    while chunk := stream.recv(2 * _CHUNK_BYTES):
        data += chunk
    stream.finish()
    return bytes(data)


def volume_xml(name: str, size: int, disk_format: str, mode: str) -> Element:
    volume = Element("volume")
    add(volume, "name", name)
    add(volume, "capacity", size)
    add(volume, "allocation", 0)
    target = add(volume, "target")
    add(target, "format", type=disk_format)
    if disk_format == "qcow2":
        add(target, "compat", "1.1")
    add(add(target, "permissions"), "mode", mode)
    return volume
