"""Runs commands in a guest through QEMU's guest agent, and finds the guest's IP address."""

import ipaddress
import json
import socket
from contextlib import suppress
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import libvirt
import libvirt_qemu

from hypervisor import network_errors
from hypervisor.errors import GuestUnreachable, HostError
from hypervisor.helper import guest_address
from hypervisor.helper.guest_address import Endpoint
from hypervisor.helper.protocol import HelperError
from hypervisor.model import GUEST_VNC_PORTS, LINUX_HOOK, WINDOWS_HOOK
from hypervisor.virt import user_networking
from hypervisor.virt.xmltree import parse

AGENT_CHANNEL = "org.qemu.guest_agent.0"
# The limit is short because the guest's owner controls the agent, and could use a slow one to hold
# up a worker.
_AGENT_SECONDS = 3
# The message is passed as an argument, so that the shell never interprets it.
_SHOW_MESSAGE_SCRIPT = """
printf '%s\\n' "$1" | wall || for tty in /dev/tty1 /dev/pts/[0-9]*; do
    [ -w "$tty" ] && printf '\\r\\n%s\\r\\n' "$1" >"$tty"
done
for bus in /run/user/*/bus; do
    [ -S "$bus" ] && runuser -u "$(stat -c %U "$bus")" -- \
        env "DBUS_SESSION_BUS_ADDRESS=unix:path=$bus" notify-send -u critical -- Bookables "$1"
done
"""


def has_agent(live: Element) -> bool:
    channel = f"devices/channel/target[@name='{AGENT_CHANNEL}'][@state='connected']"
    return live.find(channel) is not None


def address(domain: libvirt.virDomain) -> str | None:
    """Returns the guest's IP address, for display only.

    A guest on a bridged network has no lease from libvirt, so the host's ARP table is tried next.
    """
    sources = (
        libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_LEASE,
        libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_ARP,
    )
    return next(filter(None, (_address_from(domain, source) for source in sources)), None)


def endpoint(domain: libvirt.virDomain, port: int) -> Endpoint:
    """Returns the only place at which the site connects to this port of the guest."""
    live = parse(domain.XMLDesc())
    if user_networking.is_used_by(live) and domain.isActive():
        return user_networking.forward(domain, port)

    def running() -> list[str]:
        active = domain.connect().listAllDomains(libvirt.VIR_CONNECT_LIST_DOMAINS_ACTIVE)
        return [each.UUIDString() for each in active]

    leases = partial(_addresses, domain, libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_LEASE)
    try:
        return guest_address.choose(live, port, leases, running)
    except HelperError as error:
        raise GuestUnreachable(str(error)) from error


def connect_vnc(domain: libvirt.virDomain, port: int) -> socket.socket:
    """Connects to the guest's own VNC server."""
    if port not in GUEST_VNC_PORTS:
        raise HostError(f"Port {port} is not one of VNC's.")
    found = endpoint(domain, port)
    try:
        return guest_address.connect(found)
    except HelperError as error:
        raise GuestUnreachable(str(error)) from error
    except OSError as error:
        place, cause = f"{found.address}, port {port}", network_errors.explain(error)
        raise HostError(f"No VNC server answers at {place}. {cause}") from error


def show_message(domain: libvirt.virDomain, text: str) -> bool:
    linux = ["/bin/sh", "-c", _SHOW_MESSAGE_SCRIPT, "sh", text]
    return _run(domain, linux, ["msg.exe", "*", "/TIME:300", f"Bookables: {text}"]) is not None


def start_hook(domain: libvirt.virDomain, seconds: int) -> int | None:
    windows = ["cmd.exe", "/c", "if", "exist", WINDOWS_HOOK, WINDOWS_HOOK, str(seconds)]
    return _run(domain, [LINUX_HOOK, str(seconds)], windows)


def is_running(domain: libvirt.virDomain, pid: int) -> bool:
    answer = _agent_command(domain, "guest-exec-status", pid=pid)
    # An agent that is slow to answer may be busy with the hook itself.
    return answer.get("exited") is False if answer else has_agent(parse(domain.XMLDesc()))


def _run(domain: libvirt.virDomain, linux: list[str], windows: list[str]) -> int | None:
    """Starts the command that suits the guest's system, and returns its process id or None."""
    if not has_agent(parse(domain.XMLDesc())):
        return None
    path, *arguments = (
        windows if _agent_command(domain, "guest-get-osinfo").get("id") == "mswindows" else linux
    )
    pid = _agent_command(domain, "guest-exec", path=path, arg=arguments).get("pid")
    return pid if isinstance(pid, int) and 0 < pid < 2**31 else None


def _agent_command(domain: libvirt.virDomain, command: str, **arguments: object) -> dict[str, Any]:
    """Returns the agent's answer, or an empty dictionary if it refuses or answers nonsense."""
    request = json.dumps({"execute": command, "arguments": arguments})
    with suppress(libvirt.libvirtError, ValueError, KeyError, TypeError):
        reply = libvirt_qemu.qemuAgentCommand(domain, request, _AGENT_SECONDS, 0)
        return dict(json.loads(reply)["return"])
    return {}


def _addresses(domain: libvirt.virDomain, source: int) -> list[tuple[str, str]]:
    """Returns the guest's IP addresses from this source, each after its interface's MAC address."""
    try:
        interfaces = domain.interfaceAddresses(source)
    except libvirt.libvirtError:
        return []
    return [(i["hwaddr"], a["addr"]) for i in interfaces.values() for a in i["addrs"] or ()]


def _address_from(domain: libvirt.virDomain, source: int) -> str | None:
    found = [ipaddress.ip_address(text) for _, text in _addresses(domain, source)]
    usable = [a for a in found if not (a.is_loopback or a.is_link_local or a.is_unspecified)]
    return str(min(usable, key=lambda a: a.version)) if usable else None
