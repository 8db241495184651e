"""Whether one more device fits beside those that a card carries, and where."""

from collections.abc import Sequence

from hypervisor.errors import CardFull, HostError
from hypervisor.model import CardInfo, Device, Mode, ProfileOffer


def offer_for(card: CardInfo, profile: str) -> ProfileOffer:
    for offer in card.profiles:
        if offer.name == profile:
            return offer
    raise HostError(f"The {card.model} at {card.address} has no profile {profile}.")


def mode_of(offer: ProfileOffer, slot: int | None) -> Mode:
    """Asking for a slot is what makes a time-sliced profile mix with other sizes."""
    mixes = offer.mode is Mode.TIME_SLICING and slot is not None
    return Mode.MEMORY_SLICING if mixes else offer.mode


def place(card: CardInfo, device: Device, present: Sequence[Device]) -> int | None:
    """The device's slot, or None where sizes do not mix. Raises `CardFull`."""
    offer = offer_for(card, device.profile)
    mode = mode_of(offer, device.slot)
    placed = mode in (Mode.MIG, Mode.MEMORY_SLICING)
    if device.slot is not None and device.slot not in offer.starts:
        raise HostError(f"A {offer.name} cannot start at slot {device.slot}.")
    offers = {other.name: other for other in card.profiles}
    taken: set[int] = set()
    for other in present:
        theirs = offers.get(other.profile)
        beside = theirs is not None and mode_of(theirs, other.slot) is mode
        if theirs is None or not beside or (not placed and theirs is not offer):
            raise CardFull(f"The card at {card.address} is carrying {other.profile}.")
        if other.slot is not None:
            taken.update(range(other.slot, other.slot + (theirs.size or 1)))
    if sum(other.profile == offer.name for other in present) >= (offer.seats or 0):
        raise CardFull(f"The card at {card.address} has no {offer.name} seat left.")
    if not placed:
        return None
    for start in offer.starts if device.slot is None else (device.slot,):
        if taken.isdisjoint(range(start, start + (offer.size or 1))):
            return start
    raise CardFull(f"The card at {card.address} has no free place for a {offer.name}.")


def check_together(cards: Sequence[CardInfo], devices: Sequence[Device]) -> None:
    """Raises if one domain cannot have all of these."""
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
