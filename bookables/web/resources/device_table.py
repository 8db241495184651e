"""The table of cards and processors, for all nodes or for one."""

from collections.abc import Sequence
from dataclasses import dataclass

from flask import url_for

from bookables.core.devices import ResourceType, resource_type_of
from bookables.core.i18n import _, format_number, pgettext
from bookables.core.labels import label_of
from bookables.models.hardware import Node
from bookables.services.hardware.allocation import DRAINED, Allocation, allocations
from bookables.services.hardware.card_state import Health
from bookables.web.base.formatting import format_memory
from bookables.web.base.tables import Column, Filter, Table, choices


@dataclass(frozen=True)
class DeviceRow:
    """A row of the table: a card, a node's processor, or a GPU built into that processor."""

    node: Node
    type: ResourceType
    model: str | None
    allocation: Allocation | None = None

    @property
    def health(self) -> str:
        if self.allocation:
            return self.allocation.shown_health
        if self.type.is_built_in:
            return Health.NOT_FOR_VMS
        return Health.UNKNOWN if self.node.error else Health.HEALTHY


def devices_of(nodes: Sequence[Node]) -> list[DeviceRow]:
    cards = allocations([node.id for node in nodes], profiles=False)
    found = [
        DeviceRow(allocation.card.node, allocation.type, allocation.card.model, allocation)
        for allocation in cards
    ]
    for node in (node for node in nodes if node.read_at):
        kind = resource_type_of(node.processor or "")
        if kind.is_built_in and not any(d.node is node and d.type is kind for d in found):
            found.append(DeviceRow(node, kind, node.processor))
        found.append(DeviceRow(node, ResourceType.CPU, node.processor))
    return found


def _type_name(kind: ResourceType) -> str:
    return _("Other GPU") if kind is ResourceType.OTHER else kind.value


def _vram(allocation: Allocation) -> str:
    total = allocation.card.vram_mib
    if not total:
        return format_memory(None)
    allocated = format_number(allocation.vram_mib / 1024, 1)
    return _("%(allocated)s of %(total)s", allocated=allocated, total=format_memory(total))


def _mode(allocation: Allocation) -> str:
    modes = filter(None, (allocation.mode, allocation.target_mode))
    return " → ".join(map(label_of, modes))


def _pool(allocation: Allocation) -> str | None:
    if not allocation.changes_pool:
        return allocation.pool
    target = allocation.card.pool
    return f"{allocation.pool or _('None')} → {target.name if target else _('None')}"


def _sessions(allocation: Allocation) -> list[str]:
    names = ((tenant.booking.desktop.name, tenant.releasing) for tenant in allocation.tenants)
    return [
        _("%(name)s (releasing)", name=name) if releasing else name for name, releasing in names
    ]


def device_table(nodes: Sequence[Node]) -> Table:
    def card_url(device: DeviceRow) -> str | None:
        return (
            url_for("devices.show", card_id=device.allocation.card.id)
            if device.allocation
            else None
        )

    columns = [
        Column(
            "node",
            _("Node"),
            lambda device: device.node.name,
            link=lambda device: url_for("resources.node", node_id=device.node.id),
        ),
        Column("fleet", _("Fleet"), lambda device: device.node.fleet.name),
        Column("type", _("Type"), lambda device: _type_name(device.type)),
        Column("model", _("Model"), lambda device: device.model),
        Column(
            "alias", _("Alias"), lambda d: d.allocation and d.allocation.card.label, link=card_url
        ),
        Column("vram", "VRAM", lambda d: d.allocation and _vram(d.allocation)),
        Column("cores", _("Cores %%"), lambda d: d.allocation and round(d.allocation.percent)),
        Column("mode", _("Mode"), lambda d: d.allocation and _mode(d.allocation)),
        Column(
            "sessions",
            _("Sessions"),
            lambda d: d.allocation and _sessions(d.allocation),
            style="list",
        ),
        Column("pool", _("Target pool"), lambda d: d.allocation and _pool(d.allocation)),
        Column(
            "health", pgettext("of a card", "Health"), lambda device: device.health, style="state"
        ),
    ]
    types = {kind.value: _type_name(kind) for kind in ResourceType}
    healths = choices([*Health, DRAINED])
    filters = [
        Filter("type", _("Type"), lambda kind: lambda device: device.type == kind, types),
        Filter(
            "health",
            pgettext("of a card", "Health"),
            lambda h: lambda device: device.health == h,
            healths,
        ),
    ]
    return Table("devices", devices_of(nodes), columns, "node", filters=filters)
