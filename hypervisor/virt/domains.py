"""Reads the state of libvirt domains, and starts and stops them."""

from collections.abc import Callable
from functools import partial
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.errors import DomainActive, HostError, OutcomeUnknown
from hypervisor.model import DomainInfo, DomainState
from hypervisor.virt import domain_xml, guest
from hypervisor.virt.connection import unless_missing
from hypervisor.virt.xmltree import parse


def definition(domain: libvirt.virDomain) -> Element:
    """Returns the domain's stored XML, which applies from its next start.

    It includes secrets, or else defining the domain again from it would drop any VNC password.
    """
    return parse(domain.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE | libvirt.VIR_DOMAIN_XML_SECURE))


def state(domain: libvirt.virDomain) -> DomainState:
    code, reason = domain.state()
    match code:
        case libvirt.VIR_DOMAIN_SHUTOFF:
            # A domain with saved state counts as paused, because it resumes with the devices that
            # it had, whatever its definition says.
            return DomainState.PAUSED if domain.hasManagedSaveImage() else DomainState.STOPPED
        case libvirt.VIR_DOMAIN_PAUSED if reason == libvirt.VIR_DOMAIN_PAUSED_STARTING_UP:
            return DomainState.STARTING
        case libvirt.VIR_DOMAIN_PAUSED if reason == libvirt.VIR_DOMAIN_PAUSED_SHUTTING_DOWN:
            return DomainState.STOPPING
        case libvirt.VIR_DOMAIN_PAUSED | libvirt.VIR_DOMAIN_PMSUSPENDED:
            return DomainState.PAUSED
        case libvirt.VIR_DOMAIN_SHUTDOWN | libvirt.VIR_DOMAIN_CRASHED:
            return DomainState.STOPPING
    return DomainState.RUNNING


def describe(domain: libvirt.virDomain) -> DomainInfo:
    current = state(domain)
    stored = definition(domain)
    live = stored if current.is_off else parse(domain.XMLDesc())
    networked = live.find("devices/interface") is not None
    return DomainInfo(
        uuid=domain.UUIDString(),
        name=domain.name(),
        state=current,
        memory_mib=int(stored.findtext("memory", "0")) // 1024,
        vcpus=int(stored.findtext("vcpu", "0")),
        device_ids=domain_xml.device_ids(stored),
        display_exposed=domain_xml.display_exposed(live),
        has_agent=guest.has_agent(live),
        address=guest.address(domain) if networked and not current.is_off else None,
    )


def describe_all(raw: libvirt.virConnect) -> tuple[DomainInfo, ...]:
    found = (unless_missing(partial(describe, domain)) for domain in raw.listAllDomains())
    return tuple(sorted(filter(None, found), key=lambda info: info.name))


def holder_of(raw: libvirt.virConnect, device_id: str) -> str | None:
    """Returns the name of the running domain that has this device of ours, if one does."""
    for domain in raw.listAllDomains(libvirt.VIR_CONNECT_LIST_DOMAINS_ACTIVE):
        xml = unless_missing(domain.XMLDesc) or ""
        if device_id in xml and device_id in domain_xml.device_ids(parse(xml)):
            return str(domain.name())
    return None


def require_off(domain: libvirt.virDomain) -> None:
    if not state(domain).is_off:
        saved = "" if domain.isActive() else " It has saved state: resume it, then shut it down."
        raise DomainActive(f"Domain {domain.name()} must be powered off first.{saved}")


def start(
    domain: libvirt.virDomain,
    check_devices: Callable[[tuple[str, ...]], None],
    boot: Callable[[libvirt.virDomain], None],
) -> None:
    """Starts or resumes the domain. `check_devices` gets its device ids, and raises to refuse.

    `boot` starts a domain that is powered off.
    """
    match state(domain):
        case DomainState.STARTING:
            raise OutcomeUnknown(f"Domain {domain.name()} has not finished starting.")
        case DomainState.STOPPING:
            raise DomainActive(f"Domain {domain.name()} is still shutting down.")
        case DomainState.PAUSED if domain.isActive():
            _wake(domain)
        case DomainState.PAUSED | DomainState.STOPPED:
            wanted = domain_xml.device_ids(definition(domain))
            if domain.hasManagedSaveImage():
                saved = domain_xml.device_ids(parse(domain.managedSaveGetXMLDesc()))
                if set(saved) != set(wanted):
                    raise HostError(
                        f"Domain {domain.name()} was saved with other GPUs than it has now. "
                        "Force it off to discard the saved state."
                    )
            check_devices(wanted)
            if domain.hasManagedSaveImage():
                domain.create()
            else:
                boot(domain)


def request_shutdown(domain: libvirt.virDomain) -> None:
    def press_power_button() -> None:
        if state(domain) is DomainState.PAUSED and domain.isActive():
            _wake(domain)
        if state(domain) is DomainState.RUNNING:
            # The default method tries the guest agent first, and waits for its answer.
            domain.shutdownFlags(libvirt.VIR_DOMAIN_SHUTDOWN_ACPI_POWER_BTN)

    _ignore_error_if_off(domain, press_power_button)


def force_off(domain: libvirt.virDomain) -> None:
    _ignore_error_if_off(domain, domain.destroy)
    if unless_missing(domain.hasManagedSaveImage):
        domain.managedSaveRemove()


def _wake(domain: libvirt.virDomain) -> None:
    if domain.state()[0] == libvirt.VIR_DOMAIN_PMSUSPENDED:
        domain.pMWakeup()
    else:
        domain.resume()


def _ignore_error_if_off(domain: libvirt.virDomain, action: Callable[[], object]) -> None:
    """Runs the action, and ignores its failure if the domain turns out to be off.

    A guest can power off at any moment, so checking beforehand would not be enough.
    """
    try:
        action()
    except libvirt.libvirtError:
        if unless_missing(domain.isActive):
            raise
