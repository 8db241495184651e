"""Desktops' disks and the tiny guest's files, all through libvirt's storage pools."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.errors import HostError
from hypervisor.locking import file_lock
from hypervisor.model import LOCAL_URI, BaseImage, DesktopSpec, HostConfig
from hypervisor.tiny_guest import TinyGuest
from hypervisor.virt.connection import Connection, resolve_uri, unless_missing
from hypervisor.virt.desktop_xml import TinyBoot
from hypervisor.virt.xmltree import add, attribute, parse, serialize

_TINY_DISK_BYTES = 64 * 2**20
_UPLOAD_CHUNK_BYTES = 2**17


class Storage:
    def __init__(self, connection: Connection, config: HostConfig) -> None:
        self._connection = connection
        self._config = config
        self._pool_name = f"bookables-{config.site_id}"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """libvirt refuses to refresh a pool while one of its volumes is being made."""
        with file_lock(self._config.state_dir / "storage.lock"):
            yield

    def base_image(self, image: BaseImage) -> libvirt.virStorageVol:
        pool = self._pool(image.pool)
        if pool is None:
            raise HostError(f"The host has no storage pool named {image.pool}.")
        if _volume(pool, image.volume) is None:
            # libvirt does not notice a file that was copied into the pool's folder.
            pool.refresh()
        volume = _volume(pool, image.volume)
        if volume is None:
            raise HostError(f"Storage pool {image.pool} has no volume named {image.volume}.")
        return volume

    def install(self, guest: TinyGuest) -> tuple[libvirt.virStorageVol, TinyBoot]:
        """Puts the tiny guest in the site's pool. Returns its base disk, and how to boot it."""
        pool = self._site_pool()
        files = {f"{guest.version}.kernel": guest.kernel, f"{guest.version}.initrd": guest.initrd}
        base_name = f"{guest.version}.img"
        # The disk is made last, so its presence shows that the uploads are whole.
        if _volume(pool, base_name) is None:
            for name, source in files.items():
                self._upload(pool, name, source)
            pool.createXML(serialize(_volume_xml(base_name, _TINY_DISK_BYTES, "raw", "0644")))
        base = pool.storageVolLookupByName(base_name)
        kernel, initrd = (pool.storageVolLookupByName(name).path() for name in files)
        return base, TinyBoot(kernel, initrd, base.path(), self._is_private())

    @contextmanager
    def overlay(self, spec: DesktopSpec, base: libvirt.virStorageVol) -> Iterator[str]:
        """Yields the path of the desktop's disk. A new disk is deleted if the block fails."""
        pool = base.storagePoolLookupByVolume()
        name = self._overlay_name(spec.uuid)
        if existing := _volume(pool, name):
            yield existing.path()
            return
        xml = _volume_xml(name, base.info()[1], "qcow2", "0600")
        backing = add(xml, "backingStore")
        add(backing, "path", base.path())
        base_format = attribute(parse(base.XMLDesc()), "target/format", "type")
        add(backing, "format", type="raw" if base_format in ("", "iso") else base_format)
        volume = pool.createXML(serialize(xml))
        try:
            yield volume.path()
        except Exception:
            with suppress(libvirt.libvirtError):
                volume.delete()
            raise

    def delete_overlay(self, spec: DesktopSpec) -> None:
        pool = self._pool(spec.image.pool if spec.image else self._pool_name)
        if pool and (volume := _volume(pool, self._overlay_name(spec.uuid))):
            volume.delete()

    def delete_overlay_at(self, path: str, uuid: str) -> None:
        """Leaves alone any disk but the one that was made for this desktop."""
        volume = unless_missing(lambda: self._connection.raw.storageVolLookupByPath(path))
        if volume and volume.name() == self._overlay_name(uuid):
            volume.delete()

    def remove_site_pool(self) -> None:
        if self._defined_pool(self._pool_name) is None:
            return
        pool = self._site_pool()
        for volume in pool.listAllVolumes():
            volume.delete()
        pool.destroy()
        pool.delete()
        pool.undefine()

    def _overlay_name(self, uuid: str) -> str:
        return f"{self._pool_name}-{uuid}.qcow2"

    def _defined_pool(self, name: str) -> libvirt.virStoragePool | None:
        return unless_missing(lambda: self._connection.raw.storagePoolLookupByName(name))

    def _pool(self, name: str) -> libvirt.virStoragePool | None:
        pool = self._defined_pool(name)
        if pool and name == self._pool_name:
            return self._site_pool()
        if pool and not pool.isActive():
            raise HostError(f"Storage pool {name} is not started.")
        return pool

    def _site_pool(self) -> libvirt.virStoragePool:
        pool = self._defined_pool(self._pool_name)
        if pool is None:
            xml = Element("pool", type="dir")
            add(xml, "name", self._pool_name)
            add(add(xml, "target"), "path", self._folder())
            pool = self._connection.raw.storagePoolDefineXML(serialize(xml))
        if pool.isActive():
            # If the folder has been deleted, this fails and stops the pool.
            with suppress(libvirt.libvirtError):
                pool.refresh()
        if not pool.isActive():
            pool.create(libvirt.VIR_STORAGE_POOL_CREATE_WITH_BUILD)
        return pool

    def _is_local(self) -> bool:
        return self._connection.uri == resolve_uri(LOCAL_URI)

    def _is_session(self) -> bool:
        return urlsplit(self._connection.uri).path == "/session"

    def _folder(self) -> Path:
        if self._is_local():
            return self._config.state_dir.resolve() / "disks"
        images = "/var/tmp" if self._is_session() else "/var/lib/libvirt/images"
        return Path(images, self._pool_name)

    def _is_private(self) -> bool:
        if not self._is_local() or self._is_session():
            return False
        return any(not folder.stat().st_mode & stat.S_IXOTH for folder in self._folder().parents)

    def _upload(self, pool: libvirt.virStoragePool, name: str, source: Path) -> None:
        if partial := _volume(pool, name):
            partial.delete()
        size = source.stat().st_size
        volume = pool.createXML(serialize(_volume_xml(name, size, "raw", "0644")))
        stream = self._connection.raw.newStream()
        volume.upload(stream, 0, size)
        with source.open("rb") as file:
            while chunk := file.read(_UPLOAD_CHUNK_BYTES):
                stream.send(chunk)
        stream.finish()


def _volume(pool: libvirt.virStoragePool, name: str) -> libvirt.virStorageVol | None:
    return unless_missing(lambda: pool.storageVolLookupByName(name))


def _volume_xml(name: str, size: int, disk_format: str, mode: str) -> Element:
    volume = Element("volume")
    add(volume, "name", name)
    add(volume, "capacity", size)
    add(volume, "allocation", 0)
    target = add(volume, "target")
    add(target, "format", type=disk_format)
    add(add(target, "permissions"), "mode", mode)
    return volume
