"""The site's own desktops on a libvirt host: their volumes and their definitions."""

from contextlib import ExitStack, suppress
from enum import StrEnum
from functools import partial
from pathlib import PurePosixPath

import libvirt

from hypervisor import cloud_init
from hypervisor.errors import HostError
from hypervisor.model import DesktopSpec
from hypervisor.tiny_guest import TinyGuest
from hypervisor.virt import desktop_xml, domains, storage, tpm
from hypervisor.virt.connection import Connection, unless_missing
from hypervisor.virt.desktop_xml import Files
from hypervisor.virt.storage import Storage
from hypervisor.virt.xmltree import add, attribute, parse, serialize


class Part(StrEnum):
    """The endings of a desktop's volumes. All of them are in one pool, so they move together."""

    SYSTEM = "qcow2"
    DATA = "data.qcow2"
    SEED = "seed.iso"
    NVRAM = "nvram"
    TPM = "tpm"


def volume_name(pools: Storage, uuid: str, part: Part) -> str:
    return f"{pools.prefix}-{uuid}.{part}"


class Desktops:
    def __init__(self, connection: Connection, pools: Storage, site_id: str) -> None:
        self._connection = connection
        self._storage = pools
        self._site_id = site_id

    def create(self, spec: DesktopSpec, guest: TinyGuest | None) -> None:
        raw = self._connection.raw
        with self._storage.locked(), ExitStack() as undo:
            if self._own(spec.uuid):
                return
            pool = self._storage.pool(spec.pool_name)
            blank, tiny = self._storage.install(spec.pool_name, guest) if guest else (None, None)
            with storage.filling(pool):
                disk = storage.find(pool, self._name(spec, Part.SYSTEM))
                if disk is None:
                    base = self._storage.volume(spec.image) if spec.image else blank
                    disk = self._new_overlay(spec, pool, base)
                    undo.callback(_try_to_delete, disk)
                data, seed = self._extras(spec, pool, undo)
            about = parse(disk.XMLDesc())
            files = Files(
                disk=disk.path(),
                base=about.findtext("backingStore/path", ""),
                base_format=attribute(about, "backingStore/format", "type"),
                data=data,
                seed=seed,
                nvram=f"{storage.folder_of(pool)}/{self._name(spec, Part.NVRAM)}",
            )
            if spec.uefi and (saved := storage.find(pool, self._name(spec, Part.TPM))):
                tpm.restore(self._connection, spec.uuid, saved)
            capabilities = parse(raw.getCapabilities())
            xml = desktop_xml.build(spec, self._site_id, capabilities, files, tiny)
            raw.defineXML(serialize(xml))
            undo.pop_all()

    def update(self, spec: DesktopSpec) -> None:
        raw = self._connection.raw
        with self._storage.locked(), ExitStack() as undo:
            xml = domains.definition(self._own(spec.uuid) or raw.lookupByUUIDString(spec.uuid))
            kib = spec.memory_mib * 1024
            for tag, amount in (("memory", kib), ("currentMemory", kib), ("vcpu", spec.vcpus)):
                for element in xml.findall(tag):
                    element.text = str(amount)
            for topology in xml.findall("cpu/topology[@sockets='1'][@threads='1']"):
                topology.set("cores", str(spec.vcpus))
            pool = self._storage.pool(spec.pool_name)
            with storage.filling(pool):
                desktop_xml.add_extras(xml, *self._extras(spec, pool, undo))
            raw.defineXML(serialize(xml))
            undo.pop_all()

    def delete(self, spec: DesktopSpec, *, keep_data: bool) -> None:
        with self._storage.locked():
            if domain := self._own(spec.uuid):
                domains.require_off(domain)
                _undefine(domain)
            if self._storage.is_defined(spec.pool_name):
                parts = [part for part in Part if not (keep_data and part is Part.DATA)]
                pool = self._storage.pool(spec.pool_name)
                storage.discard(pool, *(self._name(spec, part) for part in parts))

    def release(self, uuid: str, *, stale: bool) -> None:
        if domain := self._own(uuid):
            domains.require_off(domain)
            if not stale:
                self.save_tpm(domain)
            _undefine(domain)

    def save_tpm(self, domain: libvirt.virDomain) -> None:
        """Keeps the state of a powered-off desktop's TPM beside its disk."""
        xml, uuid = domains.definition(domain), domain.UUIDString()
        ours = desktop_xml.owner(xml) == self._site_id
        if ours and xml.find("devices/tpm") is not None and not domain.isActive():
            with self._storage.locked():
                if pool := self._pool_of(domain):
                    tpm.save(
                        self._connection, uuid, pool, volume_name(self._storage, uuid, Part.TPM)
                    )

    def remove_all(self) -> None:
        def remove_if_ours(domain: libvirt.virDomain) -> None:
            if desktop_xml.owner(domains.definition(domain)) == self._site_id:
                pool, uuid = self._pool_of(domain), domain.UUIDString()
                domains.force_off(domain)
                _undefine(domain)
                if pool:
                    storage.discard(pool, *(volume_name(self._storage, uuid, p) for p in Part))

        with self._storage.locked():
            for domain in self._connection.raw.listAllDomains():
                unless_missing(partial(remove_if_ours, domain))
            self._storage.remove_own_pools()

    def _new_overlay(
        self, spec: DesktopSpec, pool: libvirt.virStoragePool, base: libvirt.virStorageVol
    ) -> libvirt.virStorageVol:
        if spec.has_disk:
            raise HostError(
                f"The desktop's disk is not in pool {spec.pool_name} on this node. "
                "Check that the pool is mounted, and really shared."
            )
        storage.require_room(pool)
        base_format = spec.image_format or storage.format_of(base)
        size = max(base.info()[1], spec.disk_gib << 30)
        xml = storage.volume_xml(self._name(spec, Part.SYSTEM), size, "qcow2", "0600")
        backing = add(xml, "backingStore")
        add(backing, "path", base.path())
        add(backing, "format", type=base_format)
        return pool.createXML(serialize(xml))

    def _extras(
        self, spec: DesktopSpec, pool: libvirt.virStoragePool, undo: ExitStack
    ) -> tuple[str | None, str | None]:
        """The paths of the data disk and of cloud-init's, made if need be."""

        def ensure(part: Part, size: int, disk_format: str) -> libvirt.virStorageVol:
            name = self._name(spec, part)
            if (volume := storage.find(pool, name)) is None:
                storage.require_room(pool)
                volume = pool.createXML(
                    serialize(storage.volume_xml(name, size, disk_format, "0600"))
                )
                undo.callback(_try_to_delete, volume)
            return volume

        data = ensure(Part.DATA, spec.data_gib << 30, "qcow2").path() if spec.data_gib else None
        if spec.login is None:
            return data, None
        seed = ensure(Part.SEED, cloud_init.SEED_BYTES, "raw")
        path = seed.path()
        storage.write(seed, 0, cloud_init.seed(spec.uuid, spec.login, data_disk=bool(data)))
        return data, path

    def _name(self, spec: DesktopSpec, part: Part) -> str:
        return volume_name(self._storage, spec.uuid, part)

    def _pool_of(self, domain: libvirt.virDomain) -> libvirt.virStoragePool | None:
        disk = attribute(domains.definition(domain), "devices/disk/source", "file")
        folder, raw = str(PurePosixPath(disk).parent), self._connection.raw
        if pool := unless_missing(lambda: raw.storagePoolLookupByTargetPath(folder)):
            with suppress(libvirt.libvirtError):
                pool.refresh()
        return pool if pool and pool.isActive() else None

    def _own(self, uuid: str) -> libvirt.virDomain | None:
        domain = unless_missing(lambda: self._connection.raw.lookupByUUIDString(uuid))
        if domain and desktop_xml.owner(domains.definition(domain)) != self._site_id:
            raise HostError(f"Domain {domain.name()} was not created by this site.")
        return domain


def _try_to_delete(volume: libvirt.virStorageVol) -> None:
    with suppress(libvirt.libvirtError):
        volume.delete()


def _undefine(domain: libvirt.virDomain) -> None:
    """The firmware's variables are a volume of the pool, which another node may be using."""
    domain.undefineFlags(
        libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA | libvirt.VIR_DOMAIN_UNDEFINE_KEEP_NVRAM
    )
