"""Records what a host reported. Call everything here inside `writing`."""

from datetime import datetime

from sqlalchemy import select

from bookables import clock
from bookables.db import db
from bookables.models.desktops import Desktop, Power
from bookables.models.devices import GpuDevice
from bookables.models.hardware import Card, CardProfile, ForeignDomain, Node
from bookables.models.tasks import Task
from bookables.services import agenda, hardware, records
from bookables.services.hosts import DOMAIN_PREFIX
from hypervisor.model import CardInfo, DomainInfo, DomainState, Inventory


def record_inventory(node: Node, inventory: Inventory, asked_at: datetime) -> None:
    """`asked_at` is the real time before the host was asked."""
    if node.error:
        records.log(None, f"{node.name} answers again")
        agenda.nudge(Task.node_id == node.id)
    node.error, node.read_at, node.memory_mib = None, clock.now(), inventory.memory_mib
    _record_cards(node, inventory.cards)
    domains = {domain.uuid: domain for domain in inventory.domains}
    for desktop in db.session.scalars(select(Desktop).filter_by(node=node, deleted_at=None)):
        if desktop.power is not Power.UNMADE:
            missing = DomainInfo(desktop.uuid, "", DomainState.MISSING)
            record_power(desktop, domains.get(desktop.uuid, missing), asked_at)
    _record_foreign_domains(node, inventory.domains)


def record_silence(node: Node, cause: str) -> None:
    if node.error is None:
        records.notify_admins("host_down", f"{node.name} is not answering. {cause}")
    node.error = cause


def record_power(desktop: Desktop, info: DomainInfo, asked_at: datetime) -> None:
    if desktop.power_read_at and desktop.power_read_at > asked_at:
        return
    power = Power(info.state.value)
    desktop.display_exposed = info.display_exposed
    if desktop.template_id is None and info.memory_mib:
        desktop.memory_mib, desktop.vcpus = info.memory_mib, info.vcpus
    if power is not desktop.power:
        desktop.power, desktop.power_read_at = power, asked_at


def _record_cards(node: Node, reported: tuple[CardInfo, ...]) -> None:
    known = {card.uid: card for card in node.cards}
    listed = [device.id for info in reported for device in info.devices]
    ours = set(db.session.scalars(select(GpuDevice.uuid).where(GpuDevice.uuid.in_(listed))))
    for info in reported:
        card = known.pop(info.uid, None)
        if card is None:
            card = Card(uid=info.uid, position=len(node.cards))
            node.cards.append(card)
        card.address, card.model, card.vram_mib = info.address, info.model, info.vram_mib
        card.mechanism, card.simulated, card.present = info.mechanism, info.simulated, True
        card.foreign_devices = sorted(d.profile for d in info.devices if d.id not in ours)
        _record_profiles(card, info)
    for card in known.values():
        if card.present:
            records.notify_admins("card_lost", f"{node.name} no longer reports {card.label}.")
        card.present = False


def _record_profiles(card: Card, info: CardInfo) -> None:
    rows = {row.profile: row for row in card.profiles}
    new = []
    for offer in info.profiles:
        row = rows.pop(offer.name, None)
        if row is None:
            row = CardProfile(profile=offer.name)
            card.profiles.append(row)
            new.append(row)
        row.vram_mib, row.mode = offer.vram_mib, offer.mode
        row.size, row.starts = offer.size, list(offer.starts)
        if offer.seats is not None:
            row.seats = offer.seats
    # A busy card may list only the profile that it carries.
    if not info.devices:
        for row in rows.values():
            row.seats = None
    if new:
        wanted = hardware.wanted_on(card)
        hardware.enable([row for row in new if row.profile in wanted])


def _record_foreign_domains(node: Node, domains: tuple[DomainInfo, ...]) -> None:
    rows = {r.uuid: r for r in db.session.scalars(select(ForeignDomain).filter_by(node_id=node.id))}
    for info in domains:
        if not info.name.startswith(DOMAIN_PREFIX):
            row = rows.pop(info.uuid, None) or ForeignDomain(node_id=node.id, uuid=info.uuid)
            row.name, row.memory_mib, row.vcpus = info.name, info.memory_mib, info.vcpus
            row.running = not info.state.is_off
            db.session.add(row)
    for row in rows.values():
        db.session.delete(row)
