"""Reading mdev parents. The XML is written here in libvirt's format, not taken from real cards."""

import pytest

from hypervisor.errors import HostError
from hypervisor.gpu.mdev_xml import Mdev, creation_xml, read_mdev, read_parent
from hypervisor.model import Device, ProfileOffer

NAME = "pci_0000_3b_00_0"


def mdev_type(type_id, name, available, api="vfio-pci"):
    return (
        f"<type id='{type_id}'>{f'<name>{name}</name>' if name else ''}<deviceAPI>{api}</deviceAPI>"
        f"<availableInstances>{available}</availableInstances></type>"
    )


def parent(*types, vendor="0x10de", product="TU104GL [Tesla T4]", extra=""):
    return read_parent(f"""
        <device><name>{NAME}</name><capability type='pci'>
          <domain>0</domain><bus>59</bus><slot>0</slot><function>0</function>
          <product id='0x1eb8'>{product}</product><vendor id='{vendor}'/>
          <capability type='mdev_types'>{"".join(types)}</capability>{extra}
        </capability></device>""")


def t4(small, large):
    return parent(
        mdev_type("nvidia-234", "GRID T4-16Q", large), mdev_type("nvidia-232", "GRID T4-4Q", small)
    )


def test_an_empty_card_offers_what_the_driver_reports():
    card = t4(small=4, large=1).card([])

    assert (card.uid, card.address) == ("0000:3b:00.0-10de:1eb8", "0000:3b:00.0")
    assert (card.model, card.vram_mib) == ("Tesla T4", 16384)
    assert card.profiles == (ProfileOffer("T4-4Q", 4, 4096), ProfileOffer("T4-16Q", 1, 16384))


def test_a_card_in_use_knows_the_seats_of_its_own_profile_only():
    ours = Mdev("mdev_a", "a", NAME, "nvidia-232")
    elsewhere = Mdev("mdev_b", "b", "pci_0000_5e_00_0", "nvidia-234")

    card = t4(small=3, large=0).card([ours, elsewhere])

    assert [offer.seats for offer in card.profiles] == [4, None]
    assert card.devices == (Device("a", card.uid, "T4-4Q"),)


def test_seats_are_unknown_while_devices_come_and_go():
    assert [offer.seats for offer in t4(3, 0).card([], stable=False).profiles] == [None, None]


@pytest.mark.parametrize(
    ("vendor", "product", "model"),
    [
        ("0x10de", "GA102GL [A40]", "NVIDIA A40"),
        ("0x8086", "CoffeeLake-S GT2 [UHD Graphics 630]", "CoffeeLake-S GT2 [UHD Graphics 630]"),
        ("0x10de", "", "PCI device 10de:1eb8"),
    ],
)
def test_model_names(vendor, product, model):
    assert parent(vendor=vendor, product=product).model == model


def test_a_type_with_no_name_of_its_own_goes_by_its_id():
    card = parent(
        mdev_type("i915-GVTg_V5_4", "", 1),
        mdev_type("a", "twin", 1),
        mdev_type("b", "twin", 1),
        mdev_type("channel", "not a GPU", 1, api="vfio-ccw"),
        vendor="0x8086",
    )

    assert [kind.profile for kind in card.types] == ["a", "b", "i915-GVTg_V5_4"]


def test_a_virtual_function_or_a_device_off_the_pci_bus_is_no_card():
    assert parent(extra="<capability type='phys_function'/>") is None
    assert read_parent("<device><capability type='css'/></device>") is None


def test_an_unknown_profile_is_named():
    with pytest.raises(HostError, match=r"Tesla T4 at 0000:3b:00\.0 has no profile A40-4Q"):
        t4(4, 1).type_named("A40-4Q")


def test_creation_names_the_parent_type_and_uuid():
    card = t4(4, 1)

    mdev = read_mdev(creation_xml(card, card.type_named("T4-4Q"), "0f9c"))

    assert (mdev.parent, mdev.type_id, mdev.uuid) == (NAME, "nvidia-232", "0f9c")
