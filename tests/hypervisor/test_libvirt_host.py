"""What only a real libvirt can show: stored XML, disks, displays and the guest itself."""

import os
import select
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from uuid import uuid4
from xml.etree import ElementTree

import libvirt
import pytest

from hypervisor.connect import open_host
from hypervisor.errors import HostError, HostUnreachable
from hypervisor.local_libvirt import remove_site
from hypervisor.model import LOCAL_URI, BaseImage, DesktopSpec, DomainState
from hypervisor.virt.connection import resolve_uri

pytestmark = pytest.mark.slow

STORED = libvirt.VIR_DOMAIN_XML_INACTIVE | libvirt.VIR_DOMAIN_XML_SECURE
FOREIGN_DOMAIN = """
<domain type="qemu" xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
  <name>foreign-{uuid}</name>
  <uuid>{uuid}</uuid>
  <description>Two lines,
  &lt;kept&gt; as typed</description>
  <metadata><it:asset xmlns:it="urn:example:it" tag="17"><it:room>B2</it:room></it:asset></metadata>
  <memory unit="MiB">128</memory>
  <os><type arch="x86_64" machine="{machine}">hvm</type></os>
  <devices>
    <graphics type="vnc" autoport="yes" listen="0.0.0.0" passwd="secret"/>
    <video><model type="vga"/><alias name="ua-their-display"/></video>
  </devices>
  <qemu:commandline><qemu:env name="THEIRS" value="1"/></qemu:commandline>
</domain>
"""


@pytest.fixture
def uri():
    return LOCAL_URI


@pytest.fixture
def raw(config):
    with closing(libvirt.open(resolve_uri(LOCAL_URI))) as connection:
        yield connection


@pytest.fixture(params=["q35", "pc"])
def foreign(raw, request):
    domain = raw.defineXML(FOREIGN_DOMAIN.format(uuid=uuid4(), machine=request.param))
    yield domain
    domain.undefine()


@pytest.fixture
def image(raw, tmp_path):
    """A template that was copied into a pool's folder after libvirt last looked."""
    folder, name = tmp_path / "images", f"test-{uuid4().hex[:8]}"
    folder.mkdir()
    pool = raw.storagePoolCreateXML(
        f"<pool type='dir'><name>{name}</name><target><path>{folder}</path></target></pool>"
    )
    (folder / "base.img").write_bytes(bytes(2**20))
    yield BaseImage(name, "base.img")
    pool.destroy()


def xml_of(raw, desktop):
    return ElementTree.fromstring(raw.lookupByUUIDString(desktop.uuid).XMLDesc())


def disk_of(raw, desktop):
    return Path(xml_of(raw, desktop).find("devices/disk/source").get("file"))


def serial_output(raw, desktop, until):
    path = xml_of(raw, desktop).find("devices/serial/source").get("path")
    seen = b""
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOCTTY), "rb", buffering=0) as stream:
        while until.encode() not in seen and select.select([stream], [], [], 120)[0]:
            seen += (chunk := stream.read(4096))
            if not chunk:
                break
    return seen.decode(errors="replace")


def test_an_adopted_domain_survives_attach_and_detach_unchanged(host, foreign, new_device):
    before = foreign.XMLDesc(STORED)
    devices = [new_device(), new_device()]

    host.attach(foreign.UUIDString(), devices)
    assert all(device.id in foreign.XMLDesc(STORED) for device in devices)
    host.detach(foreign.UUIDString())

    assert foreign.XMLDesc(STORED) == before
    assert "passwd='secret'" in before


def test_a_foreign_domain_is_reported_and_never_removed(host, config, foreign):
    uuid = foreign.UUIDString()

    with pytest.raises(HostError, match="not created by this site"):
        host.delete_desktop(DesktopSpec(uuid, foreign.name(), "", 128, 1))
    remove_site(config)

    assert host.domain(uuid).state is DomainState.STOPPED
    assert host.domain(uuid).display_exposed


def test_removing_a_site_leaves_another_alone(host, raw, new_config, new_desktop):
    ours, other_config = new_desktop(), new_config()
    theirs = replace(ours, uuid=str(uuid4()), domain_name=f"{ours.domain_name}-theirs")
    with closing(open_host(other_config)) as other:
        other.create_desktop(theirs)
    their_disk = disk_of(raw, theirs)

    remove_site(other_config)

    assert host.domain(theirs.uuid).state is DomainState.MISSING
    assert not their_disk.parent.exists()
    assert disk_of(raw, ours).exists()


def test_a_desktop_is_an_overlay_on_its_template(host, raw, image):
    desktop = DesktopSpec(str(uuid4()), f"{image.pool}-desktop", "CAD", 256, 1, image)

    host.create_desktop(desktop)
    disk = disk_of(raw, desktop)
    volume = ElementTree.fromstring(raw.storageVolLookupByPath(str(disk)).XMLDesc())
    assert volume.find("target/format").get("type") == "qcow2"
    assert volume.findtext("backingStore/path") == str(disk.with_name("base.img"))

    host.delete_desktop(desktop)
    assert [path.name for path in disk.parent.iterdir()] == ["base.img"]


def test_a_missing_template_is_named(host, image):
    desktop = DesktopSpec(str(uuid4()), "never-made", "", 256, 1, replace(image, volume="win11"))

    with pytest.raises(HostError, match="no volume named win11"):
        host.create_desktop(desktop)
    assert host.domain(desktop.uuid).state is DomainState.MISSING


def test_the_console_speaks_vnc_with_no_port_open(host, raw, new_desktop):
    desktop = new_desktop()
    host.start(desktop.uuid)

    with host.open_console(desktop.uuid) as console:
        console.settimeout(30)
        assert console.recv(12) == b"RFB 003.008\n"
        console.sendall(b"RFB 003.008\n")
        assert console.recv(2) == b"\x01\x01"  # One kind of security is offered: none.

    (graphics,) = xml_of(raw, desktop).findall("devices/graphics")
    assert graphics.get("port") is None
    assert [listen.get("type") for listen in graphics.findall("listen")] == ["socket"]


def test_the_guest_shows_its_title_as_text_and_its_gpu(host, raw, new_desktop, new_device):
    title = "</title> $(poweroff -f) %s init=/bin/false é"
    desktop = new_desktop(title)
    host.attach(desktop.uuid, [new_device()])
    host.start(desktop.uuid)

    assert xml_of(raw, desktop).findtext("title") == title
    screen = serial_output(raw, desktop, until="live shell")
    assert title in screen
    assert "1af4:1050  GPU (simulated seat)" in screen


def test_a_daemon_that_is_down_is_unreachable(config, tmp_path):
    with pytest.raises(HostUnreachable, match="Cannot connect"):
        open_host(replace(config, uri=f"qemu+unix:///system?socket={tmp_path}/none"))
