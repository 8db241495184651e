"""Discovery, modes and domain XML of NVIDIA cards, on the stand-in host."""

from contextlib import closing
from dataclasses import replace
from uuid import uuid4

import libvirt
import pytest

from hypervisor.connect import open_host
from hypervisor.errors import CardFull, HostError
from hypervisor.model import DesktopSpec, Device, Mode
from hypervisor.virt import desktop_xml, gpu_console
from hypervisor.virt.xmltree import parse
from tests.support.standin.cards import A100, L40S, RTX_PRO, T4, Card

OURS = (
    "<metadata><bookables:desktop xmlns:bookables='urn:bookables:desktop' site='site1'/></metadata>"
)
OUR_WINDOWS = f"{OURS}<clock offset='localtime'/>"


def make(host, card, profile, slot=None, scheduler=None):
    device = Device(str(uuid4()), card.uuid, profile, slot, scheduler)
    host.create_device(device)
    return device


def offers(host, index=0):
    return {offer.name: offer for offer in host.inventory().cards[index].profiles}


def test_each_card_has_its_own_mechanism(stand_in):
    cards = [Card(T4, 0x17), Card(L40S, 0x3B), Card(L40S, 0xAF, vendor_vfio=False)]
    _, host = stand_in(*cards)
    assert [card.mechanism for card in host.inventory().cards] == ["mdev", "sriov", "sriov"]

    for card in cards[1:]:
        make(host, card, "L40S-4Q")

    assert [(c.uid, c.model, c.vram_mib, c.mechanism) for c in host.inventory().cards] == [
        (cards[0].uuid, "Tesla T4", 15360, "mdev"),
        (cards[1].uuid, "NVIDIA L40S", 46068, "vendor_vfio"),
        (cards[2].uuid, "NVIDIA L40S", 46068, "mdev_vf"),
    ]
    offer = offers(host, 1)["L40S-4Q"]
    assert (offer.seats, offer.vram_mib, offer.size) == (12, 4096, 4)
    assert offer.starts == (0, 8, 12, 20, 24, 32, 36, 44)


@pytest.mark.parametrize("vendor_vfio", [True, False])
def test_48_virtual_functions_that_each_offer_half_the_card_are_two_seats(stand_in, vendor_vfio):
    card = Card(RTX_PRO, vendor_vfio=vendor_vfio)
    card.sriov = True
    _, host = stand_in(card)

    assert sum(card.available(address, card.types[0]) for address in card.functions) == 48
    assert offers(host)["RTX Pro 6000 Blackwell DC-48Q"].seats == 2


def test_a_passed_through_card_is_not_lost_and_comes_back(stand_in):
    card = Card(L40S, audio=True)
    rig, host = stand_in(card)
    host.remove_device(make(host, card, "L40S-4Q"))
    before, domain = host.inventory().cards[0], rig.define()

    whole = make(host, card, "L40S-whole")
    host.attach(domain, [whole])

    assert set(card.drivers.values()) == {"vfio-pci"}
    assert host.inventory().cards == (
        replace(before, devices=(whole,), mode=Mode.EXCLUSIVE, ages={whole.id: 0}),
    )
    named = parse(rig.domain(domain).XMLDesc()).findall("devices/hostdev/source/address")
    assert [(at.get("bus"), at.get("function")) for at in named] == [
        ("0x3b", "0x0"),
        ("0x3b", "0x1"),
    ]

    host.detach(domain)
    host.remove_device(whole)
    assert list(card.drivers.values()) == ["nvidia", "snd_hda_intel"]
    assert "hostdev" not in rig.domain(domain).XMLDesc()


def test_mixed_sizes_take_their_slots_and_the_card_returns_to_equal_sizes(stand_in):
    card = Card(L40S)
    _, host = stand_in(card)
    devices = [make(host, card, "L40S-24Q", 24, "equal_share"), make(host, card, "L40S-4Q", 8)]

    assert (card.mixed, card.scheduler) == (True, 2)
    assert [vgpu.placement for vgpu in card.vgpus.values()] == [24, 8]
    for profile, slot in (("L40S-4Q", 32), ("L40S-4Q", None)):
        with pytest.raises(CardFull):
            make(host, card, profile, slot)
    with pytest.raises(HostError, match="cannot start at slot 4"):
        make(host, card, "L40S-4Q", 4)

    for device in devices:
        host.remove_device(device)
    make(host, card, "L40S-4Q", scheduler="fixed_share")
    assert (card.mixed, card.scheduler) == (False, 3)


def test_mig_is_switched_on_laid_out_and_switched_off(stand_in):
    card = Card(A100)
    rig, host = stand_in(card)
    host.remove_device(make(host, card, "A100-20C"))
    # An admin turns MIG on once, so that the card lists those profiles too.
    card.mig_pending = True
    rig.reboot()
    offer = offers(host)["A100-2-10C"]
    assert (offer.mode, offer.seats, offer.size, offer.starts) == (Mode.MIG, 3, 2, (0, 2, 4))
    host.remove_device(make(host, card, "A100-20C"))
    assert not card.mig

    layout = {"A100-3-20C": 4, "A100-2-10C": 0, "A100-1-5C": 3}
    devices = [make(host, card, profile, slot) for profile, slot in layout.items()]

    assert [card.instances[v.instance] for v in card.vgpus.values()] == [(9, 4), (14, 0), (19, 3)]
    with pytest.raises(CardFull, match="no free place"):
        make(host, card, "A100-2-10C", 2)
    for device in devices:
        host.remove_device(device)
    assert (card.instances, card.vgpus) == ({}, {})


def test_a_vendor_vfio_function_is_never_managed_by_libvirt(stand_in):
    card = Card(L40S)
    rig, host = stand_in(card)
    domain = rig.define()

    host.attach(domain, [make(host, card, "L40S-4Q"), make(host, card, "L40S-4Q")])

    hostdevs = parse(rig.domain(domain).XMLDesc()).findall("devices/hostdev")
    assert [(h.get("type"), h.get("managed")) for h in hostdevs] == [("pci", "no")] * 2
    assert [h.find("source/address").get("function") for h in hostdevs] == ["0x4", "0x5"]


def test_mixes_that_cannot_work_are_refused(stand_in):
    first, second = Card(L40S), Card(L40S, 0xAF)
    rig, host = stand_in(first, second)
    office = [make(host, first, "L40S-2B") for _ in range(2)]

    with pytest.raises(HostError, match="only 1 L40S-2B"):
        host.attach(rig.define(), office)
    with pytest.raises(HostError, match="both a vGPU and a whole card"):
        host.attach(rig.define(), [office[0], make(host, second, "L40S-whole")])


def console_of(rig, domain):
    xml = parse(rig.domain(domain).XMLDesc())
    drawing = [h.get("ramfb") for h in xml.findall("devices/hostdev[@display='on']")]
    return xml.find("devices/video/model").get("type"), drawing


def test_one_vgpu_draws_the_console_of_our_own_desktop(stand_in):
    card = Card(T4)
    rig, host = stand_in(card)
    ours, adopted = rig.define(more=OUR_WINDOWS), rig.define(video="qxl")
    devices = [make(host, card, "T4-4Q") for _ in range(2)]

    host.attach(ours, devices)
    host.attach(adopted, devices)
    assert (console_of(rig, ours), console_of(rig, adopted)) == (("none", ["on"]), ("qxl", []))

    host.detach(ours)
    assert console_of(rig, ours) == ("vga", [])
    with closing(open_host(replace(rig.config(), gpu_display=False))) as plain:
        plain.attach(ours, devices)
    assert console_of(rig, ours) == ("vga", [])


@pytest.mark.parametrize(
    ("system", "emulated"), [({}, True), ({"uefi": True}, False), ({"windows": True}, False)]
)
def test_linux_under_a_bios_keeps_the_adapter_that_shows_its_text(system, emulated):
    spec = DesktopSpec(str(uuid4()), "name", "Title", 512, 1, standalone=True, **system)
    capabilities = parse("<c><guest><arch name='x86_64'><domain type='qemu'/></arch></guest></c>")
    files = desktop_xml.DiskPaths("/disk", "", "raw", "/nvram")

    xml = desktop_xml.build(spec, "site1", capabilities, files, None)

    assert gpu_console.needs_emulated_adapter(xml) == emulated


def test_a_desktop_starts_without_the_display_that_qemu_refuses(stand_in):
    card = Card(T4)
    rig, host = stand_in(card)
    domain = rig.define(more=OUR_WINDOWS)
    host.attach(domain, [device := make(host, card, "T4-4Q")])

    def boot(refusal):
        def stand_in_qemu(defined):
            if "display='on'" in defined.XMLDesc():
                raise libvirt.libvirtError(refusal)
            defined.create()

        gpu_console.boot(rig.domain(domain), stand_in_qemu, "site1")

    with pytest.raises(libvirt.libvirtError):
        boot("Cannot allocate memory")
    assert console_of(rig, domain) == ("none", ["on"])

    boot("vfio: device doesn't support any (known) display method")

    assert console_of(rig, domain) == ("vga", [])
    assert host.inventory().cards[0].holders == {device.id: domain}


def test_the_console_always_has_something_to_show(stand_in):
    sliced, compute = Card(L40S), Card(A100, 0xAF, vendor_vfio=False, mig_pending=True)
    rig, host = stand_in(sliced, compute)
    domain = rig.define(more=OUR_WINDOWS)

    # Whether a PCI device can draw depends on the version of libvirt that runs the tests.
    host.attach(domain, [make(host, sliced, "L40S-4Q")])
    assert console_of(rig, domain) in [("none", ["on"]), ("vga", [])]
    host.attach(domain, [make(host, compute, "A100-1-5C")])
    assert console_of(rig, domain) == ("vga", [])


def test_health_tells_unknown_from_zero_and_lets_go_of_nvml(stand_in):
    cards = [Card(L40S), Card(A100, 0x5E, mig_pending=True), Card(L40S, 0xAF)]
    rig, host = stand_in(*cards)
    make(host, cards[0], "L40S-4Q")
    make(host, cards[2], "L40S-whole")
    rig.host_os.kernel_log = (
        "[9.1] NVRM: Xid (PCI:0000:5e:00): 79, pid=1, GPU has fallen off the bus"
    )

    busy, mig, whole = host.health()

    assert (busy.uid, busy.utilisation_percent, busy.xids) == (cards[0].uuid, 10, [])
    assert [(guest.licensed, guest.utilisation_percent) for guest in busy.guests] == [(False, None)]
    assert (mig.utilisation_percent, [xid.code for xid in mig.xids]) == (None, [79])
    assert (whole.uid, whole.passed_through, whole.problem) == (cards[2].uuid, True, None)
    assert not rig.host_os.nvml().is_open
