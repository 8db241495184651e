"""Creates, changes and deletes the volumes and domains of the site's desktops on a libvirt host."""

from contextlib import ExitStack, suppress
from functools import partial
from pathlib import PurePosixPath

import libvirt

from hypervisor import cloud_init
from hypervisor.errors import HostError
from hypervisor.model import DesktopSpec
from hypervisor.tiny_guest import TinyGuest
from hypervisor.tiny_guest import seed as tiny_seed
from hypervisor.virt import desktop_xml, domains, drives, storage, tpm
from hypervisor.virt.connection import Connection, unless_missing
from hypervisor.virt.desktop_networks import DesktopNetworks
from hypervisor.virt.desktop_xml import DiskPaths
from hypervisor.virt.storage import Storage
from hypervisor.virt.xmltree import add, attribute, parse, serialize
from hypervisor.volumes import SYSTEM_KINDS, VolumeKind, name_prefix, volume_name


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
            if domain := self._own_domain(spec.uuid):
                if _system_disk(domain).name == self._name(spec, VolumeKind.SYSTEM):
                    return
                domains.require_off(domain)
                self._undefine(domain)
            pool = self._storage.pool(spec.pool_name)
            blank, tiny = (
                self._storage.install_tiny_guest(spec.pool_name, guest) if guest else (None, None)
            )
            with storage.translate_pool_full(pool):
                disk = storage.find(pool, self._name(spec, VolumeKind.SYSTEM))
                if disk is None:
                    base = self._storage.volume(spec.image) if spec.image else blank
                    disk = self._new_system_disk(spec, pool, base)
                    undo.callback(_try_to_delete, disk)
                data, seed = self._ensure_extra_disks(spec, pool, undo)
                self._grow_disks(spec, pool, None)
            volume_xml = parse(disk.XMLDesc())
            files = DiskPaths(
                disk=disk.path(),
                base=volume_xml.findtext("backingStore/path", ""),
                base_format=attribute(volume_xml, "backingStore/format", "type"),
                data=data,
                seed=seed,
                agent_socket=self._storage.agent_socket(spec.uuid),
                nvram=f"{storage.folder_of(pool)}/{self._name(spec, VolumeKind.NVRAM)}",
                discs=self._disc_paths(spec),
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
            domain = self._own_domain(spec.uuid) or raw.lookupByUUIDString(spec.uuid)
            xml, discs = domains.definition(domain), self._disc_paths(spec)
            kib = spec.memory_mib * 1024
            for tag, amount in (("memory", kib), ("currentMemory", kib), ("vcpu", spec.vcpus)):
                for element in xml.findall(tag):
                    element.text = str(amount)
            for topology in xml.findall("cpu/topology[@sockets='1'][@threads='1']"):
                topology.set("cores", str(spec.vcpus))
            pool = self._storage.pool(spec.pool_name)
            with storage.translate_pool_full(pool):
                drives.add_extra_disks(xml, spec, *self._ensure_extra_disks(spec, pool, undo))
            drives.set_discs(xml, discs, boot_first=spec.boot_from_disc)
            desktop_xml.set_isolated(xml, spec.isolated)
            if spec.windows:
                desktop_xml.set_windows_settings(xml)
            # The tiny guest is part of this program, so a desktop gets this release's.
            if guest and xml.find("os/kernel") is not None:
                _, tiny = self._storage.install_tiny_guest(spec.pool_name, guest)
                desktop_xml.set_tiny_guest(xml, spec, self._site_id, tiny)
            raw.defineXML(serialize(xml))
            undo.pop_all()
            # This comes last, so that the other changes apply even if the pool is full.
            with storage.translate_pool_full(pool):
                self._grow_disks(spec, pool, domain)
        if domain.isActive():
            # A guest can lock its tray, which only force overrides.
            flags = libvirt.VIR_DOMAIN_AFFECT_LIVE | libvirt.VIR_DOMAIN_DEVICE_MODIFY_FORCE
            for drive in drives.changed_drives(parse(domain.XMLDesc()), discs):
                domain.updateDeviceFlags(serialize(drive), flags)

    def backing_path(self, spec: DesktopSpec, guest: TinyGuest | None) -> str | None:
        with self._storage.locked():
            if spec.image:
                return str(self._storage.volume(spec.image).path())
            if guest:
                return str(self._storage.install_tiny_guest(spec.pool_name, guest)[0].path())
            return None

    def delete(self, spec: DesktopSpec, *, keep_data: bool) -> None:
        with self._storage.locked():
            if domain := self._own_domain(spec.uuid):
                domains.require_off(domain)
                self._undefine(domain)
            if self._storage.is_defined(spec.pool_name):
                pool = self._storage.pool(spec.pool_name)
                if keep_data:
                    storage.delete_volumes(pool, *(self._name(spec, k) for k in SYSTEM_KINDS))
                else:
                    self._delete_all_volumes(pool, spec.uuid)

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
                    name = _system_disk(domain).with_suffix(f".{VolumeKind.TPM}").name
                    tpm.save(self._connection, uuid, pool, name)

    def remove_all(self) -> None:
        """Stops and deletes this site's domains, their volumes, its pools and its network."""

        def remove_if_ours(domain: libvirt.virDomain) -> None:
            if desktop_xml.owner(domains.definition(domain)) == self._site_id:
                pool, uuid = self._pool_of(domain), domain.UUIDString()
                domains.force_off(domain)
                self._undefine(domain)
                if pool:
                    self._delete_all_volumes(pool, uuid)

        with self._storage.locked():
            for domain in self._connection.raw.listAllDomains():
                unless_missing(partial(remove_if_ours, domain))
            self._storage.remove_own_pools()
        self._networks.remove_private_network()

    def _new_system_disk(
        self, spec: DesktopSpec, pool: libvirt.virStoragePool, base: libvirt.virStorageVol | None
    ) -> libvirt.virStorageVol:
        """Creates the desktop's system disk, as an overlay on `base`, or else blank."""
        if spec.has_disk:
            raise HostError(
                f"The desktop's disk is not in pool {spec.pool_name} on this node. "
                "Check that the pool is mounted, and really shared."
            )
        storage.require_room(pool)
        size = max(base.info()[1] if base else 0, spec.disk_gib << 30)
        xml = storage.volume_xml(self._name(spec, VolumeKind.SYSTEM), size, "qcow2", "0600")
        if base:
            backing = add(xml, "backingStore")
            add(backing, "path", base.path())
            add(backing, "format", type=spec.image_format or storage.format_of(base))
        return pool.createXML(serialize(xml))

    def _grow_disks(
        self, spec: DesktopSpec, pool: libvirt.virStoragePool, domain: libvirt.virDomain | None
    ) -> None:
        """Enlarges the disks that are too small. That touches none of the guest's data."""
        live = parse(domain.XMLDesc()) if domain and domain.isActive() else None
        in_use = (
            [] if live is None else [s.get("file") for s in live.findall("devices/disk/source")]
        )
        for kind, gib in ((VolumeKind.SYSTEM, spec.disk_gib), (VolumeKind.DATA, spec.data_gib)):
            volume = storage.find(pool, self._name(spec, kind)) if gib else None
            if volume is None or volume.info()[1] >= gib << 30:
                continue
            storage.require_room(pool)
            if domain and volume.path() in in_use:
                domain.blockResize(volume.path(), gib << 30, libvirt.VIR_DOMAIN_BLOCK_RESIZE_BYTES)
            else:
                volume.resize(gib << 30)

    def _disc_paths(self, spec: DesktopSpec) -> tuple[str | None, ...]:
        return tuple(self._storage.volume(disc).path() if disc else None for disc in spec.discs)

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
        elif spec.windows:
            storage.write(
                seed, 0, cloud_init.pack(cloud_init.windows_seed_files(spec.uuid, spec.login))
            )
        else:
            image = cloud_init.seed(spec.uuid, spec.login, data_disk=bool(data), sata=spec.sata)
            storage.write(seed, 0, image)
        return data, path

    def _undefine(self, domain: libvirt.virDomain) -> None:
        """Undefines the domain, but keeps its UEFI variables, which another host may be using."""
        self._networks.release_addresses(domain)
        domain.undefineFlags(
            libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA | libvirt.VIR_DOMAIN_UNDEFINE_KEEP_NVRAM
        )

    def _name(self, spec: DesktopSpec, kind: VolumeKind) -> str:
        serial = spec.data_serial if kind is VolumeKind.DATA else spec.system_serial
        return volume_name(self._site_id, spec.uuid, kind, serial)

    def _delete_all_volumes(self, pool: libvirt.virStoragePool, uuid: str) -> None:
        prefix = name_prefix(self._site_id, uuid)
        storage.delete_volumes(pool, *(n for n in pool.listVolumes() if n.startswith(prefix)))

    def _pool_of(self, domain: libvirt.virDomain) -> libvirt.virStoragePool | None:
        folder, raw = str(_system_disk(domain).parent), self._connection.raw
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


def _system_disk(domain: libvirt.virDomain) -> PurePosixPath:
    return PurePosixPath(drives.system_disk_path(domains.definition(domain)))


def _try_to_delete(volume: libvirt.virStorageVol) -> None:
    with suppress(libvirt.libvirtError):
        volume.delete()
