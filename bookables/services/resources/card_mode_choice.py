"""An admin's choice of how a card is shared. The node follows when the card is next empty."""

from bookables.db import writing
from bookables.errors import Invalid
from bookables.models.hardware import Card, CardChoice
from bookables.models.people import User
from bookables.services.base import events, permissions
from bookables.services.bookings import reseating
from bookables.services.hardware.card_modes import AUTOMATIC, POLICIES, require_supported
from hypervisor.model import Mode


def is_named_by(card: Card, choice: CardChoice) -> bool:
    return choice["card"] in (card.uid, card.address, card.model)


def choose(
    actor: User | None, card: Card, *, mode: str | None = None, scheduler: str | None = None
) -> bool:
    """None leaves a setting as it is. Returns whether anything changed."""
    with writing():
        permissions.require_admin(actor)
        mode = mode or card.chosen_mode or AUTOMATIC
        scheduler = scheduler or card.scheduler or AUTOMATIC
        require_supported(card, mode)
        if scheduler not in POLICIES:
            raise Invalid({"scheduler": f"Choose one of: {', '.join(POLICIES)}."})
        if scheduler != AUTOMATIC and not (card.simulated or card.node.has_helper):
            raise Invalid({"scheduler": "Setting a scheduler needs the host's helper."})
        if (mode, scheduler) == (Mode.MEMORY_SLICING, "fixed_share"):
            raise Invalid({"scheduler": "A fixed share does not work with memory slicing."})
        values = {"chosen_mode": mode, "scheduler": scheduler}
        changes = events.assign(card, {k: None if v == AUTOMATIC else v for k, v in values.items()})
        if changes:
            events.log(actor, f"Changed {card.label} on {card.node.name}", changes=changes)
        if "chosen_mode" in changes:
            reseating.heal([card.id], "An admin changed how its card is shared.")
        return bool(changes)


def follow_site_file(card: Card) -> bool:
    """A later entry overrides an earlier one."""
    wanted: dict[str, str] = {}
    for choice in card.node.card_choices:
        if is_named_by(card, choice):
            wanted |= {key: value for key, value in choice.items() if isinstance(value, str)}
    return bool(wanted) and choose(
        None, card, mode=wanted.get("mode"), scheduler=wanted.get("scheduler")
    )
