"""Connects the site's desktops to their networks at each start, with an address and a filter.

Adopted domains are left as they are. A desktop whose filter cannot be applied starts without it,
and `network_checks` reports that.
"""

from contextlib import suppress
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.locking import file_lock
from hypervisor.model import HostConfig
from hypervisor.virt import (
    address_filter,
    desktop_xml,
    dhcp_reservations,
    domains,
    private_network,
    user_networking,
)
from hypervisor.virt.connection import Connection, unless_missing
from hypervisor.virt.xmltree import attribute, parse, serialize

# This attribute of the owner's mark says why the desktop last started without its filter.
_FILTER_ERROR = "filter-error"


class DesktopNetworks:
    """The networks of one site's desktops on one host."""

    def __init__(self, connection: Connection, config: HostConfig) -> None:
        self._connection = connection
        self._config = config
        self._private_name = desktop_xml.private_network_name(config.site_id)

    def boot(self, domain: libvirt.virDomain) -> None:
        """Starts a domain that is powered off."""
        xml, raw = domains.definition(domain), self._connection.raw
        if not self.interfaces(xml):
            domain.create()
            return
        self._provide_private_network(xml)
        try:
            self._filter(xml)
        except libvirt.libvirtError as error:
            self._boot_without_filter(xml, error)
            return
        try:
            raw.defineXML(serialize(xml)).create()
        except libvirt.libvirtError as error:
            if not address_filter.caused(error):
                raise
            self._boot_without_filter(xml, error)

    def release_addresses(self, domain: libvirt.virDomain) -> None:
        """Gives up the reserved addresses of a desktop that is off."""
        for interface in self.interfaces(domains.definition(domain)):
            # A reservation that stays costs only an address, and must not keep a seat occupied.
            with suppress(libvirt.libvirtError):
                if not domain.isActive() and (network := self.network_of(interface)):
                    dhcp_reservations.release(network, _mac(interface))

    def remove_private_network(self) -> None:
        private_network.remove(self._connection.raw, self._private_name)

    def interfaces(self, domain: Element) -> list[Element]:
        """Returns the interfaces whose filter the site chooses. Others' domains have none."""
        if desktop_xml.owner(domain) != self._config.site_id:
            return []
        found = domain.iterfind("devices/interface/source[@network]/..")
        return list(filter(address_filter.is_managed, found))

    def network_of(self, interface: Element) -> libvirt.virNetwork | None:
        name = network_name(interface)
        return unless_missing(lambda: self._connection.raw.networkLookupByName(name))

    def _provide_private_network(self, xml: Element) -> None:
        for interface in self.interfaces(xml):
            if network_name(interface) == self._private_name:
                try:
                    with file_lock(self._config.state_dir / "network.lock"):
                        private_network.ensure(self._connection.raw, self._private_name)
                except libvirt.libvirtError:
                    # An ordinary user's libvirt, or one in a container, cannot create a bridge.
                    user_networking.replace_interface(xml, interface)

    def _filter(self, xml: Element) -> None:
        _record_filter_error(xml, None)
        for interface in self.interfaces(xml):
            former = address_filter.fixed_address(interface)
            address_filter.remove(interface)
            network = self.network_of(interface)
            if network and not address_filter.obstacle(parse(network.XMLDesc())):
                address_filter.define(self._connection.raw)
                address = dhcp_reservations.reserve(network, _mac(interface), former)
                address_filter.apply(interface, address)

    def _boot_without_filter(self, xml: Element, cause: libvirt.libvirtError) -> None:
        for interface in self.interfaces(xml):
            address_filter.remove(interface)
        _record_filter_error(xml, " ".join(str(cause).split()))
        self._connection.raw.defineXML(serialize(xml)).create()


def network_name(interface: Element) -> str:
    return attribute(interface, "source", "network")


def filter_error(domain: Element) -> str | None:
    """Returns libvirt's error if the desktop last started without its filter."""
    mark = desktop_xml.owners_mark(domain)
    return None if mark is None else mark.get(_FILTER_ERROR)


def _record_filter_error(domain: Element, error: str | None) -> None:
    mark = desktop_xml.owners_mark(domain)
    assert mark is not None, "only the site's own desktops get a filter"
    mark.attrib.pop(_FILTER_ERROR, None)
    if error:
        mark.set(_FILTER_ERROR, error)


def _mac(interface: Element) -> str:
    return attribute(interface, "mac", "address")
