"""The GPU driver for simulated cards.

They exist only in the site's state folder, and have the same limits as the real models.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from uuid import NAMESPACE_OID, uuid5
from xml.etree.ElementTree import Element, SubElement

from hypervisor import placement
from hypervisor.catalog import CARD_MODELS
from hypervisor.errors import DeviceInUse, HostError
from hypervisor.gpu.driver import GuestDevice
from hypervisor.model import CardInfo, Device, HostConfig
from hypervisor.simulated.store import Fault, Store


def empty_cards(config: HostConfig) -> dict[str, CardInfo]:
    """Returns the host's simulated cards by uid, without devices, in their configured order."""
    cards = {}
    seen: Counter[str] = Counter()
    for slot, name in enumerate(config.simulated_cards):
        if name not in CARD_MODELS:
            raise HostError(f"Cannot simulate a {name!r}. Choose from: {', '.join(CARD_MODELS)}.")
        uid = f"GPU-{uuid5(NAMESPACE_OID, f'{config.simulated_as}/{name}/{seen[name]}')}"
        seen[name] += 1
        cards[uid] = CardInfo(
            uid=uid,
            address=f"{slot // 8:04x}:{0x1B + 0x20 * (slot % 8):02x}:00.0",
            model=name,
            vram_mib=CARD_MODELS[name].vram_mib,
            mechanism="simulated",
            simulated=True,
            profiles=CARD_MODELS[name].profiles,
            devices=(),
        )
    return cards


class SimulatedCards:
    def __init__(self, config: HostConfig, holder_of: Callable[[str], str | None]) -> None:
        """`holder_of` takes a device id, and returns the running domain that holds the device."""
        self._node = config.simulated_as
        self._store = Store(config)
        self._cards = empty_cards(config)
        self._holder_of = holder_of

    def cards(self) -> Sequence[CardInfo]:
        with self._store.open_if_reachable() as state:
            return [_with_devices(card, state.devices_on(card.uid)) for card in self._linked()]

    def create(self, device: Device) -> None:
        card = self._cards.get(device.card_uid)
        if card is None:
            raise HostError(f"The host has no card {device.card_uid}.")
        placement.offer_for(card, device.profile)
        with self._store.open_if_reachable() as state:
            if existing := state.device(device.id):
                if (existing.card_uid, existing.profile) != (device.card_uid, device.profile):
                    raise HostError(f"Device {device.id} exists with another card or profile.")
                return
            if state.consume_fault(Fault.FAIL_CREATE, card.uid):
                raise HostError(f"The card at {card.address} failed to create a vGPU (simulated).")
            slot = placement.find_slot(card, device, state.devices_on(card.uid))
            state.add_device(self._node, replace(device, slot=slot))

    def remove(self, device: Device) -> None:
        with self._store.open_if_reachable() as state:
            if state.device(device.id) is None:
                return
        self._require_free(device.id)
        with self._store.open_if_reachable() as state:
            if state.consume_fault(Fault.FAIL_REMOVE, device.card_uid):
                raise HostError(f"The card failed to remove device {device.id} (simulated).")
            state.remove_device(device.id)

    def guest_devices(self, devices: Sequence[Device]) -> Sequence[GuestDevice]:
        placement.check_attachable_together(self._linked(), devices)
        return [GuestDevice(device.id, [_display_adapter()]) for device in devices]

    def check_start(self, device_ids: Sequence[str]) -> None:
        for device_id in device_ids:
            with self._store.open_if_reachable() as state:
                state.require_device(device_id)
            self._require_free(device_id)

    def _linked(self) -> list[CardInfo]:
        """Returns the empty cards, with the NVLink groups that a test has given them."""
        groups = self._store.nvlink_groups()
        return [
            replace(card, nvlink_group=tuple(groups[uid])) if uid in groups else card
            for uid, card in self._cards.items()
        ]

    def _require_free(self, device_id: str) -> None:
        if holder := self._holder_of(device_id):
            raise DeviceInUse(f"Device {device_id} is in use by domain {holder}.")


def _with_devices(card: CardInfo, devices: tuple[Device, ...]) -> CardInfo:
    offers = {offer.name: offer for offer in card.profiles}
    modes = (placement.mode_of(offers[d.profile], d.slot) for d in devices if d.profile in offers)
    return replace(card, devices=devices, mode=next(modes, None))


def _display_adapter() -> Element:
    """Returns the second display adapter that stands for a simulated device in a real guest."""
    # libvirt allows only virtio and QXL as a second adapter, and not every QEMU has QXL.
    video = Element("video")
    SubElement(video, "model", type="virtio", heads="1")
    return video
