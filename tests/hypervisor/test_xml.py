"""Domain XML, with no libvirt behind it."""

import base64
from xml.etree import ElementTree

import pytest

from hypervisor.errors import HostError
from hypervisor.model import DesktopSpec
from hypervisor.virt import desktop_xml, domain_xml
from hypervisor.virt.xmltree import parse, serialize

ADOPTED = """\
<domain type="kvm" xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
  <!-- Ask Dana before changing this. -->
  <metadata><it:asset xmlns:it="urn:example:it">17 &amp; 18</it:asset></metadata>
  <devices>
    <controller type="pci" index="0" model="pcie-root" />
    <controller type="pci" index="1"><address type="pci" bus="0x00" slot="0x19" /></controller>
    <hostdev type="mdev"><alias name="ua-their-gpu" /></hostdev>
  </devices>
  <qemu:commandline><qemu:arg value="-snapshot" /></qemu:commandline>
</domain>"""


def build(title="CAD", kinds=("qemu",)):
    offered = "".join(f"<domain type='{kind}'/>" for kind in kinds)
    capabilities = parse(f"<caps><guest><arch name='x86_64'>{offered}</arch></guest></caps>")
    spec = DesktopSpec("0f9c", "desktop-1", title, memory_mib=256, vcpus=1)
    boot = desktop_xml.TinyBoot("/kernel", "/initrd", private=False)
    files = desktop_xml.DiskPaths("/disk", "/base", "raw", "/nvram")
    return parse(serialize(desktop_xml.build(spec, "site", capabilities, files, boot)))


def test_an_adopted_domain_survives_attach_and_detach_unchanged():
    domain = parse(ADOPTED)

    domain_xml.set_devices(domain, {name: [ElementTree.Element("hostdev")] for name in "ab"})
    attached = parse(serialize(domain))
    assert domain_xml.device_ids(attached) == ("a", "b")

    domain_xml.set_devices(attached, {})
    assert serialize(attached) == ADOPTED


def test_each_gpu_gets_a_port_on_a_free_slot():
    domain = parse(ADOPTED)

    domain_xml.set_devices(domain, {name: [ElementTree.Element("hostdev")] for name in "ab"})

    ports = domain.findall("devices/controller[@model='pcie-root-port']")
    places = [(port.get("index"), int(port.find("address").get("slot"))) for port in ports]
    assert places == [("2", 0x18), ("3", 0x17)]
    assert [a.get("bus") for a in domain.findall("devices/hostdev/address")] == ["2", "3"]


@pytest.mark.parametrize(
    ("title", "kept"),
    [
        ("</title><devices><disk/></devices>", "</title><devices><disk/></devices>"),
        ("&amp; ]]> \"'", "&amp; ]]> \"'"),
        ("x init=/bin/sh $(reboot)", "x init=/bin/sh $(reboot)"),
        ("two\nlines\x00\x1b[2J", "two lines [2J"),
        ("Zoë's 机器", "Zoë's 机器"),
    ],
)
def test_a_hostile_title_stays_text(title, kept):
    domain, plain = build(title), build()

    assert domain.findtext("title") == kept
    assert [element.tag for element in domain.iter()] == [element.tag for element in plain.iter()]
    *options, encoded = domain.findtext("os/cmdline").split()
    assert options == plain.findtext("os/cmdline").split()[:-1]
    assert base64.b64decode(encoded.removeprefix("bookables.title=")).decode() == kept


def test_a_new_desktop_has_no_vnc_port():
    (graphics,) = build().findall("devices/graphics")

    assert graphics.attrib == {"type": "vnc"}
    assert [listen.attrib for listen in graphics] == [{"type": "socket"}]


@pytest.mark.parametrize(
    ("listen", "exposed"),
    [
        ("type='socket'", False),
        ("type='address'", False),
        ("type='address' address='127.0.0.1'", False),
        ("type='address' address='::1'", False),
        ("type='address' address='localhost'", False),
        ("type='address' address='0.0.0.0'", True),
        ("type='address' address='::'", True),
        ("type='address' address='gpu-1.example'", True),
        ("type='network' network='default'", True),
    ],
)
def test_a_display_on_the_network_is_noticed(listen, exposed):
    domain = parse(f"<domain><devices><graphics><listen {listen}/></graphics></devices></domain>")

    assert domain_xml.display_exposed(domain) is exposed


def test_kvm_is_used_only_where_libvirt_offers_it():
    assert build(kinds=["qemu", "kvm"]).get("type") == "kvm"
    assert build(kinds=["qemu"]).get("type") == "qemu"
    with pytest.raises(HostError, match="Install QEMU"):
        build(kinds=[])
