"""Reads and writes libvirt's node-device XML for mediated devices and their parent cards."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from hypervisor.errors import HostError
from hypervisor.helper.parsing import profile_name
from hypervisor.helper.pci import NVIDIA, model_name
from hypervisor.model import CardInfo, Device, ProfileOffer
from hypervisor.virt.xmltree import add, attribute, parse, serialize


@dataclass(frozen=True)
class MdevType:
    id: str
    profile: str
    # How many more devices of this type can be created now.
    available: int
    vram_mib: int | None


@dataclass(frozen=True)
class Mdev:
    name: str
    uuid: str
    parent: str
    type_id: str


@dataclass(frozen=True)
class Parent:
    """A PCI card on which mediated devices can be created."""

    name: str
    uid: str
    address: str
    model: str
    types: tuple[MdevType, ...]

    def type_named(self, profile: str) -> MdevType:
        for kind in self.types:
            if kind.profile == profile:
                return kind
        raise HostError(f"The {self.model} at {self.address} has no profile {profile}.")

    def card(self, mdevs: Sequence[Mdev], stable: bool = True) -> CardInfo:
        """Describes the card, given all the mdevs on the host.

        `stable` is false if devices came or went while the types were being read. The number of
        seats is then unknown.
        """
        present = [mdev for mdev in mdevs if mdev.parent == self.name]
        profiles = {kind.id: kind.profile for kind in self.types}

        def seats(kind: MdevType) -> int | None:
            if stable and all(mdev.type_id == kind.id for mdev in present):
                return kind.available + len(present)
            return None

        return CardInfo(
            uid=self.uid,
            address=self.address,
            model=self.model,
            vram_mib=max((kind.vram_mib for kind in self.types if kind.vram_mib), default=None),
            mechanism="mdev",
            simulated=False,
            profiles=tuple(ProfileOffer(k.profile, seats(k), k.vram_mib) for k in self.types),
            devices=tuple(
                Device(mdev.uuid, self.uid, profiles.get(mdev.type_id, mdev.type_id))
                for mdev in present
            ),
        )


def read_parent(xml: str) -> Parent | None:
    """Parses a node device. Returns None if it is a virtual function, or not a PCI device."""
    device = parse(xml)
    pci = device.find("capability[@type='pci']")
    if pci is None or pci.find("capability[@type='phys_function']") is not None:
        return None
    numbers = (int(pci.findtext(part, "0")) for part in ("domain", "bus", "slot", "function"))
    address = "{:04x}:{:02x}:{:02x}.{:x}".format(*numbers)
    vendor, product = (
        attribute(pci, tag, "id").removeprefix("0x") for tag in ("vendor", "product")
    )
    return Parent(
        name=device.findtext("name", ""),
        # The uid has numeric ids, because names change with the host's PCI database.
        uid=f"{address}-{vendor}:{product}",
        address=address,
        model=model_name(vendor, pci.findtext("product") or f"PCI device {vendor}:{product}"),
        types=_read_types(pci, vendor),
    )


def read_mdev(xml: str) -> Mdev:
    device = parse(xml)
    return Mdev(
        name=device.findtext("name", ""),
        uuid=device.findtext("capability/uuid", ""),
        parent=device.findtext("parent", ""),
        type_id=attribute(device, "capability/type", "id"),
    )


def creation_xml(parent: Parent, kind: MdevType, uuid: str) -> str:
    device = Element("device")
    add(device, "parent", parent.name)
    capability = add(device, "capability", type="mdev")
    add(capability, "type", id=kind.id)
    add(capability, "uuid", uuid)
    return serialize(device)


def _read_types(pci: Element, vendor: str) -> tuple[MdevType, ...]:
    elements = pci.findall("capability[@type='mdev_types']/type")
    names = [profile_name(e.findtext("name", "")) for e in elements]
    uses = Counter(names)
    types = []
    for element, name in zip(elements, names, strict=True):
        if element.findtext("deviceAPI", "").replace("_", "-") != "vfio-pci":
            continue
        type_id = element.get("id", "")
        # libvirt does not report the framebuffer size, but NVIDIA's type names contain it.
        gib = re.search(r"-([1-9]\d*)[ABCQ]$", name) if vendor == NVIDIA else None
        types.append(
            MdevType(
                id=type_id,
                profile=name if name and uses[name] == 1 else type_id,
                available=int(element.findtext("availableInstances", "0")),
                vram_mib=int(gib[1]) * 1024 if gib else None,
            )
        )
    return tuple(sorted(types, key=lambda kind: (kind.vram_mib or 0, kind.profile)))
