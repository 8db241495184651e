"""Chooses the nodes for a class's disks, so that its seats can fit on as many dates as possible."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bookables.core.availability import free_seats
from bookables.core.i18n import _
from bookables.core.ledger import Demand
from bookables.core.spans import Span
from bookables.errors import Invalid, raise_if_invalid
from bookables.models.fleets import Purpose
from bookables.models.hardware import Node, Resource
from bookables.models.people import User
from bookables.models.templates import Template
from bookables.services.capacity import desktop_fit, snapshot
from bookables.services.capacity.usable_cards import UsableCards
from bookables.services.hardware import catalog
from bookables.services.hardware.fleet_access import FleetAccess
from bookables.services.storage import image_copies

MOST_DATES_COMPARED = 20


def choose(
    owners: Sequence[User],
    template: Template,
    resource: Resource,
    spans: Sequence[Span],
    memory_mib: int,
) -> list[Node]:
    """Returns a node for each owner's disk.

    One node is filled before the next is used, because a card carries one profile at a time and a
    class spread thinly would take up more cards.
    """
    if not owners:
        return []
    seats = catalog.seats_by_node(resource, gpu_count=1)
    fleet_access, usable = FleetAccess(), list(seats)
    for owner in owners:
        if not (usable := fleet_access.open_nodes(usable, owner.id, Purpose.DESKTOPS)):
            problem = _(
                "No node with %(profile)s is open to %(username)s just now.",
                profile=resource.profile,
                username=owner.username,
            )
            raise Invalid({"profile": problem})
    raise_if_invalid({"profile": desktop_fit.nvlink_problem(1, resource, usable)})
    # Nodes with the same URI share their disks, so they count as one location.
    locations = defaultdict(list)
    for node in sorted(usable, key=lambda node: (node.error is not None, -seats[node])):
        locations[node.uri].append(node)
    if len(locations) == 1:
        return [nodes[0] for nodes in locations.values()] * len(owners)
    demand = Demand(resource.profile, frozenset(), memory_mib=memory_mib)
    rooms = {
        nodes[0]: _rooms(nodes, owners[0], demand, spans[:MOST_DATES_COMPARED])
        for nodes in locations.values()
    }
    # Plan for the fullest dates on which the whole class still fits. If it fits on none, the last
    # level applies, which is the room on empty cards.
    for level in zip(*rooms.values(), strict=True):
        room = dict(zip(rooms, level, strict=True))
        if sum(level) >= len(owners):
            break
    version = image_copies.version_for(template)
    has_image = {
        node: image_copies.has_copy(version, image_copies.location_for(version, node))
        for node in room
    }
    order = sorted(
        room, key=lambda node: (node.error is not None, not has_image[node], -room[node])
    )
    chosen = list(Counter({node: room[node] for node in order}).elements())
    return (chosen + [max(order, key=room.__getitem__)] * len(owners))[: len(owners)]


def _rooms(nodes: Sequence[Node], owner: User, demand: Demand, spans: Sequence[Span]) -> list[int]:
    """Returns how many desktops these nodes can hold on each date and when empty, fewest first."""
    rooms = []
    for span, empty in [*((span, False) for span in spans), *((span, True) for span in spans[:1])]:
        ledger = snapshot.load_ledger(nodes, span)
        ledger = replace(ledger, holds=[]) if empty else ledger
        cards = UsableCards(ledger.cards).usable_cards(owner.id, nodes[0].id, demand.profile)
        steps = free_seats(ledger, replace(demand, card_ids=cards), span)
        room = min(free for _moment, free in steps)
        if all(node.id in ledger.memory for node in nodes):
            room = min(room, sum(ledger.memory[node.id] // demand.memory_mib for node in nodes))
        rooms.append(room)
    return sorted(rooms) or [0]
