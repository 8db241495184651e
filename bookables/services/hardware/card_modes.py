"""The modes and schedulers that a card supports."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Text, cast, select

from bookables.db import fetch_rows, once_a_transaction
from bookables.errors import Invalid
from bookables.models.hardware import Card, CardProfile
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
