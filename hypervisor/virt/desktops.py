"""Creates, changes and deletes the volumes and domains of the site's desktops on a libvirt host."""

from contextlib import ExitStack, suppress
from enum import StrEnum
from functools import partial
from pathlib import PurePosixPath

import libvirt

from hypervisor import cloud_init
from hypervisor.errors import HostError
from hypervisor.model import DesktopSpec
from hypervisor.tiny_guest import TinyGuest
from hypervisor.tiny_guest import seed as tiny_seed
from hypervisor.virt import desktop_xml, domains, storage, tpm
from hypervisor.virt.connection import Connection, unless_missing
from hypervisor.virt.desktop_networks import DesktopNetworks
from hypervisor.virt.desktop_xml import DiskPaths
from hypervisor.virt.storage import Storage
from hypervisor.virt.xmltree import add, attribute, parse, serialize


class VolumeKind(StrEnum):
    """The volumes that a desktop can have, each with the suffix of its file name.

    All of a desktop's volumes are in one pool, so any host that has the pool can run the desktop.
    """

    SYSTEM = "qcow2"
    DATA = "data.qcow2"
    SEED = "seed.iso"
    NVRAM = "nvram"
    TPM = "tpm"


def volume_name(pools: Storage, uuid: str, kind: VolumeKind) -> str:
    return f"{pools.prefix}-{uuid}.{kind}"


class Desktops:
    """Manages only the domains that this site created. `Host` documents the operations."""

    def __init__(
        self, connection: Connection, pools: Storage, networks: DesktopNetworks, site_id: str
    ) -> None:
        self._connection = connection
        self._storage = pools
        self._networks = networks
        self._site_id = site_id

    def create(self, spec: DesktopSpec, guest: TinyGuest | None) -> None:
        raw = self._connection.raw
        with self._storage.locked(), ExitStack() as undo:
            if self._own_domain(spec.uuid):
                return
            pool = self._storage.pool(spec.pool_name)
            blank, tiny = (
                self._storage.install_tiny_guest(spec.pool_name, guest) if guest else (None, None)
            )
            with storage.translate_pool_full(pool):
                disk = storage.find(pool, self._name(spec, VolumeKind.SYSTEM))
                if disk is None:
                    base = self._storage.volume(spec.image) if spec.image else blank
                    disk = self._new_overlay(spec, pool, base)
                    undo.callback(_try_to_delete, disk)
                data, seed = self._ensure_extra_disks(spec, pool, undo)
            volume_xml = parse(disk.XMLDesc())
            files = DiskPaths(
                disk=disk.path(),
                base=volume_xml.findtext("backingStore/path", ""),
                base_format=attribute(volume_xml, "backingStore/format", "type"),
                data=data,
                seed=seed,
                agent_socket=self._storage.agent_socket(spec.uuid),
                nvram=f"{storage.folder_of(pool)}/{self._name(spec, VolumeKind.NVRAM)}",
            )
            if spec.uefi and (saved := storage.find(pool, self._name(spec, VolumeKind.TPM))):
                tpm.restore(self._connection, spec.uuid, saved)
            capabilities = parse(raw.getCapabilities())
            xml = desktop_xml.build(spec, self._site_id, capabilities, files, tiny)
            raw.defineXML(serialize(xml))
            undo.pop_all()

    def update(self, spec: DesktopSpec, guest: TinyGuest | None) -> None:
        raw = self._connection.raw
        with self._storage.locked(), ExitStack() as undo:
            xml = domains.definition(
                self._own_domain(spec.uuid) or raw.lookupByUUIDString(spec.uuid)
            )
            kib = spec.memory_mib * 1024
            for tag, amount in (("memory", kib), ("currentMemory", kib), ("vcpu", spec.vcpus)):
                for element in xml.findall(tag):
                    element.text = str(amount)
            for topology in xml.findall("cpu/topology[@sockets='1'][@threads='1']"):
                topology.set("cores", str(spec.vcpus))
            pool = self._storage.pool(spec.pool_name)
            with storage.translate_pool_full(pool):
                desktop_xml.add_extra_disks(xml, *self._ensure_extra_disks(spec, pool, undo))
            # The tiny guest is part of this program, so a desktop gets this release's.
            if guest and xml.find("os/kernel") is not None:
                _, tiny = self._storage.install_tiny_guest(spec.pool_name, guest)
                desktop_xml.set_tiny_guest(xml, spec, self._site_id, tiny)
            raw.defineXML(serialize(xml))
            undo.pop_all()

    def delete(self, spec: DesktopSpec, *, keep_data: bool) -> None:
        with self._storage.locked():
            if domain := self._own_domain(spec.uuid):
                domains.require_off(domain)
                self._undefine(domain)
            if self._storage.is_defined(spec.pool_name):
                kinds = [kind for kind in VolumeKind if not (keep_data and kind is VolumeKind.DATA)]
                pool = self._storage.pool(spec.pool_name)
                storage.delete_volumes(pool, *(self._name(spec, kind) for kind in kinds))

    def release(self, uuid: str, *, stale: bool) -> None:
        if domain := self._own_domain(uuid):
            domains.require_off(domain)
            if not stale:
                self.save_tpm(domain)
            self._undefine(domain)

    def save_tpm(self, domain: libvirt.virDomain) -> None:
        """Saves the state of a powered-off desktop's TPM as a volume beside its disk."""
        xml, uuid = domains.definition(domain), domain.UUIDString()
        ours = desktop_xml.owner(xml) == self._site_id
        if ours and xml.find("devices/tpm") is not None and not domain.isActive():
            with self._storage.locked():
                if pool := self._pool_of(domain):
                    tpm.save(
                        self._connection,
                        uuid,
                        pool,
                        volume_name(self._storage, uuid, VolumeKind.TPM),
                    )

    def remove_all(self) -> None:
        """Stops and deletes this site's domains, their volumes, its pools and its network."""

        def remove_if_ours(domain: libvirt.virDomain) -> None:
            if desktop_xml.owner(domains.definition(domain)) == self._site_id:
                pool, uuid = self._pool_of(domain), domain.UUIDString()
                domains.force_off(domain)
                self._undefine(domain)
                if pool:
                    storage.delete_volumes(
                        pool, *(volume_name(self._storage, uuid, p) for p in VolumeKind)
                    )

        with self._storage.locked():
            for domain in self._connection.raw.listAllDomains():
                unless_missing(partial(remove_if_ours, domain))
            self._storage.remove_own_pools()
        self._networks.remove_private_network()

    def _new_overlay(
        self, spec: DesktopSpec, pool: libvirt.virStoragePool, base: libvirt.virStorageVol
    ) -> libvirt.virStorageVol:
        """Creates the desktop's system disk, as a copy-on-write overlay on `base`."""
        if spec.has_disk:
            raise HostError(
                f"The desktop's disk is not in pool {spec.pool_name} on this node. "
                "Check that the pool is mounted, and really shared."
            )
        storage.require_room(pool)
        base_format = spec.image_format or storage.format_of(base)
        size = max(base.info()[1], spec.disk_gib << 30)
        xml = storage.volume_xml(self._name(spec, VolumeKind.SYSTEM), size, "qcow2", "0600")
        backing = add(xml, "backingStore")
        add(backing, "path", base.path())
        add(backing, "format", type=base_format)
        return pool.createXML(serialize(xml))

    def _ensure_extra_disks(
        self, spec: DesktopSpec, pool: libvirt.virStoragePool, undo: ExitStack
    ) -> tuple[str | None, str | None]:
        """Creates the data and seed disks if the desktop needs them, and returns their paths."""

        def ensure(kind: VolumeKind, size: int, disk_format: str) -> libvirt.virStorageVol:
            name = self._name(spec, kind)
            if (volume := storage.find(pool, name)) is None:
                storage.require_room(pool)
                volume = pool.createXML(
                    serialize(storage.volume_xml(name, size, disk_format, "0600"))
                )
                undo.callback(_try_to_delete, volume)
            return volume

        data = (
            ensure(VolumeKind.DATA, spec.data_gib << 30, "qcow2").path() if spec.data_gib else None
        )
        if spec.login is None:
            return data, None
        seed = ensure(VolumeKind.SEED, cloud_init.SEED_BYTES, "raw")
        path = seed.path()
        if spec.is_tiny:
            storage.write(seed, 0, tiny_seed.pack(spec.uuid, spec.login))
        else:
            storage.write(seed, 0, cloud_init.seed(spec.uuid, spec.login, data_disk=bool(data)))
        return data, path

    def _undefine(self, domain: libvirt.virDomain) -> None:
        """Undefines the domain, but keeps its UEFI variables, which another host may be using."""
        self._networks.release_addresses(domain)
        domain.undefineFlags(
            libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA | libvirt.VIR_DOMAIN_UNDEFINE_KEEP_NVRAM
        )

    def _name(self, spec: DesktopSpec, kind: VolumeKind) -> str:
        return volume_name(self._storage, spec.uuid, kind)

    def _pool_of(self, domain: libvirt.virDomain) -> libvirt.virStoragePool | None:
        disk = attribute(domains.definition(domain), "devices/disk/source", "file")
        folder, raw = str(PurePosixPath(disk).parent), self._connection.raw
        if pool := unless_missing(lambda: raw.storagePoolLookupByTargetPath(folder)):
            with suppress(libvirt.libvirtError):
                pool.refresh()
        return pool if pool and pool.isActive() else None

    def _own_domain(self, uuid: str) -> libvirt.virDomain | None:
        """Returns the domain, or None if it is missing. Raises if this site did not create it."""
        domain = unless_missing(lambda: self._connection.raw.lookupByUUIDString(uuid))
        if domain and desktop_xml.owner(domains.definition(domain)) != self._site_id:
            raise HostError(f"Domain {domain.name()} was not created by this site.")
        return domain


def _try_to_delete(volume: libvirt.virStorageVol) -> None:
    with suppress(libvirt.libvirtError):
        volume.delete()
