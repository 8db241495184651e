"""Tells `bookables doctor` where one guest could take another's address. It changes nothing."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.helper.protocol import Finding
from hypervisor.virt import address_filter
from hypervisor.virt.connection import unless_missing
from hypervisor.virt.desktop_networks import DesktopNetworks, filter_error, network_name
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
    return findings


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
        yield Finding(subject, text, "Stop and start these desktops.")
    if not failed and not ours:
        yield Finding(subject, "Each desktop is kept to its own address when it starts.")
    # These domains are the admin's own choice, so they are named but are not a problem.
    if others:
        yield Finding(
            subject,
            f"Other domains there have no filter, and can take a desktop's address: "
            f"{_names(others)}. libvirt's `clean-traffic` filter would prevent that.",
        )


def _is_unfiltered_on(domain: Element, network: str) -> bool:
    interfaces = domain.iterfind("devices/interface")
    return any(network_name(i) == network and i.find("filterref") is None for i in interfaces)


def _names(found: list[Element]) -> str:
    names = sorted(xml.findtext("title") or xml.findtext("name", "") for xml in found)
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
