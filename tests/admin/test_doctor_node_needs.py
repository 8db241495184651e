"""`doctor` asks a real libvirt daemon for the networks, firmware and TPM that guests need."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import libvirt
import pytest

from bookables.db import db, writing
from bookables.models.shares import ShareList
from bookables.models.templates import Firmware, Template
from bookables.services.admin import doctor
from hypervisor.model import PRIVATE_NETWORK
from tests.support.daemons import SecondDaemon
from tests.support.sites import campus

pytestmark = pytest.mark.slow

# libvirt only passes on the name of such a network's bridge, so the test changes no real network.
NETWORK = "<network><name>{}</name><forward mode='bridge'/><bridge name='nowhere0'/></network>"
DOMAIN = """<domain type='qemu'><name>d1</name><uuid>{}</uuid><memory>131072</memory>
<os><type arch='x86_64'>hvm</type></os>
<devices><interface type='network'><source network='former'/></interface></devices></domain>"""
SECURE, PLAIN = "UEFI with Secure Boot", "UEFI without Secure Boot"


@pytest.fixture
def daemon(site, tmp_path_factory):
    with closing(SecondDaemon(tmp_path_factory.mktemp("d"), subprocess.DEVNULL)) as daemon:
        site.apply(campus(uri=daemon.uri, people=1, desktops=[]))
        yield daemon


@pytest.fixture
def raw(daemon):
    with closing(libvirt.open(daemon.uri)) as raw:
        yield raw


def add_template(site, name, **values):
    with site.app.app_context(), writing():
        sizes = {"memory_mib": 512, "vcpus": 1}
        db.session.add(Template(name=name, share_list=ShareList.of([]), **sizes, **values))


def findings(site):
    """Returns the node's findings on what guests need, by subject."""
    with site.app.app_context():
        found = dict(doctor.examine())["Node node-1"]
    return {each.subject: each for each in found if each.subject not in ("libvirt", "cards")}


def failing(site):
    return {subject: each.fix for subject, each in findings(site).items() if each.fix}


def descriptors(*, secure_boot):
    """Returns the files from which libvirt learns of firmware with, or without, Secure Boot."""
    paths = Path("/usr/share/qemu/firmware").glob("*.json")
    return [
        p for p in paths if ("secure-boot" in json.loads(p.read_text())["features"]) == secure_boot
    ]


def test_each_fix_for_a_network_leads_on_until_it_starts_at_boot(site, raw):
    add_template(site, "CAD", network="lab net")

    def problem():
        (found,) = findings(site).values()
        assert (found.subject, found.text.endswith(" Needed by template CAD.")) == (
            "network lab net",
            True,
        )
        return found.fix and f"{found.text} {found.fix}"

    assert "no such network" in problem()
    network = raw.networkCreateXML(NETWORK.format("lab net"))
    assert "a reboot will remove it" in problem()
    raw.networkDefineXML(network.XMLDesc()).destroy()
    assert "`virsh net-start 'lab net'` and `virsh net-autostart 'lab net'`" in problem()
    network.create()
    assert "not start after a reboot" in problem()
    network.setAutostart(True)
    assert problem() is None
    network.destroy()
    assert problem().endswith("run `virsh net-start 'lab net'`.")


def test_only_what_can_run_on_the_node_is_checked(site, daemon):
    add_template(site, "Private", network=PRIVATE_NETWORK)
    add_template(site, "Other card", network="a", firmware=Firmware.UEFI, profiles=["T4-4Q"])
    add_template(site, "Too large", network="b", min_vram_gib=80)
    add_template(site, "Deleted", network="c", deleted_at=site.now)
    daemon.empty_files(*descriptors(secure_boot=True), *descriptors(secure_boot=False))
    daemon.hide("swtpm_setup")
    assert findings(site) == {}

    add_template(site, "This card", network="d", profiles=["A40-48Q"])

    assert list(failing(site)) == ["network d"]


def test_a_desktop_needs_the_network_that_its_own_domain_names(site, raw):
    site.apply({"desktops": [{"name": "d1", "owner": "u1", "profile": "A40-48Q"}]})
    assert findings(site) == {}

    raw.defineXML(DOMAIN.format(site.desktop(1)["uuid"]))

    assert findings(site)["network former"].text == (
        "The node has no such network. Needed by desktop d1."
    )


@pytest.mark.parametrize(("secure_boot", "subject"), [(True, SECURE), (False, PLAIN)])
def test_each_kind_of_firmware_is_missed_by_the_templates_that_need_it(
    site, daemon, secure_boot, subject
):
    add_template(site, "Windows", firmware=Firmware.UEFI, secure_boot=True)
    add_template(site, "Linux", firmware=Firmware.UEFI, secure_boot=False)
    assert {key: (each.text, each.fix) for key, each in findings(site).items()} == {
        SECURE: ("It is installed. Needed by template Windows.", None),
        PLAIN: ("It is installed. Needed by template Linux.", None),
        "TPM": ("It is installed. Needed by template Linux, template Windows.", None),
    }

    daemon.empty_files(*descriptors(secure_boot=secure_boot))
    assert list(failing(site)) == [subject]
    assert "`ovmf`" in failing(site)[subject]
    daemon.empty_files(*descriptors(secure_boot=not secure_boot))
    assert list(failing(site)) == [SECURE, PLAIN]


@pytest.mark.parametrize("program", ["swtpm", "swtpm_setup"])
def test_a_uefi_template_needs_both_of_the_tpms_packages(site, daemon, program):
    add_template(site, "Windows", firmware=Firmware.UEFI)

    daemon.hide(program)

    assert failing(site) == {"TPM": "Install `swtpm` and `swtpm-tools` on the node."}


def test_a_libvirt_without_qemu_is_named_and_the_other_checks_go_on(site):
    site.apply(campus(uri="test:///default", desktops=[]))
    add_template(site, "Windows", firmware=Firmware.UEFI, network="missing")

    assert list(failing(site)) == ["network missing", "QEMU"]
