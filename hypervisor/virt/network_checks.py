"""Tells `bookables doctor` where a guest could take another's address, or reach an isolated one."""

from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.helper.protocol import Finding
from hypervisor.virt import address_filter, guest_isolation
from hypervisor.virt.connection import unless_missing
from hypervisor.virt.desktop_networks import DesktopNetworks, filter_error, network_name, port_error
from hypervisor.virt.xmltree import parse

_UNPROTECTED = "A guest there can take another's address"
_USE_A_BRIDGE = (
    "Put the desktops on a Linux bridge: a network with libvirt's DHCP, or with "
    "`forward mode='bridge'`. See “The guests' network” in docs/hosts.md."
)
_INSTALL = (
    "Use libvirt's system daemon, install its nwfilter driver, ebtables and iptables on the node, "
    "and restart libvirt. Then stop and start these desktops."
)
_NOT_ISOLATED = "Other guests there can reach desktops whose template does not allow it"
_RESTART = "Stop and start these desktops."
_SEE = "See “Isolation” in docs/hosts.md."
_MOST_NAMES = 5


def check(raw: libvirt.virConnect, networks: DesktopNetworks) -> list[Finding]:
    """Returns findings on each network that the site's desktops on the host use."""
    texts = (unless_missing(domain.XMLDesc) for domain in raw.listAllDomains())
    all_domains = [parse(text) for text in texts if text]
    used = {network_name(each): each for xml in all_domains for each in networks.interfaces(xml)}
    findings: list[Finding] = []
    for name, interface in sorted(used.items()):
        if network := networks.network_of(interface):
            subject = f"network {name}"
            if obstacle := address_filter.obstacle(parse(network.XMLDesc())):
                text = f"{_UNPROTECTED}, and the site may not reach them: {obstacle}"
                findings.append(Finding(subject, text, _USE_A_BRIDGE))
            else:
                unfiltered = [xml for xml in all_domains if _is_unfiltered_on(xml, name)]
                findings += _check_domains(subject, unfiltered, networks)
    return findings + list(_check_isolation(all_domains, networks))


def _check_domains(
    subject: str, unfiltered: list[Element], networks: DesktopNetworks
) -> Iterator[Finding]:
    failed = [xml for xml in unfiltered if networks.interfaces(xml) and filter_error(xml)]
    running = [xml for xml in unfiltered if xml.get("id") and xml not in failed]
    ours = [xml for xml in running if networks.interfaces(xml)]
    others = [xml for xml in running if xml not in ours]
    if failed:
        text = f"{_UNPROTECTED}. libvirt could not filter {_names(failed)}: "
        yield Finding(subject, f"{text}{filter_error(failed[0])}", _INSTALL)
    if ours:
        text = f"{_UNPROTECTED}. These started before they had a filter: {_names(ours)}."
        yield Finding(subject, text, _RESTART)
    if not failed and not ours:
        yield Finding(subject, "Each desktop is kept to its own address when it starts.")
    # These domains are the admin's own choice, so they are named but are not a problem.
    if others:
        yield Finding(
            subject,
            f"Other domains there have no filter, and can take a desktop's address: "
            f"{_names(others)}. libvirt's `clean-traffic` filter would prevent that.",
        )


def _check_isolation(all_domains: list[Element], networks: DesktopNetworks) -> Iterator[Finding]:
    wanted = [x for x in all_domains if guest_isolation.is_wanted(x) and networks.all_interfaces(x)]
    used = {network_name(each): each for xml in wanted for each in networks.all_interfaces(xml)}
    for name, interface in sorted(used.items()):
        if network := networks.network_of(interface):
            described, subject = parse(network.XMLDesc()), f"network {name}"
            desktops = [xml for xml in wanted if _interfaces_on(xml, name)]
            if kind := address_filter.unless_linux_bridge(described):
                text = f"{_NOT_ISOLATED}: libvirt cannot isolate guests with {kind}."
                yield Finding(subject, text, _USE_A_BRIDGE)
            elif guest_isolation.filter_parameters(described):
                yield from _check_isolating_filters(subject, name, desktops)
            else:
                others = [xml for xml in all_domains if xml not in desktops]
                yield from _check_isolated_ports(subject, name, desktops, others)


def _check_isolating_filters(
    subject: str, network: str, desktops: list[Element]
) -> Iterator[Finding]:
    lacking = [xml for xml in desktops if _lacks(xml, network, guest_isolation.has_filter)]
    failed = [xml for xml in lacking if filter_error(xml)]
    custom = [xml for xml in lacking if _lacks(xml, network, address_filter.is_managed)]
    stale = [xml for xml in lacking if xml.get("id") and xml not in failed + custom]
    if failed:
        text = f"{_NOT_ISOLATED}, because libvirt could not filter {_names(failed)}."
        yield Finding(subject, text, _INSTALL)
    if custom:
        text = f"{_NOT_ISOLATED}, unless your own filter on {_names(custom)} prevents it."
        yield Finding(subject, text)
    if stale:
        yield Finding(subject, f"{_NOT_ISOLATED}: {_names(stale)}.", _RESTART)
    if not failed + custom + stale:
        yield Finding(
            subject, "Each isolated desktop is kept from the other guests when it starts."
        )


def _check_isolated_ports(
    subject: str, network: str, desktops: list[Element], others: list[Element]
) -> Iterator[Finding]:
    def is_open(xml: Element) -> bool:
        return _lacks(xml, network, guest_isolation.has_isolated_port)

    failed = [xml for xml in desktops if port_error(xml)]
    stale = [xml for xml in desktops if xml.get("id") and is_open(xml) and xml not in failed]
    neighbours = [xml for xml in others if xml.get("id") and is_open(xml)]
    if failed:
        text = f"{_NOT_ISOLATED}. libvirt could not isolate {_names(failed)}: "
        fix = f"libvirt needs Linux 4.18 or later, and must be able to write to /sys. {_RESTART}"
        yield Finding(subject, f"{text}{port_error(failed[0])}", fix)
    if stale:
        yield Finding(subject, f"{_NOT_ISOLATED}: {_names(stale)}.", _RESTART)
    if neighbours:
        text = f"{_NOT_ISOLATED}, because these are not isolated themselves: {_names(neighbours)}."
        yield Finding(subject, text, f"Isolate them too, or give them another network. {_SEE}")
    if not failed + stale + neighbours:
        yield Finding(
            subject,
            "Isolated desktops are kept apart on this node's bridge. Between nodes, and through a "
            f"router, that is up to the network's switches and router. {_SEE}",
        )


def _interfaces_on(domain: Element, network: str) -> list[Element]:
    return [i for i in domain.iterfind("devices/interface") if network_name(i) == network]


def _lacks(domain: Element, network: str, has: Callable[[Element], bool]) -> bool:
    return not all(map(has, _interfaces_on(domain, network)))


def _is_unfiltered_on(domain: Element, network: str) -> bool:
    return any(each.find("filterref") is None for each in _interfaces_on(domain, network))


def _names(found: list[Element]) -> str:
    return first_names(sorted(xml.findtext("title") or xml.findtext("name", "") for xml in found))


def first_names(names: list[str]) -> str:
    """Lists the first few names for a finding, and counts the rest."""
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
