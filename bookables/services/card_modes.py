"""An admin's choice of how a card is shared. The host follows when the card is next empty."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Text, cast, select

from bookables.db import fetch_rows, once_a_transaction, writing
from bookables.errors import Invalid
from bookables.models.hardware import Card, CardChoice, CardProfile
from bookables.models.people import User
from bookables.services import access, healing, records
from hypervisor.helper.wire import SCHEDULERS
from hypervisor.model import Mode

# Whichever mode is booked, and whichever scheduler the host has.
AUTOMATIC = "automatic"
MODES = (AUTOMATIC, *(mode.value for mode in Mode))
POLICIES = (AUTOMATIC, *SCHEDULERS)


def supported(card: Card) -> list[str]:
    return _modes_of((row.mode, bool(row.starts)) for row in card.profiles)


def supported_in_list(card: Card) -> list[str]:
    """For a page of many cards, which need not load their profiles."""
    return _modes_of(_kinds_by_card()[card.id])


@once_a_transaction
def _kinds_by_card() -> dict[int, list[tuple[str, bool]]]:
    placed = cast(CardProfile.starts, Text) != "[]"
    kinds = defaultdict(list)
    for card_id, mode, mixes in fetch_rows(
        select(CardProfile.card_id, CardProfile.mode, placed).distinct()
    ):
        kinds[card_id].append((mode, mixes))
    return kinds


def _modes_of(kinds: Iterable[tuple[str, bool]]) -> list[str]:
    """From each profile's mode, and whether it has placements."""
    found = set(kinds)
    modes = {mode for mode, _ in found}
    if (Mode.TIME_SLICING, True) in found:
        modes.add(Mode.MEMORY_SLICING)
    return [mode.value for mode in Mode if mode in modes]


def require_supported(card: Card, mode: str) -> None:
    if mode not in (AUTOMATIC, *supported(card)):
        choices = ", ".join([AUTOMATIC, *supported(card)])
        raise Invalid({"mode": f"{card.label} has no {mode} mode. Choose one of: {choices}."})


def is_named_by(card: Card, choice: CardChoice) -> bool:
    return choice["card"] in (card.uid, card.address, card.model)


def choose(
    actor: User | None, card: Card, *, mode: str | None = None, scheduler: str | None = None
) -> bool:
    """None leaves a setting as it is. Returns whether anything changed."""
    with writing():
        access.require_admin(actor)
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
        changes = records.assign(
            card, {k: None if v == AUTOMATIC else v for k, v in values.items()}
        )
        if changes:
            records.log(actor, f"Changed {card.label} on {card.node.name}", changes=changes)
        if "chosen_mode" in changes:
            healing.heal([card.id], "An admin changed how its card is shared.")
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
