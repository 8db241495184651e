"""Acts on a node's health readings. Call inside `writing`."""

from collections.abc import Mapping

from sqlalchemy import bindparam, func, select

from bookables import clock
from bookables.core.devices import xid_list
from bookables.db import db, fetch_rows
from bookables.models.devices import LIVE, QUARANTINED, GpuDevice
from bookables.models.hardware import Card, Node
from bookables.models.samples import CardSample
from bookables.services.base import events
from bookables.services.base.site import get_site
from bookables.services.bookings import reseating
from bookables.services.resources import out_of_service
from hypervisor.helper.wire import CardHealth

MEMORY_ERRORS = "It has memory errors"
STRANGER = "A process that is not ours is using it."
# An exporter's figures lag, so load counts as a stranger's only on a card that was empty this long.
EMPTY_SECONDS = 120
STRANGERS_PERCENT = 10
_ON_IT = select(GpuDevice.id).where(GpuDevice.card_id == Card.id)
_HELD = select(Card.id).where(
    Card.node_id == bindparam("id"),
    _ON_IT.where(GpuDevice.state.in_(LIVE)).exists() | _ON_IT.where(QUARANTINED).exists(),
)


def held_by_us(node: Node) -> set[int]:
    """The ids of its cards that carry a device of ours."""
    return {row.id for row in fetch_rows(_HELD, id=node.id)}


def judge(node: Node, readings: Mapping[Card, CardHealth], held_before: set[int]) -> None:
    """`held_before` is from before the readings, since a device can go while they are taken."""
    held = held_before | held_by_us(node)
    site = get_site()
    fatal = xid_list(site.fatal_xids) - xid_list(site.application_xids)
    was_cordoned, sickened, changed = node.cordon is not None, [], False
    for card, reading in readings.items():
        _follow_xids(card, reading, fatal)
        before, card.ailment = card.ailment, _ailment(card, reading, held=card.id in held)
        changed = changed or before != card.ailment
        if card.ailment not in (before, None, STRANGER):
            sickened.append(card)
    if node.cordon and not was_cordoned:
        events.notify_admins("cordon", f"{node.name} is cordoned. {node.cordon}")
        sickened = list(node.cards)
    if changed or sickened:
        out_of_service.review([card for card in node.cards if not card.removed])
        reseating.heal([card.id for card in sickened], "Its GPU has a fault.")


def _follow_xids(card: Card, reading: CardHealth, fatal: set[int]) -> None:
    if reading.xids is None:
        return
    showing = {xid.line: xid.code for xid in reading.xids if xid.code in fatal}
    if new := [code for line, code in showing.items() if line not in card.seen_xids]:
        card.node.cordon = card.node.cordon or f"{card.label} reported the fatal Xid {new[0]}."
    card.seen_xids = sorted(showing)


def _ailment(card: Card, reading: CardHealth, *, held: bool) -> str | None:
    if reading.repair_failed:
        return f"{MEMORY_ERRORS} that it failed to repair."
    if reading.repair_pending:
        return f"{MEMORY_ERRORS} whose ECC retirement is pending. A reset applies it."
    if reading.uncorrected_errors:
        return f"{MEMORY_ERRORS} that ECC could not correct."
    told = (reading.repair_failed, reading.repair_pending, reading.uncorrected_errors)
    if (card.ailment or "").startswith(MEMORY_ERRORS) and all(value is None for value in told):
        return card.ailment
    return STRANGER if not held and _is_busy_without_us(card, reading) else None


def _is_busy_without_us(card: Card, reading: CardHealth) -> bool:
    in_use = reading.processes or (reading.utilisation_percent or 0) >= STRANGERS_PERCENT
    if not in_use or card.foreign_devices:
        return False
    lately = select(func.max(CardSample.allocated)).where(
        CardSample.card_id == card.id, CardSample.at > clock.now().timestamp() - EMPTY_SECONDS
    )
    return not db.session.scalar(lately)
