"""Makes a copy of a desktop's disk that has none of its accounts, keys and identity.

The copy is an overlay, which the tiny guest cleans in a domain with no network. So the host needs
no tools, and its own kernel never reads a file system that a user wrote.
"""

from contextlib import suppress
from uuid import NAMESPACE_URL, uuid5
from xml.etree.ElementTree import Element

import libvirt

from hypervisor import tiny_guest
from hypervisor.errors import BadImage, HostError, OutcomeUnknown, PoolFull
from hypervisor.tiny_guest import TinyGuest, cleaner
from hypervisor.virt import domains, storage
from hypervisor.virt.connection import Connection, unless_missing
from hypervisor.virt.desktop_xml import OWNER_TAG, TinyBoot, domain_type, run_as_root
from hypervisor.virt.storage import Storage
from hypervisor.virt.xmltree import add, attribute, parse, serialize

_MEMORY_MIB = 512
_STILL_CLEANING = "The copy of the disk is still being cleaned."


class Cleaner:
    """Call its methods inside `Connection.change`, and without the storage lock.

    They keep no state of their own, so they can be repeated after a crash at any point. `key` is
    the name of the image that is being made.
    """

    def __init__(self, connection: Connection, pools: Storage, site_id: str) -> None:
        self._connection = connection
        self._storage = pools
        self._site_id = site_id

    def cleaned_copy(
        self, pool_name: str, disk_name: str, key: str, guest: TinyGuest, *, tiny: bool
    ) -> libvirt.virStorageVol:
        """Returns a cleaned overlay on a powered-off desktop's disk, which is only read.

        Raises `OutcomeUnknown` until the overlay is ready, and `BadImage` if the disk cannot be
        cleaned. The overlay hides what was removed, but only a flattened copy is free of it.
        """
        uuid = self._uuid(key)
        with self._storage.locked():
            domain = self._domain(uuid)
            state, reason = domain.state() if domain else (libvirt.VIR_DOMAIN_SHUTOFF, None)
            if (state, reason) == (libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PAUSED_IOERROR):
                self._remove(pool_name, uuid)
                raise PoolFull(f"Storage pool {pool_name} filled up while the disk was cleaned.")
            if state != libvirt.VIR_DOMAIN_SHUTOFF:
                raise OutcomeUnknown(_STILL_CLEANING)
            pool = self._storage.pool(pool_name)
            programs, copy = (storage.find(pool, name) for name in self._volume_names(uuid))
            if domain and programs and copy:
                report = cleaner.parse_report(storage.read(programs, 0, cleaner.REPORT_BYTES))
                if report and report.is_clean:
                    return copy
                # The reason is unknown if the domain never started, or if the host has restarted.
                if report or reason != libvirt.VIR_DOMAIN_SHUTOFF_UNKNOWN:
                    self._remove(pool_name, uuid)
                    if report:
                        raise BadImage(f"The disk cannot be cleaned. {report.cause}")
                    raise HostError("The guest that cleans the disk stopped before it was done.")
            self._remove(pool_name, uuid)
            try:
                self._start(pool_name, disk_name, uuid, guest, tiny=tiny)
            except (HostError, libvirt.libvirtError):
                with suppress(HostError, libvirt.libvirtError):
                    self._remove(pool_name, uuid)
                raise
        raise OutcomeUnknown(_STILL_CLEANING)

    def discard(self, pool_name: str, key: str) -> None:
        """Stops the cleaning, and removes its domain and its volumes, if there are any."""
        with self._storage.locked():
            self._remove(pool_name, self._uuid(key))

    def _start(
        self, pool_name: str, disk_name: str, uuid: str, guest: TinyGuest, *, tiny: bool
    ) -> None:
        pool, raw = self._storage.pool(pool_name), self._connection.raw
        if (disk := storage.find(pool, disk_name)) is None:
            raise HostError(f"Storage pool {pool_name} has no volume named {disk_name}.")
        programs_name, copy_name = self._volume_names(uuid)
        with storage.translate_pool_full(pool):
            _, boot = self._storage.install_tiny_guest(pool_name, guest)
            storage.require_room(pool, guest.cleaner.stat().st_size)
            xml = self._domain_xml(uuid, boot, tiny_guest.cleaning_command_line(tiny=tiny))
            folder = storage.folder_of(pool)
            _add_disk(xml, "vda", [(f"{folder}/{copy_name}", "qcow2"), *_chain_of(disk)])
            _add_disk(xml, "vdb", [(f"{folder}/{programs_name}", "raw")])
            # The domain comes first and goes last, because removing a site finds volumes by it.
            domain = raw.defineXML(serialize(xml))
            overlay = storage.volume_xml(copy_name, disk.info()[1], "qcow2", "0600")
            backing = add(overlay, "backingStore")
            add(backing, "path", disk.path())
            add(backing, "format", type="qcow2")
            pool.createXML(serialize(overlay))
            storage.replace_volume(pool, programs_name, guest.cleaner.read_bytes())
        domain.create()

    def _remove(self, pool_name: str, uuid: str) -> None:
        if domain := self._domain(uuid):
            domains.force_off(domain)
        if self._storage.is_defined(pool_name):
            storage.delete_volumes(self._storage.pool(pool_name), *self._volume_names(uuid))
        if domain:
            domain.undefine()

    def _domain_xml(self, uuid: str, boot: TinyBoot, command_line: str) -> Element:
        capabilities = parse(self._connection.raw.getCapabilities())
        domain = Element("domain", type=domain_type(capabilities))
        add(domain, "name", f"{self._storage.prefix}-cleaning-{uuid[:13]}")
        add(domain, "uuid", uuid)
        add(domain, "title", "Cleans a copy of a disk for a template")
        namespace = {"xmlns:bookables": "urn:bookables:desktop"}
        add(add(domain, "metadata"), OWNER_TAG, site=self._site_id, **namespace)
        add(domain, "memory", _MEMORY_MIB, unit="MiB")
        system = add(domain, "os")
        add(system, "type", "hvm", arch="x86_64", machine="q35")
        add(system, "kernel", boot.kernel)
        add(system, "initrd", boot.initrd)
        add(system, "cmdline", command_line)
        features = add(domain, "features")
        add(features, "acpi")
        add(features, "apic")
        # The kernel restarts after a panic, and would panic at the same place for ever.
        add(domain, "on_reboot", "destroy")
        devices = add(domain, "devices")
        add(devices, "controller", type="usb", model="none")
        add(devices, "memballoon", model="none")
        add(devices, "serial", type="null")
        if boot.private:
            run_as_root(domain, capabilities)
        return domain

    def _uuid(self, key: str) -> str:
        return str(uuid5(NAMESPACE_URL, f"urn:bookables:{self._site_id}:cleaning:{key}"))

    def _domain(self, uuid: str) -> libvirt.virDomain | None:
        return unless_missing(lambda: self._connection.raw.lookupByUUIDString(uuid))

    def _volume_names(self, uuid: str) -> tuple[str, str]:
        """Returns the names of the disk with the programs and the report, and of the overlay."""
        stem = f"{self._storage.prefix}-{uuid}"
        return f"{stem}.seed.iso", f"{stem}.qcow2"


def _chain_of(disk: libvirt.virStorageVol) -> list[tuple[str, str]]:
    """Returns the path and format of a desktop's disk, and of its base image if it has one."""
    xml, chain = parse(disk.XMLDesc()), [(disk.path(), "qcow2")]
    if base := xml.findtext("backingStore/path"):
        chain.append((base, attribute(xml, "backingStore/format", "type")))
    return chain


def _add_disk(domain: Element, target: str, chain: list[tuple[str, str]]) -> None:
    (path, disk_format), *backing_files = chain
    disk = layer = add(domain.findall("devices")[0], "disk", type="file", device="disk")
    # Flushes are not ignored, or a host that lost power could keep the report but not the cleaning.
    add(disk, "driver", name="qemu", type=disk_format, discard="unmap")
    add(disk, "source", file=path)
    add(disk, "target", dev=target, bus="virtio")
    # The whole backing chain is spelled out, so that libvirt never follows a path inside an image.
    for path, disk_format in backing_files:
        layer = add(layer, "backingStore", type="file")
        add(layer, "format", type=disk_format)
        add(layer, "source", file=path)
    add(layer, "backingStore")
