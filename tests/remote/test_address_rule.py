"""Which address the site takes for a guest's. Nothing here opens a connection."""

import time
from xml.etree import ElementTree

import pytest

from hypervisor.helper import guest_address
from hypervisor.helper.protocol import HelperError
from hypervisor.virt import address_filter

UUID, RIVAL = "1" * 36, "2" * 36
MAC, OTHER_MAC = "52:00:00:00:00:01", "52:00:00:00:00:02"
SNOOPING = {"CTRL_IP_LEARNING": "dhcp"}


def chosen(parameters=None, leases=(), running=(), attributes="id='1'"):
    values = "".join(f"<parameter name='{k}' value='{v}'/>" for k, v in (parameters or {}).items())
    reference = f"<filterref filter='any'>{values}</filterref>" if parameters else ""
    interface = f"<interface><mac address='{MAC}'/>{reference}</interface>"
    xml = f"<domain {attributes}><uuid>{UUID}</uuid><devices>{interface}</devices></domain>"
    domain = ElementTree.fromstring(xml)
    return guest_address.choose(domain, 22, lambda: leases, lambda: running).address


@pytest.fixture
def snooped(tmp_path, monkeypatch):
    monkeypatch.setattr(guest_address, "SNOOPED_LEASES", tmp_path / "leases")

    def write(*leases):
        now = int(time.time())
        lines = (f"{s and now + s} {u}-{MAC} {address} 0.0.0.0\n" for s, u, address in leases)
        guest_address.SNOOPED_LEASES.write_text("".join(lines))

    return write


def test_an_address_that_the_filter_fixes_comes_before_a_lease():
    assert chosen({"IP": "203.0.113.5"}, [(MAC, "203.0.113.6")]) == "203.0.113.5"


def test_a_domain_with_no_fixed_address_is_reached_by_its_own_lease_and_ipv4_first():
    leases = [(OTHER_MAC, "203.0.113.5"), (MAC, "2001:db8::6"), (MAC, "203.0.113.6")]

    assert chosen(leases=leases) == chosen({"CTRL_IP_LEARNING": "any"}, leases) == "203.0.113.6"
    assert chosen(leases=leases[:2]) == "2001:db8::6"
    with pytest.raises(HelperError, match="no network address"):
        chosen(leases=leases[:1])


def test_a_domain_that_is_off_has_no_address():
    with pytest.raises(HelperError, match="no network address"):
        chosen({"IP": "203.0.113.5"}, attributes="")


@pytest.mark.parametrize(
    "address",
    ["127.0.0.2", "::1", "::ffff:127.0.0.2", "169.254.7.7", "fe80::7", "0.0.0.0", "224.0.0.7", "x"],
)
def test_an_address_that_no_guest_can_have_is_never_chosen(address):
    for source in ({"parameters": {"IP": address}}, {"leases": [(MAC, address)]}):
        with pytest.raises(HelperError, match="no network address"):
            chosen(**source)


def test_the_latest_snooped_lease_counts_unless_it_has_ended_or_was_withdrawn(snooped):
    snooped(
        (600, UUID, "203.0.113.5"),
        (900, UUID, "203.0.113.6"),
        (990, UUID, "203.0.113.7"),
        (0, UUID, "203.0.113.7"),
        (999, RIVAL, "203.0.113.8"),
    )
    assert chosen(SNOOPING) == "203.0.113.6"

    snooped((-5, UUID, "203.0.113.5"))
    with pytest.raises(HelperError, match="no network address"):
        chosen(SNOOPING, leases=[(MAC, "203.0.113.9")])


def test_an_address_that_two_running_guests_were_given_is_refused(snooped):
    snooped((600, UUID, "203.0.113.5"), (900, RIVAL, "203.0.113.5"))

    assert chosen(SNOOPING, running=[UUID]) == "203.0.113.5"
    with pytest.raises(HelperError, match="Another computer"):
        chosen(SNOOPING, running=[UUID, RIVAL])


@pytest.mark.parametrize(
    ("network", "obstacle"),
    [
        ("<bridge name='b'/><ip address='203.0.113.1'><dhcp/></ip>", None),
        ("<forward mode='bridge'/><bridge name='b'/>", None),
        ("<forward mode='bridge'/><bridge name='b'/><virtualport type='openvswitch'/>", "vSwitch"),
        ("<forward mode='bridge'><interface dev='e'/></forward>", "macvtap"),
        ("<bridge name='b'/><ip address='203.0.113.1'/>", "no IPv4"),
        ("<bridge name='b'/><ip address='2001:db8::1'><dhcp/></ip>", "no IPv4"),
    ],
)
def test_a_network_gets_the_filter_only_where_it_can_work(network, obstacle):
    found = address_filter.obstacle(ElementTree.fromstring(f"<network>{network}</network>"))

    assert obstacle in found if obstacle else found is None
