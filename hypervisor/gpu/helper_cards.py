"""The GPU driver that works through the host helper: mdev, vendor VFIO, MIG and passthrough."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from hypervisor import placement
from hypervisor.errors import DeviceInUse, HostError
from hypervisor.gpu import hostdevs
from hypervisor.gpu.driver import GuestDevice
from hypervisor.helper import protocol
from hypervisor.helper_client import HelperClient
from hypervisor.model import CardInfo, Device, Mode, ProfileOffer, whole_card
from hypervisor.virt.connection import Connection


class HelperCards:
    """Asks the helper about cards and devices, and asks libvirt which domains hold them."""

    def __init__(self, link: HelperClient, connection: Connection, site_id: str) -> None:
        self._link = link
        self._connection = connection
        self._site = site_id

    def cards(self) -> Sequence[CardInfo]:
        answer = self._link.call("survey")
        return self._describe_all(answer, hostdevs.holders(self._connection.raw))

    def create(self, device: Device) -> None:
        request = protocol.CreateRequest(
            site=self._site,
            id=device.id,
            card=device.card_uid,
            profile=device.profile,
            slot=device.slot,
            scheduler=device.scheduler,
            avoid=sorted(hostdevs.addresses_in_foreign_hostdevs(self._connection.raw)),
        )
        self._link.call("create", **asdict(request))

    def remove(self, device: Device) -> None:
        holders = hostdevs.holders(self._connection.raw)
        for card in self._survey() if holders else ():
            for listed in card.devices:
                if listed.id == device.id and (holder := _holder(listed, holders)):
                    raise DeviceInUse(f"Device {device.id} is in use by domain {holder}.")
        self._link.call("remove", site=self._site, id=device.id)

    def guest_devices(self, devices: Sequence[Device]) -> Sequence[GuestDevice]:
        answer = self._link.call("survey")
        placement.check_attachable_together(self._describe_all(answer, {}), devices)
        cards, found = read_cards(answer), []
        for device in devices:
            card, listed = _find(cards, device.id)
            elements = [hostdevs.pci(address) for address in listed.functions]
            display = any(kind.display for kind in card.types if kind.name == listed.profile)
            found.append(GuestDevice(device.id, elements or [hostdevs.mdev(device.id)], display))
        return found

    def check_start(self, device_ids: Sequence[str]) -> None:
        """Raises `HostError` if a device is gone or held by a running domain.

        A virtual function keeps its PCI address after its vGPU is removed, so the address in a
        domain's definition may belong to another desktop's vGPU by now.
        """
        if device_ids:
            cards, holders = self._survey(), hostdevs.holders(self._connection.raw)
            for device_id in device_ids:
                if holder := _holder(_find(cards, device_id)[1], holders):
                    raise DeviceInUse(f"Device {device_id} is in use by domain {holder}.")

    def _survey(self) -> list[protocol.Card]:
        return read_cards(self._link.call("survey"))

    def _describe_all(self, answer: dict[str, Any], holders: Mapping[str, str]) -> list[CardInfo]:
        # The released helper reports no groups.
        groups = {uid: tuple(group) for group in answer.get("nvlink_groups", ()) for uid in group}
        return [
            replace(self._describe(card, holders), nvlink_group=groups.get(card.uid, ()))
            for card in read_cards(answer)
        ]

    def _describe(self, card: protocol.Card, holders: Mapping[str, str]) -> CardInfo:
        whole, listed = _whole_card_offer(card), list(card.devices)
        if card.address in holders and not listed:
            listed.append(
                protocol.CardDevice(str(uuid5(NAMESPACE_OID, card.uid)), "", None, [card.address])
            )
        offers = [_offer(kind) for kind in card.types]
        return CardInfo(
            uid=card.uid,
            address=card.address,
            model=card.model,
            vram_mib=card.vram_mib,
            mechanism=card.mechanism,
            simulated=False,
            profiles=tuple(offers if card.not_whole else [*offers, whole]),
            devices=tuple(Device(p.id, card.uid, p.profile or whole.name, p.slot) for p in listed),
            mode=_mode(card),
            problem=card.problem,
            slot_uid=f"{card.address}-{card.ids}",
            holders={p.id: name for p in listed if (name := _holder(p, holders))},
            ages={p.id: p.age_seconds or 0 for p in listed if p.site == self._site},
        )


def read_cards(answer: dict[str, Any]) -> list[protocol.Card]:
    """Parses the cards in the helper's answer to `survey` or `check`."""
    try:
        return [
            protocol.Card(
                **card
                | {
                    "types": [protocol.VgpuType(**kind) for kind in card["types"]],
                    "devices": [protocol.CardDevice(**listed) for listed in card["devices"]],
                }
            )
            for card in answer["cards"]
        ]
    except (KeyError, TypeError):
        raise HostError(f"Cannot make sense of the helper's answer: {str(answer)[:2000]}") from None


def read_health(answer: dict[str, Any]) -> list[protocol.CardHealth]:
    """Parses the helper's answer to `health`."""
    try:
        return [
            protocol.CardHealth(
                **card
                | {
                    "guests": [protocol.GuestHealth(**guest) for guest in card["guests"]],
                    "xids": card["xids"] and [protocol.Xid(**xid) for xid in card["xids"]],
                }
            )
            for card in answer["cards"]
        ]
    except (KeyError, TypeError):
        raise HostError(f"Cannot make sense of the helper's answer: {str(answer)[:2000]}") from None


def _whole_card_offer(card: protocol.Card) -> ProfileOffer:
    return whole_card(card.model, card.vram_mib)


def _offer(kind: protocol.VgpuType) -> ProfileOffer:
    mode = Mode.TIME_SLICING if kind.instance_profile is None else Mode.MIG
    starts = tuple(kind.starts)
    return ProfileOffer(
        kind.name, kind.seats, kind.vram_mib, mode, kind.size, starts, kind.per_desktop
    )


def _mode(card: protocol.Card) -> Mode:
    if card.passed_through or not card.types:
        return Mode.EXCLUSIVE
    if card.mig:
        return Mode.MIG
    mixed = any(device.slot is not None for device in card.devices)
    return Mode.MEMORY_SLICING if mixed else Mode.TIME_SLICING


def _holder(listed: protocol.CardDevice, holders: Mapping[str, str]) -> str | None:
    """Returns the name of the running domain that holds the device, if one does."""
    return next(filter(None, map(holders.get, listed.functions or [listed.id])), None)


def _find(
    cards: Sequence[protocol.Card], device_id: str
) -> tuple[protocol.Card, protocol.CardDevice]:
    for card in cards:
        for listed in card.devices:
            if listed.id == device_id:
                return card, listed
    unread = next((f" {card.problem}" for card in cards if card.problem), "")
    raise HostError(f"Device {device_id} was not found on the host.{unread}")
