"""A host reached through libvirt."""

import socket
from collections.abc import Callable, Sequence
from functools import partial

import libvirt

from hypervisor import tiny_guest
from hypervisor.errors import HostError
from hypervisor.gpu.driver import GpuDriver, driver_of
from hypervisor.gpu.mdev import MdevCards
from hypervisor.gpu.simulated import SimulatedCards
from hypervisor.model import DesktopSpec, Device, DomainInfo, DomainState, HostConfig, Inventory
from hypervisor.simulated.store import Store
from hypervisor.virt import desktop_xml, domain_xml, domains
from hypervisor.virt.connection import Connection, unless_missing
from hypervisor.virt.storage import Storage
from hypervisor.virt.xmltree import attribute, parse, serialize

START_SECONDS = 30
# Long enough to upload the tiny guest over a slow link.
STORAGE_SECONDS = 300


class LibvirtHost:
    def __init__(self, config: HostConfig) -> None:
        self._config = config
        self._drivers: list[GpuDriver] = []
        if config.simulated_cards:
            Store(config).require_reachable()
            self._drivers.append(SimulatedCards(config, self._holder_of))
        self._connection = Connection(config.uri)
        if not config.simulated_cards:
            self._drivers.append(MdevCards(self._connection))
        self._storage = Storage(self._connection, config)

    def inventory(self) -> Inventory:
        def look() -> Inventory:
            raw = self._connection.raw
            pretended = self._config.simulated_cards and self._config.simulated_memory_mib
            return Inventory(
                memory_mib=pretended or raw.getInfo()[1],
                cards=tuple(card for driver in self._drivers for card in driver.cards()),
                domains=domains.describe_all(raw),
            )

        return self._connection.read(look)

    def create_device(self, device: Device) -> None:
        self._connection.change(lambda: driver_of(self._drivers, device.card_uid).create(device))

    def remove_device(self, device: Device) -> None:
        # Every driver is asked, since the device's card may have left the host.
        for driver in self._drivers:
            self._connection.change(partial(driver.remove, device))

    def domain(self, uuid: str) -> DomainInfo:
        found = self._connection.read(
            lambda: unless_missing(lambda: domains.describe(self._lookup(uuid)))
        )
        return found or DomainInfo(uuid, "", DomainState.MISSING)

    def create_desktop(self, spec: DesktopSpec) -> None:
        source = spec.image or tiny_guest.ensure_built()

        def create() -> None:
            raw = self._connection.raw
            with self._storage.locked():
                if self._own_domain(spec.uuid):
                    return
                if isinstance(source, tiny_guest.TinyGuest):
                    base, tiny = self._storage.install(source)
                else:
                    base, tiny = self._storage.base_image(source), None
                capabilities = parse(raw.getCapabilities())
                with self._storage.overlay(spec, base) as disk:
                    xml = desktop_xml.build(spec, self._config.site_id, capabilities, disk, tiny)
                    raw.defineXML(serialize(xml))

        self._connection.change(create, STORAGE_SECONDS)

    def resize_desktop(self, spec: DesktopSpec) -> None:
        def resize() -> None:
            xml = domains.definition(self._own_domain(spec.uuid) or self._lookup(spec.uuid))
            kib = spec.memory_mib * 1024
            for tag, amount in (("memory", kib), ("currentMemory", kib), ("vcpu", spec.vcpus)):
                for element in xml.findall(tag):
                    element.text = str(amount)
            self._connection.raw.defineXML(serialize(xml))

        self._connection.change(resize)

    def delete_desktop(self, spec: DesktopSpec) -> None:
        def delete() -> None:
            with self._storage.locked():
                if domain := self._own_domain(spec.uuid):
                    domains.require_off(domain)
                    _undefine(domain)
                self._storage.delete_overlay(spec)

        self._connection.change(delete, STORAGE_SECONDS)

    def remove_site(self) -> None:
        """Stops and removes the site's domains, their disks and the site's pool."""

        def remove_if_ours(domain: libvirt.virDomain) -> None:
            xml = domains.definition(domain)
            if desktop_xml.owner(xml) == self._config.site_id:
                domains.force_off(domain)
                _undefine(domain)
                if disk := attribute(xml, "devices/disk/source", "file"):
                    self._storage.delete_overlay_at(disk, domain.UUIDString())

        def remove() -> None:
            with self._storage.locked():
                for domain in self._connection.raw.listAllDomains():
                    unless_missing(partial(remove_if_ours, domain))
                self._storage.remove_site_pool()

        self._connection.change(remove, STORAGE_SECONDS)

    def attach(self, uuid: str, devices: Sequence[Device]) -> None:
        self._connection.change(lambda: self._set_devices(self._lookup(uuid), devices))

    def detach(self, uuid: str) -> None:
        self._if_present(uuid, lambda domain: self._set_devices(domain, ()))

    def start(self, uuid: str) -> None:
        def check(device_ids: Sequence[str]) -> None:
            for driver in self._drivers:
                driver.check_start(device_ids)

        self._connection.change(lambda: domains.start(self._lookup(uuid), check), START_SECONDS)

    def request_shutdown(self, uuid: str) -> None:
        self._if_present(uuid, domains.request_shutdown)

    def force_off(self, uuid: str) -> None:
        self._if_present(uuid, domains.force_off)

    def open_console(self, uuid: str) -> socket.socket:
        if self._connection.is_remote:
            raise HostError("libvirt can open a console only on the machine that runs the domain.")

        def connect() -> socket.socket:
            domain = self._lookup(uuid)
            if not domain.isActive():
                raise HostError(f"Domain {domain.name()} is not running.")
            index = domain_xml.vnc_index(parse(domain.XMLDesc()))
            if index is None:
                raise HostError(f"Domain {domain.name()} has no VNC display.")
            descriptor = domain.openGraphicsFD(index, libvirt.VIR_DOMAIN_OPEN_GRAPHICS_SKIPAUTH)
            stream = socket.socket(fileno=descriptor)
            stream.setblocking(True)
            return stream

        return self._connection.read(connect)

    def close(self) -> None:
        self._connection.close()

    def _lookup(self, uuid: str) -> libvirt.virDomain:
        return self._connection.raw.lookupByUUIDString(uuid)

    def _if_present(self, uuid: str, action: Callable[[libvirt.virDomain], None]) -> None:
        self._connection.change(lambda: unless_missing(lambda: action(self._lookup(uuid))))

    def _own_domain(self, uuid: str) -> libvirt.virDomain | None:
        domain = unless_missing(lambda: self._lookup(uuid))
        if domain and desktop_xml.owner(domains.definition(domain)) != self._config.site_id:
            raise HostError(f"Domain {domain.name()} was not created by this site.")
        return domain

    def _set_devices(self, domain: libvirt.virDomain, devices: Sequence[Device]) -> None:
        xml = domains.definition(domain)
        if set(domain_xml.device_ids(xml)) == {device.id for device in devices}:
            return
        domains.require_off(domain)
        elements = {d.id: driver_of(self._drivers, d.card_uid).guest_element(d) for d in devices}
        domain_xml.set_devices(xml, elements)
        self._connection.raw.defineXML(serialize(xml))

    def _holder_of(self, device_id: str) -> str | None:
        return domains.holder_of(self._connection.raw, device_id)


def _undefine(domain: libvirt.virDomain) -> None:
    domain.undefineFlags(
        libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA | libvirt.VIR_DOMAIN_UNDEFINE_NVRAM
    )
