"""Chooses the nodes for a class's disks, so that its seats can fit on as many dates as possible."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bookables.core.availability import free_seats
from bookables.core.ledger import Demand
from bookables.core.spans import Span
from bookables.errors import Invalid
from bookables.models.fleets import Purpose
from bookables.models.hardware import Node, Resource
from bookables.models.people import User
from bookables.models.templates import Template
from bookables.services.capacity import snapshot
from bookables.services.capacity.usable_cards import UsableCards
from bookables.services.hardware import catalog
from bookables.services.hardware.fleet_access import FleetAccess
from bookables.services.storage import image_copies

DATES_LOOKED_AT = 20


def choose(
    owners: Sequence[User], template: Template, resource: Resource, spans: Sequence[Span]
) -> list[Node]:
    """One for each owner. A node is filled before the next, since a card has one profile."""
    if not owners:
        return []
    seats = catalog.seats_by_node(resource)
    gates, usable = FleetAccess(), list(seats)
    for owner in owners:
        if not (usable := gates.open_nodes(usable, owner.id, Purpose.DESKTOPS)):
            problem = f"No machine with {resource.profile} is open to {owner.username} just now."
            raise Invalid({"profile": problem})
    # Nodes with one URI share their disks, and so are one place.
    places = defaultdict(list)
    for node in sorted(usable, key=lambda node: (node.error is not None, -seats[node])):
        places[node.uri].append(node)
    if len(places) == 1:
        return [nodes[0] for nodes in places.values()] * len(owners)
    demand = Demand(resource.profile, frozenset(), memory_mib=template.memory_mib)
    rooms = {
        nodes[0]: _rooms(nodes, owners[0], demand, spans[:DATES_LOOKED_AT])
        for nodes in places.values()
    }
    # The fullest dates first; the last level is the empty cards.
    for level in zip(*rooms.values(), strict=True):
        room = dict(zip(rooms, level, strict=True))
        if sum(level) >= len(owners):
            break
    version = image_copies.version_for(template)
    has_image = {
        node: image_copies.has_copy(version, image_copies.place_for(version, node)) for node in room
    }
    order = sorted(
        room, key=lambda node: (node.error is not None, not has_image[node], -room[node])
    )
    homes = list(Counter({node: room[node] for node in order}).elements())
    return (homes + [max(order, key=room.__getitem__)] * len(owners))[: len(owners)]


def _rooms(nodes: Sequence[Node], owner: User, demand: Demand, spans: Sequence[Span]) -> list[int]:
    """The desktops that one place can hold on each date, fewest first, and then when empty."""
    rooms = []
    for span, empty in [*((span, False) for span in spans), *((span, True) for span in spans[:1])]:
        ledger = snapshot.load_ledger(nodes, span)
        ledger = replace(ledger, holds=[]) if empty else ledger
        cards = UsableCards(ledger.cards).usable_cards(owner.id, nodes[0].id, demand.profile)
        steps = free_seats(ledger, replace(demand, card_ids=cards), span)
        room = min(free for _, free in steps)
        if all(node.id in ledger.memory for node in nodes):
            room = min(room, sum(ledger.memory[node.id] // demand.memory_mib for node in nodes))
        rooms.append(room)
    return sorted(rooms) or [0]
