"""Stores what a node has reported about its cards, their profiles and its domains."""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from functools import lru_cache

from sqlalchemy import Text, bindparam, cast, select

from bookables import clock
from bookables.core.messages import Message
from bookables.db import db, fetch_all, fetch_rows, require_writing
from bookables.errors import Invalid
from bookables.models.desktops import Desktop, Power
from bookables.models.devices import GpuDevice
from bookables.models.hardware import Card, CardProfile, ForeignDomain, Node
from bookables.models.tasks import Task
from bookables.services.base import events, task_schedule
from bookables.services.bookings import reseating
from bookables.services.hardware import catalog, freshness
from bookables.services.resources import (
    card_mode_choice,
    node_disks,
    node_removal,
    nvlink_groups,
    out_of_service,
    self_test_devices,
)
from bookables.services.storage.host_specs import DOMAIN_PREFIX
from hypervisor.model import CardInfo, DomainInfo, DomainState, Inventory, ProfileOffer

# A missing card's bookings are reseated only after this long, because a node that has just booted
# may not list a card until its driver has loaded.
MISSING_CARD_GRACE = timedelta(minutes=15)
_DESKTOPS = (
    select(Desktop.id, Desktop.uuid, Desktop.template_id)
    .add_columns(Desktop.power, Desktop.address, Desktop.has_agent, Desktop.display_exposed)
    .filter_by(node_id=bindparam("id"), deleted_at=None)
    .where(Desktop.power != Power.NOT_CREATED)
)
_FOREIGN_DOMAINS = select(ForeignDomain).filter_by(node_id=bindparam("id"))
_OUR_DEVICES = select(GpuDevice.uuid).where(GpuDevice.uuid.in_(bindparam("uuids")))
_OFFERS = (
    select(CardProfile.card_id, CardProfile.profile, CardProfile.mode, CardProfile.seats)
    .add_columns(CardProfile.vram_mib, CardProfile.size, CardProfile.per_desktop)
    .add_columns(cast(CardProfile.starts, Text))
    .join(Card)
    .where(Card.node_id == bindparam("id"))
)


def record_inventory(node: Node, inventory: Inventory, asked_at: datetime) -> None:
    """Stores a node's inventory. `asked_at` is the real time just before the node was asked."""
    require_writing()
    if node.deleted_at:
        return
    if node.read_at is None:
        node_disks.take_over_from_removed_nodes(node)
    if node.error:
        events.log(None, Message("hardware_event.node_answers", node=node.name))
        task_schedule.recheck_now(Task.node_id == node.id)
    node.error, node.read_at, node.memory_mib = None, clock.now(), inventory.memory_mib
    node.processor = inventory.processor
    freshness.record_poll(node, inventory)
    if not inventory.busy:
        _record_card_report(node, inventory)
    _record_desktops(node, inventory.domains, asked_at)
    _record_foreign_domains(node, inventory.domains)


def record_unreachable(node: Node, cause: str) -> None:
    """Marks the node as unreachable, and tells the admins if it was reachable until now."""
    require_writing()
    if node.deleted_at:
        node_removal.give_up_cleanup(node)
        return
    if node.error is None:
        events.notify_admins(
            "host_down", Message("hardware.node_unreachable", node=node.name, cause=cause)
        )
    node.error = cause


def record_power(desktop: Desktop, info: DomainInfo, asked_at: datetime) -> None:
    """Stores the state of the desktop's domain, unless a newer reading is already stored."""
    require_writing()
    # A reading from the future was taken before the clock was set back, so it is not newer.
    if desktop.power_read_at and asked_at < desktop.power_read_at <= clock.real_now():
        return
    power = Power(info.state.value)
    seen = {"address": info.address, "has_agent": info.has_agent}
    # `assign` skips unchanged values. Setting one would make the next flush examine the row.
    events.assign(desktop, seen | {"display_exposed": info.display_exposed})
    if desktop.template_id is None and info.memory_mib:
        desktop.memory_mib, desktop.vcpus = info.memory_mib, info.vcpus
    if power is not desktop.power:
        desktop.power, desktop.power_read_at = power, asked_at


def _record_desktops(node: Node, domains: tuple[DomainInfo, ...], asked_at: datetime) -> None:
    by_uuid = {domain.uuid: domain for domain in domains}
    for key, uuid, template_id, *recorded in fetch_rows(_DESKTOPS, id=node.id):
        info = by_uuid.get(uuid) or DomainInfo(uuid, "", DomainState.MISSING)
        seen = [info.state, info.address, info.has_agent, info.display_exposed]
        # Loading every desktop would be much of an inspection's cost. One without a template is
        # always loaded, since its size follows its domain too.
        if seen != recorded or template_id is None:
            record_power(db.session.get_one(Desktop, key), info, asked_at)


def _record_card_report(node: Node, inventory: Inventory) -> None:
    if inventory.problem and not (node.cards_error or node.cards):
        alert = Message("hardware.cards_unreadable", node=node.name, cause=inventory.problem)
        events.notify_admins("card_trouble", alert)
    node.cards_error = inventory.problem
    if inventory.problem:
        for card in node.cards:
            card.unreadable = inventory.problem if card.present else None
    else:
        node.has_helper = inventory.has_helper
        _record_cards(node, inventory)
    out_of_service.review([card for card in node.cards if not card.removed])
    if not inventory.problem:
        nvlink_groups.record(node, inventory.cards)


def _record_cards(node: Node, inventory: Inventory) -> None:
    known = {card.uid: card for card in node.cards}
    listed = [device.id for info in inventory.cards for device in info.devices]
    ours = {row.uuid for row in fetch_rows(_OUR_DEVICES, uuids=listed)} if listed else set()
    ours |= self_test_devices.ours_among(set(listed) - ours)
    recorded = defaultdict(set)
    for row in fetch_rows(_OFFERS, id=node.id):
        recorded[row[0]].add(row[1:])
    running = (d for d in inventory.domains if d.device_ids and not d.state.is_off)
    holders = {device_id: domain.name for domain in running for device_id in domain.device_ids}
    for info in inventory.cards:
        card = known.pop(info.uid, None) or known.pop(info.slot_uid or "", None)
        if card is None:
            card = Card(position=len(node.cards))
            node.cards.append(card)
        seen: dict[str, object] = {"uid": info.uid, "address": info.address, "present": True}
        seen |= {"simulated": info.simulated, "missing_since": None, "unreadable": info.problem}
        if card.id is None or not info.problem:
            seen |= {"model": info.model, "vram_mib": info.vram_mib, "mechanism": info.mechanism}
        if not info.problem:
            foreign = [device for device in info.devices if device.id not in ours]
            names = (info.holders.get(device.id) or holders.get(device.id) for device in foreign)
            seen["foreign_devices"] = sorted(device.profile for device in foreign)
            seen["foreign_holders"] = sorted(set(filter(None, names)))
            seen["current_mode"] = info.mode
        events.assign(card, seen)
        # Loading the profiles' rows would be most of an inspection's cost, so they are loaded only
        # if something has changed.
        same = info.profiles and recorded[card.id] == set(map(_as_row, info.profiles))
        if not (info.problem or same):
            _record_profiles(card, info)
    for card in known.values():
        _record_absence(card)


@lru_cache(maxsize=1024)
def _as_row(offer: ProfileOffer) -> tuple[object, ...]:
    """Returns the offer as `_OFFERS` reads it."""
    sizes = (offer.seats, offer.vram_mib, offer.size, offer.per_desktop)
    return offer.name, offer.mode.value, *sizes, json.dumps(offer.starts)


def _record_absence(card: Card) -> None:
    """Marks an unreported card as missing, and reseats its bookings if it stays missing."""
    now = clock.now()
    if card.present:
        events.notify_admins(
            "card_lost", Message("hardware.card_missing", node=card.node.name, card=card.label)
        )
        card.present, card.missing_since, card.unreadable = False, now, None
    elif card.missing_since and now - card.missing_since >= MISSING_CARD_GRACE:
        card.missing_since = None
        reseating.reseat([card.id], Message("cause.card_missing"))


def _record_profiles(card: Card, info: CardInfo) -> None:
    rows = {row.profile: row for row in card.profiles}
    first, new, shrunk = not rows, [], False
    for offer in info.profiles:
        row = rows.pop(offer.name, None)
        if row is None:
            row = CardProfile(profile=offer.name)
            card.profiles.append(row)
            new.append(row)
        row.vram_mib, row.mode = offer.vram_mib, offer.mode
        row.size, row.starts = offer.size, list(offer.starts)
        row.per_desktop = offer.per_desktop
        if offer.seats is not None:
            shrunk = shrunk or offer.seats < (row.seats or 0)
            row.seats = offer.seats
    # A busy card may list only the profile in use, so only an empty card's list is complete.
    if not info.devices:
        for row in rows.values():
            row.seats = None
    if new:
        wanted = catalog.profiles_wanted_on(card)
        catalog.enable([row for row in new if row.profile in wanted])
    if first and new:
        db.session.flush()
        try:
            card_mode_choice.follow_site_file(card)
        except Invalid as error:
            events.log(
                None, Message("hardware_event.site_file_misfit", card=card.label, cause=str(error))
            )
    # Without the host helper, seats are counted from the free instances. That figure can lag, so a
    # lower count is not trusted.
    if shrunk and card.node.has_helper:
        reseating.reseat([card.id], Message("cause.card_shrunk"))


def _record_foreign_domains(node: Node, domains: tuple[DomainInfo, ...]) -> None:
    """Stores the node's domains that Bookables did not create, which admins can adopt."""
    rows = {row.uuid: row for row in fetch_all(_FOREIGN_DOMAINS, id=node.id)}
    for info in domains:
        if not info.name.startswith(DOMAIN_PREFIX):
            row = rows.pop(info.uuid, None) or ForeignDomain(node_id=node.id, uuid=info.uuid)
            row.name, row.memory_mib, row.vcpus = info.name, info.memory_mib, info.vcpus
            row.running = not info.state.is_off
            db.session.add(row)
    for row in rows.values():
        db.session.delete(row)
