"""The rules for changing a card's mode or pool, which pages, the API and the site file all use."""

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import _
from bookables.core.lifecycle import BookingState
from bookables.core.messages import Message
from bookables.db import db, require_writing
from bookables.errors import Invalid
from bookables.models.bookings import Booking, Seat
from bookables.models.card_pools import CardPool
from bookables.models.hardware import Card, CardChoice
from bookables.services.base import events
from bookables.services.bookings import reseating
from bookables.services.hardware import card_state
from bookables.services.hardware.card_modes import AUTOMATIC, POLICIES, require_supported
from hypervisor.model import Mode

CAUSE = Message("cause.mode_changed")


def check_mode(card: Card, mode: str, scheduler: str | None) -> None:
    """Raises `Invalid` unless the card can run in this mode with this vGPU scheduler."""
    require_supported(card, mode)
    if (mode, scheduler) == (Mode.MEMORY_SLICING, "fixed_share"):
        raise Invalid({"mode": _("A fixed-share scheduler does not work with memory slicing.")})


def set_mode_and_pool(card: Card, mode: str | None, pool: CardPool | None) -> bool:
    """Stores the card's new mode and pool, and queues the change if the card has sessions.

    A mode of None is automatic. A card with a queued change takes no new session until its present
    sessions have ended. Returns False if the card had this mode and pool already, or had them
    before a change that is still queued. That change is then cancelled.
    """
    require_writing()
    if card.id not in card_state.queued_changes():
        card.former_mode, card.former_pool = card.chosen_mode, card.pool
    card.chosen_mode, card.pool = mode, pool
    on_card = select(Booking.id).join(Seat).where(Seat.card_id == card.id)
    occupied = db.session.scalar(on_card.where(Booking.state == BookingState.ACTIVE).limit(1))
    differs = (mode, pool) != (card.former_mode, card.former_pool)
    card.queued_at = clock.now() if differs and occupied else None
    return differs


def is_named_by(card: Card, choice: CardChoice) -> bool:
    """Whether this `cards` entry of the site file names the card by UUID, address or model."""
    return choice["card"] in (card.uid, card.address, card.model)


def follow_site_file(card: Card) -> bool:
    """Gives the card the mode and scheduler in the site file, and returns whether either changed.

    If several entries name the card, a later entry overrides an earlier one. A setting that no
    entry gives stays as it is.
    """
    require_writing()
    wanted: dict[str, str] = {}
    for choice in card.node.card_choices:
        if is_named_by(card, choice):
            wanted |= {key: value for key, value in choice.items() if isinstance(value, str)}
    if not wanted:
        return False
    mode = wanted.get("mode") or card.chosen_mode or AUTOMATIC
    scheduler = wanted.get("scheduler") or card.scheduler or AUTOMATIC
    check_mode(card, mode, scheduler)
    _check_scheduler(card, scheduler)
    changes = events.assign(card, {"scheduler": None if scheduler == AUTOMATIC else scheduler})
    chosen = None if mode == AUTOMATIC else mode
    if chosen != card.chosen_mode:
        changes["chosen_mode"] = [card.chosen_mode, chosen]
        set_mode_and_pool(card, chosen, card.pool)
    if changes:
        events.log(
            None,
            Message("hardware_event.card_changed", card=card.label, node=card.node.name),
            changes=changes,
        )
    if "chosen_mode" in changes:
        reseating.reseat([card.id], CAUSE)
    return bool(changes)


def _check_scheduler(card: Card, scheduler: str) -> None:
    if scheduler not in POLICIES:
        raise Invalid({"scheduler": f"Choose one of: {', '.join(POLICIES)}."})
    if scheduler != AUTOMATIC and not (card.simulated or card.node.has_helper):
        raise Invalid({"scheduler": "Setting a scheduler needs the host helper on the node."})
