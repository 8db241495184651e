"""Applies the site file's [[nodes]] entries."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from bookables import clock
from bookables.core.messages import Message
from bookables.db import db, require_writing, stop_reading
from bookables.errors import Invalid
from bookables.models.hardware import CardChoice, Node, SimulatedCard
from bookables.services.admin.sitefile.schema import Entry
from bookables.services.base import events, task_schedule
from bookables.services.hardware import catalog
from bookables.services.hardware.catalog import DEFAULT_FLEET, find_node, fleet_named
from bookables.services.resources import card_admin, card_mode_choice, inventory, node_changes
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
    wanted = catalog.new_node(entry["name"], has_helper=has_helper, **_values(entry, node))
    if node:
        wanted.simulation_key = node.simulation_key
    config = host_specs.config_of(wanted)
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
        _require_not_renamed(values)
        fleet = fleet_named(entry.get("fleet", DEFAULT_FLEET))
        node = catalog.new_node(entry["name"], fleet=fleet, **values)
        db.session.add(node)
        db.session.flush()
        events.log(None, Message("hardware_event.node_added", node=node.name))
    else:
        fleet = fleet_named(entry["fleet"]) if "fleet" in entry else node.fleet
        changes = node_changes.set_address_and_fleet(None, node, entry["uri"], fleet)
        changes |= events.assign(node, values)
        if changed := bool(changes):
            events.log(
                None, Message("hardware_event.node_changed", node=node.name), changes=changes
            )
    node_changes.require_fitting_fleet(node)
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


def _require_offered(node: Node, profiles: list[str]) -> None:
    offered = sorted({row.profile for card in node.cards for row in card.profiles})
    for profile in profiles:
        if profile not in offered:
            choices = f"It offers: {', '.join(offered)}." if offered else "It reports no vGPU card."
            raise Invalid({"profiles": f"No card of this node offers {profile!r}. {choices}"})


def _require_not_renamed(values: Entry) -> None:
    """Refuses to add again, under its former name, a node that an admin has renamed."""
    others = node_changes.nodes_with_real_cards_at(values["uri"])
    renamed = [node.name for node in others if node.simulation_key]
    if renamed and not values["simulated_cards"]:
        raise Invalid({"name": f"The node at this URI is now named {renamed[0]}. Use that name."})
