"""Guests that may not reach each other, with real libvirt and real tiny guests.

Each network here is the test's own, and leads nowhere.
"""

import os
import socket
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from uuid import uuid4

import pytest

from hypervisor.virt import guest_isolation
from hypervisor.virt.desktop_xml import mac_address, owners_mark
from hypervisor.virt.domains import definition
from hypervisor.virt.xmltree import add, attribute, parse, serialize
from tests.support.campus_network import campus_network
from tests.support.daemons import SecondDaemon
from tests.support.networks import isolated_network
from tests.support.postgres import unavailable
from tests.support.tiny_desktops import TinyDesktops

pytestmark = pytest.mark.xdist_group("guest networks")
PORT = 5901
ALL_PROTOCOLS = 3
# Each kind of ping is filled with a byte of its own.
PINGS = {"direct": "a1", "routed": "a2", "multicast": "a3"}


@pytest.fixture
def node():
    if os.geteuid():
        unavailable("Only root's libvirt has networks and filters")
    with closing(TinyDesktops()) as node:
        yield node


def restart(node, spec, isolated):
    node.host.force_off(spec.uuid)
    xml = definition(node.domain(spec))
    owners_mark(xml).attrib.pop("isolated", None)
    if isolated:
        owners_mark(xml).set("isolated", "yes")
    node.raw.defineXML(serialize(xml))
    node.host.start(spec.uuid)
    return spec


def start(node, title, network, isolated=True):
    return restart(node, node.create(title, network.name()), isolated)


def live(node, spec, path, name):
    return attribute(parse(node.domain(spec).XMLDesc()), f"devices/interface/{path}", name)


def port_is_isolated(node, spec):
    tap = live(node, spec, "target", "dev")
    return Path(f"/sys/class/net/{tap}/brport/isolated").read_text() == "1\n"


def problems(node):
    return [found for found in node.network_findings() if found.fix]


def answers(node, spec, address):
    return node.shell(spec, f"ping -c 1 -W 20 {address} >/dev/null && echo yes") == "yes"


def site_reaches(node, spec):
    node.shell(spec, f"nc -ll -p {PORT} -e echo hello >/dev/null 2>&1 &")
    return node.wait_for(spec, PORT) == b"hello\n"


def what_arrives(node, sender, receiver, router=None):
    """Has the sender try each way to the receiver, and returns those that reach its interface.

    No answer is needed, so each direction is tested by itself.
    """
    source, target = node.own_address(sender), node.own_address(receiver)
    ping = "ping -c 1 -W 1 -I eth0 -p"
    script = (
        f"arping -c 1 -w 1 -I eth0 {target} & {ping} {PINGS['multicast']} 224.0.0.1 &"
        f"arp -s {target} {mac_address(receiver.uuid)}; {ping} {PINGS['direct']} {target};"
    )
    if router:
        script += (
            f"ip route add {target} via {router}; {ping} {PINGS['routed']} {target};"
            f"ip route del {target};"
        )
    frames = []
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as tap:
        tap.bind((live(node, receiver, "target", "dev"), ALL_PROTOCOLS))
        node.shell(sender, f"{script} arp -d {target}; wait")
        with suppress(BlockingIOError):
            while True:
                frames.append(tap.recv(2048, socket.MSG_DONTWAIT))
    kinds = {kind for kind in PINGS if any(bytes.fromhex(PINGS[kind] * 16) in f for f in frames)}
    asked = (socket.inet_aton(source), socket.inet_aton(target))
    arp = any(f[12:14].hex() == "0806" and (f[28:32], f[38:42]) == asked for f in frames)
    return kinds | ({"ARP"} if arp else set())


@pytest.mark.slow
@pytest.mark.long
def test_an_isolated_guest_reaches_no_neighbour_until_that_is_allowed(node):
    with isolated_network(node.raw) as (network, subnet), isolated_network(node.raw) as (_, far):
        gateway = f"{subnet}.1"
        # A network with a way out has this on. libvirt still forwards only within this bridge.
        Path(f"/proc/sys/net/ipv4/conf/{network.bridgeName()}/forwarding").write_text("1")
        student, server = start(node, "student", network), start(node, "server", network, False)

        assert what_arrives(node, student, server, gateway) == set()
        assert what_arrives(node, server, student, gateway) == set()
        assert site_reaches(node, student) and answers(node, student, gateway)
        node.shell(student, f"ip route add {far}.1 via {gateway}")
        assert answers(node, student, f"{far}.1")
        assert "kept from the other guests" in node.network_findings()[-1].text
        assert not problems(node)

        # The guest is still kept to its own address, also when it talks to the host.
        node.shell(student, f"ip address add {subnet}.200/32 dev eth0")
        with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as host:
            host.bind((gateway, 0))
            node.shell(student, f"ping -c 1 -W 1 -I {subnet}.200 {gateway}; ping -c 1 {gateway}")
            assert host.recvfrom(99)[1][0] == live(node, student, "*/*[@name='IP']", "value")

        restart(node, student, False)
        assert what_arrives(node, student, server, gateway) == {*PINGS, "ARP"}
        assert what_arrives(node, server, student, gateway) == {*PINGS, "ARP"}
        assert answers(node, student, node.own_address(server))
        assert not port_is_isolated(node, student)


@pytest.mark.slow
@pytest.mark.long
def test_isolated_guests_on_a_campus_bridge_are_kept_apart_and_doctor_names_the_others(node):
    with campus_network(node.raw) as campus:
        first, second = start(node, "first", campus), start(node, "second", campus)

        assert what_arrives(node, first, second) == set()
        assert site_reaches(node, first)
        assert "switches and router" in node.network_findings()[-1].text and not problems(node)

        restart(node, second, False)
        assert what_arrives(node, second, first) == {"direct", "multicast", "ARP"}
        (problem,) = problems(node)
        assert "not isolated themselves: second." in problem.text


@pytest.mark.slow
@pytest.mark.long
def test_doctor_names_a_desktop_that_was_started_behind_the_sites_back(node):
    with isolated_network(node.raw) as (network, _):
        spec = start(node, "early", network, False)
        node.host.force_off(spec.uuid)
        xml = definition(node.domain(spec))
        owners_mark(xml).set("isolated", "yes")
        node.raw.defineXML(serialize(xml)).create()
        (problem,) = problems(node)
        assert "does not allow it: early." in problem.text and "Stop and start" in problem.fix

        restart(node, spec, True)
        assert live(node, spec, "filterref", "filter") == "bookables-isolated"
        assert not problems(node)


@pytest.mark.slow
def test_an_interface_with_an_admins_own_filter_gets_only_the_isolated_port(node):
    with isolated_network(node.raw) as (network, subnet):
        spec = node.create("static", network.name())
        xml = definition(node.domain(spec))
        reference = add(xml.find("devices/interface"), "filterref", filter="clean-traffic")
        add(reference, "parameter", name="IP", value=f"{subnet}.200")
        node.raw.defineXML(serialize(xml))

        restart(node, spec, True)

        assert live(node, spec, "filterref", "filter") == "clean-traffic"
        assert port_is_isolated(node, spec)
        assert "your own filter on static" in node.network_findings()[-1].text


@pytest.mark.slow
def test_a_desktop_starts_on_macvtap_and_doctor_says_that_it_is_not_isolated(node):
    with campus_network(node.raw) as campus:
        network = node.raw.networkCreateXML(
            f"<network><name>test-{uuid4().hex[:8]}</name><forward mode='bridge'>"
            f"<interface dev='{campus.bridgeName()}'/></forward></network>"
        )
        try:
            assert node.domain(start(node, "direct", network)).isActive()
            assert "cannot isolate guests with macvtap" in problems(node)[-1].text
        finally:
            network.destroy()


@pytest.mark.slow
@pytest.mark.long
def test_a_desktop_starts_with_whichever_of_its_port_and_its_filter_the_host_can_apply(node):
    with (
        closing(SecondDaemon(node.folder / "second")) as daemon,
        closing(TinyDesktops(daemon.uri)) as other,
        campus_network(other.raw) as campus,
        isolated_network(other.raw) as (network, _),
    ):

        def mount(words):
            """Mounts for the second daemon alone, which has a mount namespace."""
            inside = ["nsenter", f"--target={daemon.process.pid}", "--mount"]
            subprocess.run([*inside, "mount", *words.split()], check=True)

        # The filter is broken below, and the machine's own daemon reads this folder too.
        mount("-t tmpfs tmpfs /etc/libvirt/nwfilter")
        mount("-o remount,bind,ro /sys")
        bridged, private = start(other, "bridged", campus), start(other, "private", network)
        assert live(other, bridged, "filterref", "filter") == "bookables-desktop"
        assert live(other, private, "filterref", "filter") == "bookables-isolated"
        (problem,) = problems(other)
        assert "could not isolate bridged" in problem.text and "/sys" in problem.fix

        mount("-o remount,bind,rw /sys")
        restart(other, bridged, True)
        assert port_is_isolated(other, bridged) and not problems(other)

        # An admin's mistake in the filter: it uses a variable that nothing sets.
        stored = other.raw.nwfilterLookupByName("bookables-isolated")
        other.host.force_off(private.uuid)
        other.raw.nwfilterDefineXML(stored.XMLDesc().replace("$SUBNET", "$MISTAKE"))
        other.host.start(private.uuid)
        assert port_is_isolated(other, private) and not live(other, private, "filterref", "filter")
        assert "because libvirt could not filter private" in problems(other)[-1].text


@pytest.mark.parametrize(
    ("ip", "subnet"),
    [
        ("address='203.0.113.129' prefix='25'", "203.0.113.128/25"),
        ("address='198.18.7.1' netmask='255.255.252.0'", "198.18.4.0/22"),
        ("address='198.18.7.1'", "198.18.7.0/24"),
        ("address='172.16.7.1'", "172.16.0.0/16"),
        ("address='10.1.2.3'", "10.0.0.0/8"),
    ],
)
def test_the_filter_is_given_the_subnet_with_dhcp_however_its_mask_is_written(ip, subnet):
    others = "<ip address='2001:db8::1'><dhcp/></ip><ip address='192.0.2.1' prefix='24'/>"
    xml = f"<network><mac address='52:54:00:00:00:01'/>{others}<ip {ip}><dhcp/></ip></network>"

    found = guest_isolation.filter_parameters(parse(xml))

    assert f"{found['SUBNET']}/{found['PREFIX']}" == subnet
    assert f"address='{found['GATEWAY']}'" in ip
