"""The rules for whether and where one more device fits on a card."""

from collections.abc import Mapping, Sequence, Set

from hypervisor.errors import CardFull, HostError
from hypervisor.model import CardInfo, Device, Mode, ProfileOffer


def offer_for(card: CardInfo, profile: str) -> ProfileOffer:
    """Returns the card's profile of this name, or raises `HostError`."""
    for offer in card.profiles:
        if offer.name == profile:
            return offer
    raise HostError(f"The {card.model} at {card.address} has no profile {profile}.")


def mode_of(offer: ProfileOffer, slot: int | None) -> Mode:
    """Returns the mode that a device needs. A time-sliced one with a slot needs mixed sizes."""
    mixes = offer.mode is Mode.TIME_SLICING and slot is not None
    return Mode.MEMORY_SLICING if mixes else offer.mode


def find_slot(card: CardInfo, device: Device, present: Sequence[Device]) -> int | None:
    """Returns the slot at which the device fits beside the `present` ones, or raises `CardFull`.

    The slot is None in a mode that does not mix sizes.
    """
    offer = offer_for(card, device.profile)
    mode = mode_of(offer, device.slot)
    has_slots = mode in (Mode.MIG, Mode.MEMORY_SLICING)
    if device.slot is not None and device.slot not in offer.starts:
        raise HostError(f"A {offer.name} cannot start at slot {device.slot}.")
    offers = {other.name: other for other in card.profiles}
    taken: set[int] = set()
    for other in present:
        other_offer = offers.get(other.profile)
        same_mode = other_offer is not None and mode_of(other_offer, other.slot) is mode
        if other_offer is None or not same_mode or (not has_slots and other_offer is not offer):
            raise CardFull(f"The card at {card.address} is carrying {other.profile}.")
        if other.slot is not None:
            taken.update(range(other.slot, other.slot + (other_offer.size or 1)))
    if sum(other.profile == offer.name for other in present) >= (offer.seats or 0):
        raise CardFull(f"The card at {card.address} has no {offer.name} seat left.")
    if not has_slots:
        return None
    for start in offer.starts if device.slot is None else (device.slot,):
        if taken.isdisjoint(range(start, start + (offer.size or 1))):
            return start
    raise CardFull(f"The card at {card.address} has no free place for a {offer.name}.")


def check_attachable_together(cards: Sequence[CardInfo], devices: Sequence[Device]) -> None:
    """Raises `HostError` if these devices cannot all be attached to one domain."""
    by_uid = {card.uid: card for card in cards}
    for device in devices:
        if device.card_uid not in by_uid:
            raise HostError(f"The host has no card {device.card_uid}.")
    offers = [offer_for(by_uid[device.card_uid], device.profile) for device in devices]
    if len({offer.mode is Mode.EXCLUSIVE for offer in offers}) > 1:
        raise HostError("A desktop cannot have both a vGPU and a whole card.")
    for offer in offers:
        if offer.per_desktop and len(offers) > offer.per_desktop:
            raise HostError(f"The driver allows a desktop only {offer.per_desktop} {offer.name}.")
    if offers and offers[0].mode is Mode.EXCLUSIVE:
        _check_whole_groups(by_uid, {device.card_uid for device in devices})


def _check_whole_groups(by_uid: Mapping[str, CardInfo], passed_through: Set[str]) -> None:
    """Raises `HostError` unless every card that NVLink joins to these is among them."""
    for card in (by_uid[uid] for uid in sorted(passed_through)):
        if left_out := [uid for uid in card.nvlink_group if uid not in passed_through]:
            others = ", ".join(by_uid[uid].address if uid in by_uid else uid for uid in left_out)
            raise HostError(
                f"NVLink joins the card at {card.address} to {others}, so one desktop must have "
                "them all."
            )
