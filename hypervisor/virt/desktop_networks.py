"""Connects the site's desktops to their networks at each start, filtered and perhaps isolated.

Adopted domains are left as they are. A desktop whose filter or isolated port cannot be applied
starts without it, and `network_checks` reports that.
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
    guest_isolation,
    private_network,
    user_networking,
)
from hypervisor.virt.connection import Connection, unless_missing
from hypervisor.virt.xmltree import attribute, parse, serialize

# These attributes of the owner's mark say why the desktop last started without its filter, or
# without its isolated port.
_FILTER_ERROR, _PORT_ERROR = "filter-error", "port-error"


class DesktopNetworks:
    """The networks of one site's desktops on one host."""

    def __init__(self, connection: Connection, config: HostConfig) -> None:
        self._connection = connection
        self._config = config
        self._private_name = desktop_xml.private_network_name(config.site_id)

    def boot(self, domain: libvirt.virDomain) -> None:
        """Starts a domain that is powered off."""
        xml, raw = domains.definition(domain), self._connection.raw
        if not self.all_interfaces(xml):
            domain.create()
            return
        self._provide_private_network(xml)
        self._isolate_ports(xml)
        try:
            self._filter(xml)
        except libvirt.libvirtError as error:
            self._give_up_filter(xml, error)
        # Each of the two is given up at most once, so this ends.
        while True:
            try:
                raw.defineXML(serialize(xml)).create()
                return
            except libvirt.libvirtError as error:
                if guest_isolation.port_caused(error) and not port_error(xml):
                    self._give_up_isolated_ports(xml, error)
                elif address_filter.caused(error) and self._has_filter(xml):
                    self._give_up_filter(xml, error)
                else:
                    raise

    def release_addresses(self, domain: libvirt.virDomain) -> None:
        """Gives up the reserved addresses of a desktop that is off."""
        for interface in self.interfaces(domains.definition(domain)):
            # A reservation that stays costs only an address, and must not keep a seat occupied.
            with suppress(libvirt.libvirtError):
                if not domain.isActive() and (network := self.network_of(interface)):
                    dhcp_reservations.release(network, _mac(interface))

    def remove_private_network(self) -> None:
        private_network.remove(self._connection.raw, self._private_name)

    def all_interfaces(self, domain: Element) -> list[Element]:
        """Returns a desktop's interfaces on libvirt networks. Others' domains have none."""
        if desktop_xml.owner(domain) != self._config.site_id:
            return []
        return domain.findall("devices/interface/source[@network]/..")

    def interfaces(self, domain: Element) -> list[Element]:
        """Returns those of `all_interfaces` whose filter the site chooses."""
        return list(filter(address_filter.is_managed, self.all_interfaces(domain)))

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

    def _isolate_ports(self, xml: Element) -> None:
        _record_error(xml, _PORT_ERROR, None)
        for interface in self.all_interfaces(xml):
            network = self.network_of(interface) if guest_isolation.is_wanted(xml) else None
            # libvirt refuses to start a domain with an isolated port on macvtap or SR-IOV.
            on_bridge = network and not address_filter.unless_linux_bridge(parse(network.XMLDesc()))
            guest_isolation.isolate_port(interface, bool(on_bridge))

    def _filter(self, xml: Element) -> None:
        _record_error(xml, _FILTER_ERROR, None)
        for interface in self.interfaces(xml):
            former = address_filter.fixed_address(interface)
            address_filter.remove(interface)
            network = self.network_of(interface)
            if network and not address_filter.obstacle(described := parse(network.XMLDesc())):
                address_filter.define(self._connection.raw)
                address = dhcp_reservations.reserve(network, _mac(interface), former)
                address_filter.apply(interface, address)
                if guest_isolation.is_wanted(xml):
                    guest_isolation.extend_filter(self._connection.raw, interface, described)

    def _has_filter(self, xml: Element) -> bool:
        return any(each.find("filterref") is not None for each in self.interfaces(xml))

    def _give_up_filter(self, xml: Element, cause: libvirt.libvirtError) -> None:
        for interface in self.interfaces(xml):
            address_filter.remove(interface)
        _record_error(xml, _FILTER_ERROR, cause)

    def _give_up_isolated_ports(self, xml: Element, cause: libvirt.libvirtError) -> None:
        for interface in self.all_interfaces(xml):
            guest_isolation.isolate_port(interface, False)
        _record_error(xml, _PORT_ERROR, cause)


def network_name(interface: Element) -> str:
    return attribute(interface, "source", "network")


def filter_error(domain: Element) -> str | None:
    """Returns libvirt's error if the desktop last started without its filter."""
    return _recorded_error(domain, _FILTER_ERROR)


def port_error(domain: Element) -> str | None:
    """Returns libvirt's error if the desktop last started without its isolated port."""
    return _recorded_error(domain, _PORT_ERROR)


def _recorded_error(domain: Element, name: str) -> str | None:
    mark = desktop_xml.owners_mark(domain)
    return None if mark is None else mark.get(name)


def _record_error(domain: Element, name: str, error: libvirt.libvirtError | None) -> None:
    mark = desktop_xml.owners_mark(domain)
    assert mark is not None, "only the site's own desktops are changed"
    mark.attrib.pop(name, None)
    if error:
        mark.set(name, " ".join(str(error).split()))


def _mac(interface: Element) -> str:
    return attribute(interface, "mac", "address")
