"""Tells which modes and time-slicing schedulers a card supports."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Text, cast, select

from bookables.core.i18n import _
from bookables.db import fetch_rows, once_a_transaction
from bookables.errors import Invalid
from bookables.models.hardware import Card, CardProfile
from hypervisor.helper.protocol import SCHEDULERS
from hypervisor.model import Mode

# As a mode, this lets the card follow whichever profile is booked. As a scheduler, it leaves the
# node's own setting in force.
AUTOMATIC = "automatic"
MODES = (AUTOMATIC, *(mode.value for mode in Mode))
POLICIES = (AUTOMATIC, *SCHEDULERS)


def supported(card: Card) -> list[str]:
    return _modes_of((row.mode, bool(row.starts)) for row in card.profiles)


def supported_in_list(card: Card) -> list[str]:
    """Returns the same as `supported`, for a page of many cards, with one query for them all."""
    return _modes_of(_kinds_by_card()[card.id])


@once_a_transaction
def _kinds_by_card() -> dict[int, list[tuple[str, bool]]]:
    """Returns, for each card, its profiles' modes and whether those profiles have placements."""
    placed = cast(CardProfile.starts, Text) != "[]"
    kinds = defaultdict(list)
    for card_id, mode, mixes in fetch_rows(
        select(CardProfile.card_id, CardProfile.mode, placed).distinct()
    ):
        kinds[card_id].append((mode, mixes))
    return kinds


def _modes_of(kinds: Iterable[tuple[str, bool]]) -> list[str]:
    """Returns a card's modes, given each profile's mode and whether the profile has placements.

    A time-sliced profile with placements can also be used in memory slicing.
    """
    found = set(kinds)
    modes = {mode for mode, _placed in found}
    if (Mode.TIME_SLICING, True) in found:
        modes.add(Mode.MEMORY_SLICING)
    return [mode.value for mode in Mode if mode in modes]


def allows(chosen_mode: str | None, profile_mode: str) -> bool:
    """Says whether a card in the chosen mode can carry a profile. None is the automatic mode."""
    in_slices = (chosen_mode, profile_mode) == (Mode.MEMORY_SLICING, Mode.TIME_SLICING)
    return chosen_mode in (None, profile_mode) or in_slices


def offered_profiles(card: Card) -> list[str]:
    """Returns the card's enabled profiles that its mode allows."""
    return [p.profile for p in card.profiles if p.enabled and allows(card.chosen_mode, p.mode)]


def require_supported(card: Card, mode: str) -> None:
    if mode not in (AUTOMATIC, *supported(card)):
        choices = ", ".join([AUTOMATIC, *supported(card)])
        raise Invalid(
            {
                "mode": _(
                    "%(card)s has no %(mode)s mode. Choose one of: %(choices)s.",
                    card=card.label,
                    mode=mode,
                    choices=choices,
                )
            }
        )
