"""Takes cards out of service, and cordons their node, when health readings show a fault."""

from collections.abc import Mapping

from sqlalchemy import bindparam, func, select

from bookables import clock
from bookables.core.devices import parse_xids
from bookables.core.i18n import N_
from bookables.core.messages import Message
from bookables.db import db, fetch_rows, require_writing
from bookables.models.devices import LIVE_STATES, QUARANTINED, GpuDevice
from bookables.models.hardware import Card, Node
from bookables.models.samples import CardSample
from bookables.models.self_tests import CardTest, Outcome
from bookables.services.base import events
from bookables.services.base.site import get_site
from bookables.services.bookings import reseating
from bookables.services.resources import out_of_service
from hypervisor.helper.protocol import CardHealth

REPAIR_FAILED = N_("It has memory errors that it failed to repair.")
REPAIR_PENDING = N_("It has memory errors whose ECC retirement is pending. A reset applies it.")
UNCORRECTED = N_("It has memory errors that ECC could not correct.")
MEMORY_ERRORS = (REPAIR_FAILED, REPAIR_PENDING, UNCORRECTED)
FOREIGN_PROCESS = N_("A process that is not ours is using it.")
# An exporter's figures lag, so load is blamed on a foreign process only if the card has been empty
# for this long.
EMPTY_SECONDS = 120
FOREIGN_LOAD_PERCENT = 10
_DEVICES_ON_CARD = select(GpuDevice.id).where(GpuDevice.card_id == Card.id)
_TESTS_OF_CARD = select(CardTest.id).where(CardTest.card_id == Card.id)
_CARDS_WITH_OUR_DEVICES = select(Card.id).where(
    Card.node_id == bindparam("id"),
    _DEVICES_ON_CARD.where(GpuDevice.state.in_(LIVE_STATES)).exists()
    | _DEVICES_ON_CARD.where(QUARANTINED).exists()
    | _TESTS_OF_CARD.where(CardTest.outcome == Outcome.RUNNING).exists(),
)


def cards_with_our_devices(node: Node) -> set[int]:
    """Returns the ids of the node's cards that carry a device of ours, or are being tested."""
    return {row.id for row in fetch_rows(_CARDS_WITH_OUR_DEVICES, id=node.id)}


def record_health(node: Node, readings: Mapping[Card, CardHealth], held_before: set[int]) -> None:
    """Records each card's health, and reseats the bookings of cards that have a new fault.

    `held_before` is what `cards_with_our_devices` gave before the readings were taken. A device can
    be removed while they are taken, and its load must not be mistaken for a foreign process.
    """
    require_writing()
    held = held_before | cards_with_our_devices(node)
    site = get_site()
    fatal = parse_xids(site.fatal_xids) - parse_xids(site.application_xids)
    was_cordoned, newly_faulty, changed = node.cordon is not None, [], False
    for card, reading in readings.items():
        _record_xids(card, reading, fatal)
        before, card.ailment = card.ailment, _health_problem(card, reading, held=card.id in held)
        changed = changed or before != card.ailment
        if card.ailment not in (before, None, FOREIGN_PROCESS):
            newly_faulty.append(card)
    if node.cordon and not was_cordoned:
        events.notify_admins(
            "cordon", Message("hardware.cordoned", node=node.name, cause=node.cordon)
        )
        newly_faulty = list(node.cards)
    if changed or newly_faulty:
        out_of_service.review([card for card in node.cards if not card.removed])
        reseating.reseat([card.id for card in newly_faulty], Message("cause.card_fault"))


def _record_xids(card: Card, reading: CardHealth, fatal: set[int]) -> None:
    """Cordons the node if the card shows a fatal Xid that it did not show before."""
    if reading.xids is None:
        return
    showing = {xid.line: xid.code for xid in reading.xids if xid.code in fatal}
    if new := [code for line, code in showing.items() if line not in card.seen_xids]:
        card.node.cordon = card.node.cordon or f"{card.label} reported the fatal Xid {new[0]}."
    card.seen_xids = sorted(showing)


def _health_problem(card: Card, reading: CardHealth, *, held: bool) -> str | None:
    """Describes the card's health problem, or returns None if it has none."""
    if reading.repair_failed:
        return REPAIR_FAILED
    if reading.repair_pending:
        return REPAIR_PENDING
    if reading.uncorrected_errors:
        return UNCORRECTED
    memory_figures = (reading.repair_failed, reading.repair_pending, reading.uncorrected_errors)
    # A reading that says nothing about memory does not clear a known memory error.
    if card.ailment in MEMORY_ERRORS and all(value is None for value in memory_figures):
        return card.ailment
    return FOREIGN_PROCESS if not held and _has_foreign_load(card, reading) else None


def _has_foreign_load(card: Card, reading: CardHealth) -> bool:
    in_use = reading.processes or (reading.utilisation_percent or 0) >= FOREIGN_LOAD_PERCENT
    if not in_use or card.foreign_devices:
        return False
    recent_allocation = select(func.max(CardSample.allocated)).where(
        CardSample.card_id == card.id, CardSample.at > clock.now().timestamp() - EMPTY_SECONDS
    )
    return not db.session.scalar(recent_allocation)
