"""Loads what each usable card offers: its profiles' seats and shapes, and its pinned plans."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from sqlalchemy import Text, bindparam, cast, select

from bookables import clock
from bookables.core.ledger import CardOffer, Pin, Shape
from bookables.core.lifecycle import BookingState
from bookables.core.spans import MINUTE, Span
from bookables.db import fetch_rows
from bookables.models.bookings import Booking
from bookables.models.hardware import Card, CardProfile, Node, Resource
from bookables.models.plans import Plan
from bookables.services.hardware import card_modes, card_state
from hypervisor.model import Mode

Rows = tuple[tuple[Any, ...], ...]

_WANTED = Card.node_id.in_(bindparam("node_ids")) & Card.usable
# JSON columns are read as text, so that the rows can be the key of `_offers_without_pins`' cache.
_CARDS = (
    select(Card.id, Card.node_id, Card.vram_mib, cast(Card.foreign_devices, Text))
    .add_columns(Card.chosen_mode, Card.planned_only, cast(Card.nvlink_group, Text))
    .where(_WANTED)
    .order_by(Card.id)
)
# A session keeps running after its profile is disabled, so that profile's shape is still needed.
_RUNNING = select(Resource.profile).where(
    select(Booking.id)
    .where(Booking.state == BookingState.ACTIVE, Booking.resource_id == Resource.id)
    .exists()
)
_PROFILES = (
    select(CardProfile.card_id, CardProfile.profile, CardProfile.seats, CardProfile.enabled)
    .add_columns(CardProfile.mode, CardProfile.size, cast(CardProfile.starts, Text))
    .join(Card)
    .where(_WANTED, CardProfile.enabled | CardProfile.profile.in_(_RUNNING))
    # Every profile that was ever enabled has a resource, so this condition changes no result. It
    # saves reading the many profiles that never were.
    .where(CardProfile.profile.in_(select(Resource.profile)))
    .order_by(CardProfile.card_id, CardProfile.profile)
)
_PLANS = (
    select(Plan.card_id, Plan.starts_at, Plan.ends_at, Plan.profile)
    .where(Plan.ends_at > bindparam("start"), Plan.starts_at < bindparam("end"))
    .order_by(Plan.id)
)


def load_cards(nodes: Collection[Node], window: Span) -> tuple[list[CardOffer], dict[int, int]]:
    """Returns the nodes' usable cards, and the VRAM of each node's largest time-sliced card.

    A card with a queued change is blocked until the change takes effect.
    """
    node_ids = [node.id for node in nodes]
    offers, largest_vram = _offers_without_pins(
        *(tuple(map(tuple, fetch_rows(query, node_ids=node_ids))) for query in (_CARDS, _PROFILES))
    )
    pins = defaultdict(list)
    for card_id, start, end, profile in fetch_rows(_PLANS, start=window.start, end=window.end):
        pins[card_id].append(Pin(Span(start, end), profile))
    for card_id, until in card_state.queued_changes().items():
        pins[card_id].append(Pin(Span(clock.now() - MINUTE, until), None))
    cards = [replace(o, pins=tuple(pins[o.id])) if o.id in pins else o for o in offers]
    return cards, dict(largest_vram)


@lru_cache(maxsize=32)
def _offers_without_pins(
    cards: Rows, profile_rows: Rows
) -> tuple[Sequence[CardOffer], dict[int, int]]:
    """Builds the offers from their rows. It is cached, since cards and profiles seldom change."""
    profiles = defaultdict(list)
    for card_id, *rest in profile_rows:
        profiles[card_id].append(rest)
    offers: list[CardOffer] = []
    largest_vram: dict[int, int] = {}
    for card_id, node_id, vram_mib, foreign_json, chosen, planned_only, group_json in cards:
        seats, shapes, foreign = {}, {}, json.loads(foreign_json)
        for profile, count, enabled, mode, size, starts in profiles[card_id]:
            sliced = mode in (Mode.TIME_SLICING, Mode.MEMORY_SLICING)
            mixes = mode == Mode.MIG or (sliced and chosen == Mode.MEMORY_SLICING)
            shapes[profile] = shape = Shape(
                "vgpu" if sliced else mode, size or 1, tuple(json.loads(starts)) if mixes else ()
            )
            if enabled and count and card_modes.allows(chosen, mode):
                most = min(count, len(shape.starts) or count)
                # A foreign device takes one seat of its own profile, and all seats of any other.
                seats[profile] = max(0, most - len(foreign)) if set(foreign) <= {profile} else 0
                if sliced:
                    largest_vram[node_id] = max(largest_vram.get(node_id, 0), vram_mib or 0)
        if seats:
            group = frozenset(json.loads(group_json))
            offers.append(CardOffer(card_id, node_id, seats, (), planned_only, shapes, group))
    return offers, largest_vram
