"""Applies the site file's [[nodes]] entries."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select

from bookables import clock
from bookables.core.lifecycle import HOLDING
from bookables.core.messages import Message
from bookables.db import db, require_writing, stop_reading
from bookables.errors import Invalid
from bookables.models.bookings import Booking, Seat
from bookables.models.fleets import FleetKind
from bookables.models.hardware import Card, CardChoice, Node, SimulatedCard
from bookables.services.admin.sitefile.schema import Entry
from bookables.services.base import events, task_schedule
from bookables.services.hardware import catalog
from bookables.services.hardware.catalog import DEFAULT_FLEET, find_node, fleet_named, is_local_uri
from bookables.services.resources import card_admin, card_mode_choice, inventory
from bookables.services.storage import host_specs
from hypervisor.errors import HostError
from hypervisor.model import Inventory


@dataclass(frozen=True)
class Probe:
    """A node's inventory, or the error that asking for it gave."""

    asked_at: datetime
    answer: Inventory | HostError


def probe_node(entry: Entry) -> Probe:
    """Asks the entry's node for its inventory.

    A node may be slow to answer, so this is done before the write lock is taken.
    """
    node = find_node(entry["name"])
    has_helper = node is not None and node.has_helper and node.uri == entry["uri"]
    config = host_specs.config_of(
        Node(name=entry["name"], has_helper=has_helper, **_values(entry, node))
    )
    stop_reading()
    return Probe(clock.real_now(), host_specs.probe(config))


def unknown_card_warnings(name: str, probe: Probe) -> list[str]:
    """Returns a warning for each problem that kept the node from probe a card's state."""
    if isinstance(probe.answer, HostError):
        return []
    problems = [probe.answer.problem, *(card.problem for card in probe.answer.cards)]
    return [f"Node {name} has a card whose state is unknown. {p}" for p in problems if p]


def apply_node(entry: Entry, probe: Probe) -> bool:
    """Creates or updates the node and records its inventory. Returns whether it changed."""
    require_writing()
    node = find_node(entry["name"])
    values = _values(entry, node)
    changed = node is None
    if node is None:
        node = Node(
            name=entry["name"], fleet=fleet_named(entry.get("fleet", DEFAULT_FLEET)), **values
        )
        db.session.add(node)
        db.session.flush()
        events.log(None, Message("hardware_event.node_added", node=node.name))
    else:
        if node.uri != entry["uri"]:
            _require_no_session(node)
        changes = events.assign(node, values)
        if "fleet" in entry and entry["fleet"] != node.fleet.name:
            changes["fleet"] = [node.fleet.name, entry["fleet"]]
            node.fleet = fleet_named(entry["fleet"])
            if node.agent:
                node.agent.fleet = node.fleet
        if changed := bool(changes):
            events.log(
                None, Message("hardware_event.node_changed", node=node.name), changes=changes
            )
    _require_fitting_fleet(node)
    if isinstance(probe.answer, HostError):
        inventory.record_unreachable(node, str(probe.answer))
    else:
        inventory.record_inventory(node, probe.answer, probe.asked_at)
        if not unknown_card_warnings(node.name, probe):
            _require_offered(node, entry.get("profiles", []))
            changed = _choose_modes(node, entry.get("cards", [])) or changed
    for card in node.cards:
        wanted = catalog.profiles_wanted_on(card)
        disabled = [row for row in card.profiles if row.profile in wanted and not row.enabled]
        catalog.enable(disabled)
        changed = changed or bool(disabled)
    for profile in [
        *node.wanted_profiles,
        *(p for c in node.simulated_cards for p in c["profiles"]),
    ]:
        catalog.get_or_create_resource(profile)
    if "exporter" in entry:
        changed = card_admin.set_exporter(None, node, entry["exporter"]) or changed
    task_schedule.inspect_soon(node)
    return changed


def _values(entry: Entry, node: Node | None) -> Entry:
    """Returns the node's column values, merged with the entry's.

    Cards and profiles that the entry no longer lists are kept.
    """
    cards = [SimulatedCard(**card) for card in node.simulated_cards] if node else []
    seen: Counter[str] = Counter()
    for group in entry.get("simulated_cards", []):
        model = group["model"]
        for _ in range(group.get("count", 1)):
            same_model = [card for card in cards if card["model"] == model]
            if seen[model] == len(same_model):
                same_model.append(SimulatedCard(model=model, profiles=[]))
                cards.append(same_model[-1])
            card = same_model[seen[model]]
            card["profiles"] = _union(card["profiles"], group.get("profiles", []))
            seen[model] += 1
    choices: dict[str, Entry] = {}
    for choice in [*(node.card_choices if node else []), *entry.get("cards", [])]:
        choices[choice["card"]] = {**choices.get(choice["card"], {}), **choice}
    memory_mib = node.simulated_memory_mib if node else None
    return {
        "uri": entry["uri"],
        "simulated_cards": cards,
        "simulated_memory_mib": entry["memory_gib"] * 1024 if "memory_gib" in entry else memory_mib,
        "wanted_profiles": _union(node.wanted_profiles if node else [], entry.get("profiles", [])),
        "card_choices": list(choices.values()),
        "helper": entry.get("helper", node.helper if node else None),
        "gpu_display": entry.get("gpu_display", node.gpu_display if node else True),
    }


def _choose_modes(node: Node, choices: list[CardChoice]) -> bool:
    changed = False
    for choice in choices:
        named = [card for card in node.cards if card_mode_choice.is_named_by(card, choice)]
        if not named:
            cards = "; ".join(f"{c.model} at {c.address} ({c.uid})" for c in node.cards) or "none"
            raise Invalid({"cards": f"This node has no card {choice['card']!r}. It has: {cards}."})
        for card in named:
            try:
                changed = card_mode_choice.follow_site_file(card) or changed
            except Invalid as error:
                raise Invalid({"cards": " ".join(error.fields.values())}) from None
    return changed


def _union(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))


def _require_fitting_fleet(node: Node) -> None:
    if node.fleet.kind.is_cluster:
        raise Invalid({"fleet": "That fleet is a cluster, whose nodes are only read."})
    if node.fleet.kind is FleetKind.LOCAL and not is_local_uri(node.uri):
        raise Invalid({"fleet": "That fleet is local, so it has only the site's own machine."})


def _require_offered(node: Node, profiles: list[str]) -> None:
    offered = sorted({row.profile for card in node.cards for row in card.profiles})
    for profile in profiles:
        if profile not in offered:
            choices = f"It offers: {', '.join(offered)}." if offered else "It reports no vGPU card."
            raise Invalid({"profiles": f"No card of this node offers {profile!r}. {choices}"})


def _require_no_session(node: Node) -> None:
    """Refuses a new URI while a reachable node has sessions.

    Their devices and running desktops would be left behind at the old URI.
    """
    held = select(Booking.id).join(Seat).join(Card).where(Card.node_id == node.id)
    begun = held.where(Booking.state.in_(HOLDING), Booking.starts_at <= clock.now())
    if node.error is None and db.session.scalar(begun.limit(1)):
        raise Invalid({"uri": "This node has sessions running. Change its URI once they end."})
