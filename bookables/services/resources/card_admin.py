"""An admin's actions on one card or its node, such as a change of name, mode or pool."""

from sqlalchemy import select

from bookables.core import max_lengths
from bookables.core.i18n import _, pgettext
from bookables.core.lifecycle import BookingState, EndReason
from bookables.core.messages import Message
from bookables.core.text import text_problem
from bookables.db import db, fetch_all, writing
from bookables.errors import Conflict, Invalid, raise_if_invalid
from bookables.models.card_pools import CardPool
from bookables.models.hardware import Card, Node
from bookables.models.people import User
from bookables.services.base import events, permissions
from bookables.services.bookings import booking_lookup, transitions
from bookables.services.changes.site_changes import site_change
from bookables.services.hardware import card_modes, card_state
from bookables.services.hardware.catalog import get_card, get_node
from bookables.services.resources import card_mode_choice, out_of_service
from bookables.services.resources.resources import end_sessions
from hypervisor.exporter import url_problem


def set_alias(actor: User, card_id: int, alias: str | None) -> None:
    """Names the card. An empty alias brings back the generated name."""
    alias = (alias or "").strip() or None
    raise_if_invalid({"alias": alias and text_problem(alias, max_lengths.CARD_ALIAS)})
    with writing():
        card = get_card(actor, card_id)
        fleet = select(Card).join(Node).where(Node.fleet_id == card.node.fleet_id)
        taken = {other.label.casefold() for other in fetch_all(fleet) if other is not card}
        if alias and alias.casefold() in taken:
            raise Invalid({"alias": _("Another card in this fleet has that name.")})
        renamed = Message("hardware_event.card_renamed", card=card.label, node=card.node.name)
        if changes := events.assign(card, {"alias": alias}):
            events.log(actor, renamed, changes=changes)


def change_mode(actor: User, card_id: int, mode: str, *, now: bool = False) -> None:
    """Queues the change until the card is empty. With `now`, its sessions are ended instead."""
    with site_change(actor, card_mode_choice.CAUSE) as change:
        card = get_card(actor, card_id)
        card_mode_choice.check_mode(card, mode, card.scheduler)
        chosen = None if mode == card_modes.AUTOMATIC else mode
        change.check_cards([card.id])
        _change(actor, card, chosen, card.pool, now=now)


def change_pool(actor: User, card_id: int, pool_id: int | None, *, now: bool = False) -> None:
    """Moves the card to a pool, or with None to no pool. It is queued like a change of mode."""
    with site_change(actor, card_mode_choice.CAUSE) as change:
        card = get_card(actor, card_id)
        pool = None if pool_id is None else db.session.get(CardPool, pool_id)
        if pool_id is not None and pool is None:
            raise Invalid({"pool": pgettext("of cards", "There is no such pool.")})
        change.check_cards([card.id])
        _change(actor, card, card.chosen_mode, pool, now=now)


def cancel_change(actor: User, card_id: int) -> None:
    """Cancels a queued change, which gives the card back its former mode and pool."""
    with site_change(actor, card_mode_choice.CAUSE) as change:
        card = get_card(actor, card_id)
        if card.id not in card_state.queued_changes():
            raise Conflict(
                _("%(card)s has no change queued. It may have taken effect.", card=card.label)
            )
        change.check_cards([card.id])
        _change(actor, card, card.former_mode, card.former_pool, now=False)


def set_faulty(actor: User, card_id: int, faulty: bool) -> None:
    """Marks the card as faulty, which ends its sessions, or puts it back in service."""
    cause = Message("cause.named_card_fault", card=get_card(actor, card_id).label)
    with site_change(actor, cause) as change:
        card = get_card(actor, card_id)
        if not events.assign(card, {"faulty": faulty}):
            return
        key = "hardware_event.card_faulty" if faulty else "hardware_event.card_restored"
        events.log(actor, Message(key, card=card.label, node=card.node.name))
        if faulty:
            card.obstacle = card_state.obstacles([card])[card]
            end_sessions(
                actor, card, Message("cause.fault_refund", card=card.label), EndReason.GPU_FAULT
            )
            change.check_cards([card.id])
        else:
            out_of_service.review([card])


def end_session(actor: User, booking_id: int) -> None:
    """Ends a session, which stops its desktop and releases all of that desktop's GPUs."""
    with writing():
        booking = booking_lookup.get_booking(actor, booking_id)
        if booking.state is not BookingState.ACTIVE:
            raise Conflict(
                _("%(desktop)s is not on a card under that booking.", desktop=booking.desktop.name)
            )
        if booking.is_open:
            cards = list(dict.fromkeys(seat.card.label for seat in booking.seats))
            transitions.end(
                actor, booking, Message("cause.removed_from_cards", cards=cards), EndReason.REMOVED
            )


def lift_cordon(actor: User, node_id: int) -> None:
    """Acknowledges the Xid errors of the node's cards, so that they can be booked again."""
    with site_change(actor):
        node = get_node(actor, node_id)
        if events.assign(node, {"cordon": None}):
            events.log(actor, Message("hardware_event.cordon_lifted", node=node.name))
            out_of_service.review(node.cards)


def set_exporter(actor: User | None, node: Node, url: str | None) -> bool:
    """Sets the address of the node's GPU metrics exporter, and returns whether it changed."""
    url = (url or "").strip() or None
    raise_if_invalid({"exporter": url and text_problem(url, max_lengths.ADDRESS)})
    if url and url_problem(url):
        raise Invalid({"exporter": _("Give an address such as http://gpu-1:9400/metrics.")})
    with writing():
        permissions.require_admin(actor)
        if changes := events.assign(node, {"exporter": url}):
            node.telemetry_error = None
            events.log(
                actor, Message("hardware_event.node_changed", node=node.name), changes=changes
            )
        return bool(changes)


def _change(actor: User, card: Card, mode: str | None, pool: CardPool | None, *, now: bool) -> None:
    changes: events.Changes = {}
    if mode != card.chosen_mode:
        changes["mode"] = [value or card_modes.AUTOMATIC for value in (card.chosen_mode, mode)]
    if pool is not card.pool:
        changes["pool"] = [value and value.name for value in (card.pool, pool)]
    differs = card_mode_choice.set_mode_and_pool(card, mode, pool)
    if changes:
        events.log(
            actor,
            Message("hardware_event.card_changed", card=card.label, node=card.node.name),
            changes=changes,
        )
    if differs and now:
        end_sessions(actor, card, card_mode_choice.CAUSE, EndReason.CARD_CHANGED)
