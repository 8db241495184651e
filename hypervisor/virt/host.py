"""The `Host` that is driven through libvirt."""

import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any, TypeVar
from xml.etree.ElementTree import Element

import libvirt

from hypervisor import tiny_guest
from hypervisor.errors import HelperBusy, HelperMissing, HostError, HostUnreachable
from hypervisor.gpu.driver import GpuDriver, GuestDevice
from hypervisor.gpu.helper_cards import HelperCards, read_health
from hypervisor.gpu.mdev import MdevCards
from hypervisor.gpu.simulated import SimulatedCards
from hypervisor.helper.guest_address import Endpoint
from hypervisor.helper.protocol import INSTALL_PATH, CardHealth, CardSettings, Finding
from hypervisor.helper_client import client_for
from hypervisor.model import DesktopSpec, Device, DomainInfo, DomainState, HostConfig, Inventory
from hypervisor.needs import HostNeeds
from hypervisor.simulated.store import Store
from hypervisor.virt import (
    checks,
    desktop_xml,
    disk_check,
    domain_xml,
    domains,
    gpu_console,
    guest,
    guest_pci,
    network_checks,
)
from hypervisor.virt import needs as need_checks
from hypervisor.virt.connection import Connection, unless_missing
from hypervisor.virt.desktop_networks import DesktopNetworks
from hypervisor.virt.desktops import Desktops
from hypervisor.virt.images import LibvirtImages
from hypervisor.virt.processor import processor_name
from hypervisor.virt.storage import Storage
from hypervisor.virt.xmltree import parse, serialize

T = TypeVar("T")

START_SECONDS = 30
# This exceeds the helper's own time limit, which allows for changing a card's mode.
DEVICE_SECONDS = 240
# This is long enough to upload the tiny guest over a slow network.
STORAGE_SECONDS = 300


class LibvirtHost:
    """Implements `Host`, where the methods are documented. Its cards may be real or simulated."""

    def __init__(self, config: HostConfig) -> None:
        self._config = config
        self._simulated = bool(config.simulated_cards)
        if self._simulated:
            Store(config).require_reachable()
        self._helper = None if self._simulated else client_for(config)
        self._connection = Connection(config.uri)
        storage = Storage(self._connection, config)
        self._networks = DesktopNetworks(self._connection, config)
        self._desktops = Desktops(self._connection, storage, self._networks, config.site_id)
        self.images = LibvirtImages(self._connection, storage, config.site_id)

    @cached_property
    def _driver(self) -> GpuDriver:
        """Chooses the GPU driver: simulated cards, else the host helper, else libvirt's mdevs."""
        config = self._config
        if self._simulated:
            return SimulatedCards(config, self._holder_of)
        try:
            if self._helper is None:
                raise HelperMissing(f"The helper is not installed at {INSTALL_PATH}.")
            if not config.needs_helper:
                self._helper.call("version")
        except HelperMissing:
            if config.needs_helper:
                raise
            return MdevCards(self._connection)
        return HelperCards(self._helper, self._connection, config.site_id)

    def inventory(self) -> Inventory:
        def read() -> Inventory:
            raw = self._connection.raw
            simulated_memory = self._simulated and self._config.simulated_memory_mib
            inventory = Inventory(
                simulated_memory or raw.getInfo()[1], (), domains.describe_all(raw)
            )
            inventory = replace(inventory, processor=processor_name(raw))
            try:
                cards = tuple(self._driver.cards())
            except HostUnreachable:
                raise
            except HostError as error:
                return replace(inventory, problem=str(error), busy=isinstance(error, HelperBusy))
            return replace(inventory, cards=cards, has_helper=isinstance(self._driver, HelperCards))

        return self._connection.read(read)

    def health(self) -> Sequence[CardHealth]:
        answer = self._ask_helper("health")
        return read_health(answer) if answer else ()

    def bundle(self) -> dict[str, Any]:
        return self._ask_helper("bundle")

    def card_settings(self, uid: str) -> CardSettings | None:
        settings = self._ask_helper("read_settings", card=uid).get("settings")
        return CardSettings(**settings) if settings else None

    def restore_card_settings(self, uid: str, settings: CardSettings) -> None:
        self._ask_helper("restore_settings", card=uid, **asdict(settings))

    def avoid_function(self, device_id: str) -> None:
        self._ask_helper("avoid_function", site=self._config.site_id, id=device_id)

    def check(self, needs: HostNeeds | None = None) -> Sequence[Finding]:
        found = [checks.check_libvirt(self._connection)]
        found += self._connection.read(
            lambda: network_checks.check(self._connection.raw, self._networks)
        )
        found += need_checks.check(self._connection, needs or HostNeeds())
        if self._simulated:
            return [*found, Finding("cards", f"{len(self._config.simulated_cards)} simulated.")]
        return [
            *found,
            *checks.check_cards(self._connection, self._helper, self._config.needs_helper),
        ]

    def create_device(self, device: Device) -> None:
        self._connection.change(lambda: self._driver.create(device), DEVICE_SECONDS)

    def remove_device(self, device: Device) -> None:
        self._connection.change(lambda: self._driver.remove(device), DEVICE_SECONDS)

    def missing_disks(self, uuid: str) -> Sequence[str]:
        return self._connection.read(
            lambda: disk_check.missing(self._connection.raw, domains.definition(self._lookup(uuid)))
        )

    def domain(self, uuid: str) -> DomainInfo:
        found = self._connection.read(
            lambda: unless_missing(lambda: domains.describe(self._lookup(uuid)))
        )
        return found or DomainInfo(uuid, "", DomainState.MISSING)

    def create_desktop(self, spec: DesktopSpec) -> None:
        tiny = tiny_guest.ensure_built() if spec.is_tiny else None
        self._connection.change(lambda: self._desktops.create(spec, tiny), STORAGE_SECONDS)

    def resize_desktop(self, spec: DesktopSpec) -> None:
        tiny = tiny_guest.ensure_built() if spec.is_tiny else None
        self._connection.change(lambda: self._desktops.update(spec, tiny), STORAGE_SECONDS)

    def backing_path(self, spec: DesktopSpec) -> str | None:
        tiny = tiny_guest.ensure_built() if spec.is_tiny else None
        find = partial(self._desktops.backing_path, spec, tiny)
        return self._connection.change(find, STORAGE_SECONDS)

    def save_tpm(self, uuid: str) -> None:
        self._if_present(uuid, self._desktops.save_tpm)

    def delete_desktop(self, spec: DesktopSpec, *, keep_data: bool = False) -> None:
        delete = partial(self._desktops.delete, spec, keep_data=keep_data)
        self._connection.change(delete, STORAGE_SECONDS)

    def release_desktop(self, uuid: str, *, stale: bool = False) -> None:
        self._connection.change(lambda: self._desktops.release(uuid, stale=stale))

    def remove_site(self) -> None:
        """Stops and removes the site's domains, their disks, and the site's pools and network."""
        self._connection.change(self._desktops.remove_all, STORAGE_SECONDS)

    def attach(self, uuid: str, devices: Sequence[Device]) -> None:
        self._connection.change(lambda: self._set_devices(self._lookup(uuid), devices))

    def detach(self, uuid: str) -> None:
        def detach(domain: libvirt.virDomain) -> None:
            self._set_devices(domain, ())
            self._networks.release_addresses(domain)
            # The TPM's state is saved in case this host fails before the desktop's next booking. An
            # error is ignored, because a failed detach would keep the seat occupied.
            with suppress(HostError, libvirt.libvirtError):
                self._desktops.save_tpm(domain)

        self._if_present(uuid, detach)

    def start(self, uuid: str) -> None:
        def start() -> None:
            domains.start(
                self._lookup(uuid),
                lambda ids: self._driver.check_start(ids) if ids else None,
                lambda domain: gpu_console.boot(domain, self._networks.boot, self._config.site_id),
            )

        self._connection.change(start, START_SECONDS)

    def request_shutdown(self, uuid: str) -> None:
        self._if_present(uuid, domains.request_shutdown)

    def force_off(self, uuid: str) -> None:
        self._if_present(uuid, domains.force_off)

    def open_console(self, uuid: str) -> socket.socket:
        if self._connection.is_remote:
            # libvirt can pass a display's socket only to a process on the same host.
            if link := client_for(self._config):
                return link.open_console(uuid)
            raise HostError("The console of a remote host needs its helper, reached over SSH.")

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

    def open_guest_vnc(self, uuid: str, port: int) -> socket.socket:
        if self._connection.is_remote:
            # The guest's address is in a private network of its host. From the server, the same
            # address would lead somewhere else, or nowhere.
            if link := client_for(self._config):
                return link.open_console(uuid, port)
            raise HostError("The console of a remote host needs its helper, reached over SSH.")
        return self._connection.read(lambda: guest.connect_vnc(self._lookup(uuid), port))

    def guest_endpoint(self, uuid: str, port: int) -> Endpoint:
        return self._connection.read(lambda: guest.endpoint(self._lookup(uuid), port))

    def show_message(self, uuid: str, text: str) -> bool:
        return bool(self._if_present(uuid, lambda domain: guest.show_message(domain, text)))

    def start_hook(self, uuid: str, seconds: int) -> int | None:
        return self._if_present(uuid, lambda domain: guest.start_hook(domain, seconds))

    def hook_is_running(self, uuid: str, pid: int) -> bool:
        return bool(self._if_present(uuid, lambda domain: guest.is_running(domain, pid)))

    def devices_in_guest(self, uuid: str) -> Mapping[str, str]:
        return self._connection.read(lambda: guest_pci.found_devices(self._lookup(uuid)))

    def close(self) -> None:
        self._connection.close()

    def _ask_helper(self, verb: str, **arguments: object) -> dict[str, Any]:
        """Returns the helper's answer, or an empty one if the host has no helper."""
        if self._helper and isinstance(self._driver, HelperCards):
            return self._helper.call(verb, **arguments)
        return {}

    def _lookup(self, uuid: str) -> libvirt.virDomain:
        return self._connection.raw.lookupByUUIDString(uuid)

    def _if_present(self, uuid: str, action: Callable[[libvirt.virDomain], T]) -> T | None:
        return self._connection.change(lambda: unless_missing(lambda: action(self._lookup(uuid))))

    def _set_devices(self, domain: libvirt.virDomain, devices: Sequence[Device]) -> None:
        xml = domains.definition(domain)
        if set(domain_xml.device_ids(xml)) == {device.id for device in devices}:
            return
        domains.require_off(domain)
        guests = self._driver.guest_devices(devices) if devices else ()
        self._define(xml, guests, self._config.gpu_display)
        # An older libvirt silently drops `display` from a PCI device. The console would then be
        # blank, so the domain is defined again with its emulated adapter.
        if domain_xml.gpu_draws_console(xml) > domain_xml.gpu_draws_console(
            domains.definition(domain)
        ):
            self._define(xml, guests, False)

    def _define(self, xml: Element, guests: Sequence[GuestDevice], may_draw: bool) -> None:
        """Defines the domain with these devices. If `may_draw`, a vGPU can drive its console."""
        elements = {each.id: deepcopy(list(each.elements)) for each in guests}
        screens = [elements[each.id][0] for each in guests if each.has_display and may_draw]
        if desktop_xml.owner(xml) == self._config.site_id:
            emulated = not screens or gpu_console.needs_emulated_adapter(xml)
            domain_xml.set_emulated_adapter(xml, emulated)
        if (
            screens
            and not domain_xml.has_emulated_adapter(xml)
            and xml.find("devices/graphics") is not None
        ):
            screens[0].attrib.update(display="on", ramfb="on")
        domain_xml.set_devices(xml, elements)
        self._connection.raw.defineXML(serialize(xml))

    def _holder_of(self, device_id: str) -> str | None:
        return domains.holder_of(self._connection.raw, device_id)
