"""The table of cards and processors, for all nodes or for one."""

from collections.abc import Sequence
from dataclasses import dataclass

from flask import url_for

from bookables.core.devices import ResourceType, type_of
from bookables.models.hardware import Node
from bookables.services.hardware.allocation import Allocation, Health, allocations
from bookables.web.base.formatting import say_memory, say_words
from bookables.web.base.tables import Column, Filter, Table, choices


@dataclass(frozen=True)
class Device:
    """A card, or what a node offers besides: its processor, and any GPU built into that."""

    node: Node
    type: ResourceType
    model: str | None
    given: Allocation | None = None

    @property
    def health(self) -> Health:
        if self.given:
            return self.given.health
        if self.type.is_built_in:
            return Health.NOT_FOR_VMS
        return Health.UNKNOWN if self.node.error else Health.HEALTHY


def devices_of(nodes: Sequence[Node]) -> list[Device]:
    cards = allocations([node.id for node in nodes], profiles=False)
    found = [Device(given.card.node, given.type, given.card.model, given) for given in cards]
    for node in (node for node in nodes if node.read_at):
        kind = type_of(node.processor or "")
        if kind.is_built_in and not any(d.node is node and d.type is kind for d in found):
            found.append(Device(node, kind, node.processor))
        found.append(Device(node, ResourceType.CPU, node.processor))
    return found


def _vram(given: Allocation) -> str:
    total = given.card.vram_mib
    return f"{round(given.vram_mib / 1024, 1):g} of {say_memory(total)}" if total else "unknown"


def _mode(given: Allocation) -> str:
    return " → ".join(map(say_words, filter(None, (given.mode, given.target_mode))))


def _pool(given: Allocation) -> str | None:
    if not given.changes_pool:
        return given.pool
    return f"{given.pool or 'None'} → {given.card.pool.name if given.card.pool else 'None'}"


def _sessions(given: Allocation) -> list[str]:
    return [t.booking.desktop.name + " (releasing)" * t.releasing for t in given.tenants]


def device_table(nodes: Sequence[Node]) -> Table:
    def card_url(device: Device) -> str | None:
        return url_for("devices.show", card_id=device.given.card.id) if device.given else None

    columns = [
        Column(
            "node",
            "Node",
            lambda device: device.node.name,
            link=lambda device: url_for("resources.node", node_id=device.node.id),
        ),
        Column("fleet", "Fleet", lambda device: device.node.fleet.name),
        Column("type", "Type", lambda device: device.type),
        Column("model", "Model", lambda device: device.model),
        Column("alias", "Alias", lambda d: d.given and d.given.card.label, link=card_url),
        Column("vram", "VRAM", lambda d: d.given and _vram(d.given)),
        Column("cores", "Cores %", lambda d: d.given and round(d.given.percent)),
        Column("mode", "Mode", lambda d: d.given and _mode(d.given)),
        Column("sessions", "Sessions", lambda d: d.given and _sessions(d.given), style="list"),
        Column("pool", "Target pool", lambda d: d.given and _pool(d.given)),
        Column("health", "Health", lambda device: device.health, style="state"),
    ]
    types = {kind.value: kind.value for kind in ResourceType}
    filters = [
        Filter("type", "Type", lambda kind: lambda device: device.type == kind, types),
        Filter("health", "Health", lambda h: lambda device: device.health == h, choices(Health)),
    ]
    return Table("devices", devices_of(nodes), columns, "node", filters=filters)
