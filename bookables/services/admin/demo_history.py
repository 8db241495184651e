"""Generates past readings and card counts, so that a new demo's charts have something to show."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from sqlalchemy import insert, select

from bookables import clock
from bookables.db import db, fetch_all, writing
from bookables.models.fleets import CapacitySample
from bookables.models.hardware import Card
from bookables.models.samples import CardSample
from bookables.services.base.site import get_site
from bookables.services.monitoring.utilization import QUARTER_HOUR_SECONDS
from hypervisor.simulated.load import simulated_percent

READINGS_SECONDS = 24 * 3600
STEP_SECONDS = 60
SESSION_SECONDS = 7200
COUNTED_SECONDS = 7 * 24 * 3600
BUSY_HOURS = range(8, 20)


def generate_history() -> None:
    """Adds a day of readings and a week of card counts, unless the site already has readings."""
    now = int(clock.now().timestamp())
    with writing():
        if db.session.scalar(select(CardSample.at).limit(1)) is not None:
            return
        cards = fetch_all(select(Card).where(Card.simulated, Card.usable))
        rows = [
            _reading(card, at)
            for card in cards
            for at in range(now - READINGS_SECONDS, now, STEP_SECONDS)
        ]
        if rows:
            db.session.execute(insert(CardSample), rows)
            if db.session.scalar(select(CapacitySample.quarter).limit(1)) is None:
                db.session.execute(insert(CapacitySample), list(_counts(cards, now)))


def _counts(cards: Sequence[Card], now: int) -> Iterator[dict[str, object]]:
    zone = get_site().zone
    for quarter in range(
        (now - COUNTED_SECONDS) // QUARTER_HOUR_SECONDS, now // QUARTER_HOUR_SECONDS
    ):
        at = quarter * QUARTER_HOUR_SECONDS
        by_day = datetime.fromtimestamp(at, zone).hour in BUSY_HOURS
        held = Counter(
            card.model for card in cards if by_day and _reading(card, at)["allocated"] > 25
        )
        for model, available in Counter(card.model for card in cards).items():
            counted = {"counts": 1, "held": held[model], "available": available}
            yield {"quarter": quarter, "model": model, **counted}


def _reading(card: Card, at: int) -> dict[str, float]:
    block = (at + card.id * 1100) // SESSION_SECONDS
    quarters = (block * 7 + card.id * 3) % 5
    allocated = 100 * bool(quarters) if card.chosen_mode == "exclusive" else 25 * quarters
    return {
        "card_id": card.id,
        "at": at,
        "allocated": allocated,
        "used": allocated * simulated_percent(f"{card.id}/{block}", at) / 100,
        "vram_allocated_mib": (card.vram_mib or 0) * allocated // 100,
    }
