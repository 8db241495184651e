"""A day of made-up readings, so that a new demo has something to plot."""

from sqlalchemy import insert, select

from bookables import clock
from bookables.db import db, fetch_all, writing
from bookables.models.hardware import Card
from bookables.models.samples import CardSample
from hypervisor.simulated.load import simulated_percent

SECONDS = 24 * 3600
STEP = 60
SESSION_SECONDS = 7200


def make_up_history() -> None:
    now = int(clock.now().timestamp())
    with writing():
        if db.session.scalar(select(CardSample.at).limit(1)) is not None:
            return
        cards = fetch_all(select(Card).where(Card.simulated, Card.usable))
        rows = [_row(card, at) for card in cards for at in range(now - SECONDS, now, STEP)]
        if rows:
            db.session.execute(insert(CardSample), rows)


def _row(card: Card, at: int) -> dict[str, float]:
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
