"""Address filters and bridged guests, with real libvirt and real tiny guests.

Each network here is the test's own, and leads nowhere.
"""

import os
import socket
from contextlib import closing, suppress
from dataclasses import replace
from uuid import uuid4

import pytest

from hypervisor.errors import GuestUnreachable
from hypervisor.model import PRIVATE_NETWORK, Login
from hypervisor.virt.desktop_xml import mac_address
from hypervisor.virt.xmltree import add, attribute, parse, serialize
from tests.support.campus_network import campus_network
from tests.support.daemons import SecondDaemon
from tests.support.networks import isolated_network
from tests.support.openssh import HelperOverSsh
from tests.support.postgres import unavailable
from tests.support.sites import eventually
from tests.support.tiny_desktops import TinyDesktops

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("guest networks")]
PORT = 5901
ALL_PROTOCOLS = 3


@pytest.fixture
def node():
    if os.geteuid():
        unavailable("Only root's libvirt has networks and filters")
    with closing(TinyDesktops()) as node:
        yield node


@pytest.fixture
def network(node):
    with isolated_network(node.raw) as (network, _):
        yield network


@pytest.fixture
def campus(node):
    with campus_network(node.raw) as network:
        yield network


def start_answering(node, network, *names):
    """Starts a guest for each name, which answers every connection to `PORT` with that name."""
    specs = [node.start(name, network.name()) for name in names]
    for spec in specs:
        node.shell(spec, f"nc -ll -p {PORT} -e echo {spec.title} >/dev/null 2>&1 &")
        node.own_address(spec)
    return specs


def ask_for_the_lease_of(node, spec, victim, address):
    """Asks DHCP with the victim's client id, and returns the address that the guest is given."""
    client_id = "01" + mac_address(victim.uuid).replace(":", "")
    node.shell(spec, f"udhcpc -f -n -q -T 1 -C -x 0x3d:{client_id} -r {address} -s /bin/lease")
    return node.own_address(spec)


def filter_of(node, spec):
    return attribute(parse(node.domain(spec).XMLDesc()), "devices/interface/filterref", "filter")


def take_filter_off(node, spec):
    tap = attribute(parse(node.domain(spec).XMLDesc()), "devices/interface/target", "dev")
    node.raw.nwfilterBindingLookupByPortDev(tap).delete()


def forgeries_that_pass(node, network, thief, victim, address):
    """Has the thief send each kind of forgery, and returns the kinds that reach the bridge."""
    own, mac, false_mac = node.own_address(thief), mac_address(thief.uuid), "52:00:00:00:00:99"
    everyone = f"{address.rpartition('.')[0]}.255"
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as bridge:
        bridge.bind((network.bridgeName(), ALL_PROTOCOLS))
        node.shell(
            thief,
            f"printf 'interface eth0\\nstart {own}\\nend {own}\\nlease_file /tmp/leases\\n"
            f"static_lease {mac_address(victim.uuid)} {address}\\n' >/tmp/dhcp; udhcpd /tmp/dhcp",
        )
        node.shell(victim, "udhcpc -f -n -q -T 1 -s /bin/true")
        node.shell(
            thief,
            f"killall udhcpd; ip address add {address}/32 dev eth0;"
            f"arping -U -c 1 -w 1 -I eth0 {address} & ping -c 1 -W 1 -I {address} {everyone} &"
            f"ping6 -c 1 -W 1 -I eth0 ff02::1; wait; ip link set eth0 address {false_mac};"
            f"ping -c 1 -W 1 {everyone}; ip link set eth0 address {mac};"
            f"arping -U -c 1 -w 1 -I eth0 {address}",
        )
        frames = []
        with suppress(BlockingIOError):
            while True:
                frames.append(bridge.recv(2048, socket.MSG_DONTWAIT))
    sent = [frame for frame in frames if frame[6:12].hex(":") == mac]
    ipv4, arp, ipv6 = ([f for f in sent if f[12:14].hex() == k] for k in ("0800", "0806", "86dd"))
    seen = {
        "MAC": any(frame[6:12].hex(":") == false_mac for frame in frames),
        "IP": any(frame[26:30] == socket.inet_aton(address) for frame in ipv4),
        "ARP": any(frame[28:32] == socket.inet_aton(address) for frame in arp),
        "DHCP server": any(frame[23] == 17 and frame[34:36] == b"\0\x43" for frame in ipv4),
        "IPv6": bool(ipv6),
    }
    return {kind for kind in seen if seen[kind]}


def test_a_guest_cannot_take_its_neighbours_address(node, network):
    victim, thief = start_answering(node, network, "victim", "thief")
    address, own = node.own_address(victim), node.own_address(thief)
    assert node.first_bytes(victim, PORT) == b"victim\n"

    assert ask_for_the_lease_of(node, thief, victim, address) == own
    assert forgeries_that_pass(node, network, thief, victim, address) == set()
    assert node.first_bytes(victim, PORT) == b"victim\n"

    # Without the filter the same forgeries succeed, and the site still sends the thief nothing.
    take_filter_off(node, thief)
    passed = forgeries_that_pass(node, network, thief, victim, address)
    assert passed == {"MAC", "IP", "ARP", "DHCP server", "IPv6"}
    node.host.force_off(victim.uuid)
    node.host.start(victim.uuid)
    node.domain(victim).suspend()
    with socket.create_connection((address, PORT), 30) as direct:
        assert direct.recv(99) == b"thief\n"
    with pytest.raises(GuestUnreachable, match="Another computer is using"):
        node.first_bytes(victim, PORT)
    with pytest.raises(GuestUnreachable, match="Another computer is using"):
        node.host.open_guest_vnc(victim.uuid, PORT)


@pytest.mark.long
def test_a_bridged_guest_is_reached_locally_and_over_ssh(node, campus):
    (guest,) = start_answering(node, campus, "bridged")

    assert node.wait_for(guest, PORT) == b"bridged\n"
    assert node.host.guest_endpoint(guest.uuid, PORT).address == node.own_address(guest)
    with closing(HelperOverSsh(node.folder / "ssh")) as helper:
        remote = replace(node.config, helper=helper.address)
        assert node.first_bytes(guest, PORT, remote) == b"bridged\n"
        assert helper.logins() == 1


@pytest.mark.long
def test_a_bridged_guest_is_kept_to_its_lease_and_a_shared_lease_is_refused(node, campus):
    victim, thief = start_answering(node, campus, "victim", "thief")
    address = node.own_address(victim)
    assert node.wait_for(thief, PORT) == b"thief\n"

    assert forgeries_that_pass(node, campus, thief, victim, address) == set()
    assert node.first_bytes(victim, PORT) == b"victim\n"

    # The campus's server trusts the client id, so the site is left to notice.
    assert ask_for_the_lease_of(node, thief, victim, address) == address

    def refusal(spec):
        try:
            node.host.guest_endpoint(spec.uuid, PORT)
        except GuestUnreachable as error:
            return str(error)

    assert "Another computer is using" in eventually(lambda: refusal(victim))
    assert refusal(thief) == refusal(victim)
    node.host.force_off(thief.uuid)
    assert node.wait_for(victim, PORT) == b"victim\n"


@pytest.mark.long
def test_an_older_desktop_gets_the_filter_at_its_next_start_and_an_adopted_one_never(node, network):
    older, adopted = node.create("older", network.name()), node.create("adopted", network.name())
    xml = parse(node.domain(adopted).XMLDesc())
    xml.remove(xml.find("metadata"))
    foreign = node.raw.defineXML(serialize(xml))
    try:
        before = foreign.XMLDesc()
        node.domain(older).create()
        node.host.start(adopted.uuid)
        ours, others = node.network_findings()
        assert "before they had a filter: older." in ours.text and "Stop and start" in ours.fix
        assert "have no filter" in others.text and "adopted" in others.text and not others.fix
    finally:
        node.host.force_off(adopted.uuid)
        after = foreign.XMLDesc()
        foreign.undefine()
    assert after == before

    node.host.force_off(older.uuid)
    node.host.start(older.uuid)
    address = node.host.guest_endpoint(older.uuid, 22).address
    assert filter_of(node, older) == "bookables-desktop"
    assert f"mac='{mac_address(older.uuid)}' ip='{address}'" in network.XMLDesc()
    assert [found.fix for found in node.network_findings()] == [None]

    node.host.force_off(older.uuid)
    node.host.detach(older.uuid)
    assert "<host " not in network.XMLDesc()


def test_an_admins_own_filter_is_kept_and_the_nodes_own_address_is_refused(node, network):
    spec = node.create("static", network.name())
    xml = parse(node.domain(spec).XMLDesc())
    reference = add(xml.find("devices/interface"), "filterref", filter="clean-traffic")
    add(
        reference,
        "parameter",
        name="IP",
        value=attribute(parse(network.XMLDesc()), "ip", "address"),
    )
    node.raw.defineXML(serialize(xml))

    node.host.start(spec.uuid)

    assert filter_of(node, spec) == "clean-traffic"
    with pytest.raises(GuestUnreachable, match="no network address"):
        node.host.guest_endpoint(spec.uuid, PORT)


def test_a_desktop_starts_on_a_network_that_cannot_be_filtered_and_doctor_says_so(node):
    network = node.raw.networkCreateXML(f"<network><name>test-{uuid4().hex[:8]}</name></network>")
    try:
        spec = node.start("static", network.name())
        assert node.domain(spec).isActive() and not filter_of(node, spec)
        (finding,) = node.network_findings()
    finally:
        network.destroy()
    assert "no IPv4 addresses" in finding.text and "Linux bridge" in finding.fix


@pytest.mark.long
def test_a_libvirt_with_no_firewall_tools_still_starts_and_reaches_desktops(node):
    with closing(SecondDaemon(node.folder / "second")) as daemon:
        daemon.hide("ebtables", "iptables")
        with closing(TinyDesktops(daemon.uri)) as bare, campus_network(bare.raw) as campus:
            bridged = bare.start("bridged", campus.name())
            assert bare.domain(bridged).isActive() and not filter_of(bare, bridged)
            (finding,) = bare.network_findings()
            assert "could not filter bridged" in finding.text and "ebtables" in finding.fix
            bare.host.force_off(bridged.uuid)

            # An ordinary user's libvirt cannot create the private network either.
            private = bare.start("private", PRIVATE_NETWORK, login=Login("private", "ada", ""))
            assert bare.wait_for(private, 22).startswith(b"SSH-2.0")
            first, again = (bare.host.guest_endpoint(private.uuid, 22) for _ in range(2))
            assert first == again and first.address == "127.0.0.1"
            assert "default" not in bare.shell(private, "ip route")
