"""The Fleets tab of the Capacity page, which shows all fleets, or one with its nodes."""

from flask import url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _
from bookables.core.node_status import ReadingStatus
from bookables.models.fleets import Purpose
from bookables.services.resources import fleet_status
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table, choices
from bookables.web.people.share_picker import share_words
from bookables.web.resources.forms import KINDS


def fleet_url(fleet_id: int) -> str:
    return url_for("capacity.show", tab=f"fleets/{fleet_id}")


def _capabilities(view: fleet_status.FleetView) -> list[str]:
    return [Purpose(purpose).label for purpose in view.fleet.capabilities] or [_("None")]


def all_fleets() -> ResponseReturnValue:
    columns = [
        Column("name", _("Name"), lambda v: v.fleet.name, link=lambda v: fleet_url(v.fleet.id)),
        Column("kind", _("Kind"), lambda view: view.fleet.kind),
        Column("status", _("Inventory"), lambda view: view.status, style="state"),
        Column("nodes", _("Nodes"), lambda view: view.node_count),
        Column("cards", _("Cards"), lambda view: view.cards),
        Column("capability", _("Capability"), _capabilities, style="list"),
        Column("visibility", _("Visibility"), lambda v: share_words(v.share), style="list"),
    ]
    table = Table("fleets", fleet_status.all_fleets(actor()), columns, "name")
    return table.respond("resources/fleets/index.html", kinds=KINDS)


def one_fleet(fleet_id: int) -> ResponseReturnValue:
    view = fleet_status.view_of(actor(), fleet_id)
    columns = [
        Column("name", _("Node"), lambda fleet_node: fleet_node.name),
        Column("status", _("Inventory"), lambda fleet_node: fleet_node.status, style="state"),
        Column("cards", _("Cards"), lambda fleet_node: fleet_node.cards),
        Column(
            "gpus",
            _("GPUs"),
            lambda fleet_node: fleet_status.describe_gpus(fleet_node.report),
            style="lines",
        ),
        Column(
            "memory", _("Memory"), lambda fleet_node: fleet_node.report.memory_mib, style="memory"
        ),
        Column("read", _("Last read"), lambda fleet_node: fleet_node.read_at, style="second"),
        Column(
            "registered",
            _("Registered"),
            lambda fleet_node: fleet_node.registered_at,
            style="moment",
        ),
    ]
    by_status = Filter(
        "status", _("Inventory"), lambda s: lambda m: m.status == s, choices(ReadingStatus)
    )
    return Table("nodes", view.nodes, columns, "name", filters=[by_status]).respond(
        "resources/fleets/show.html",
        view=view,
        fleet=view.fleet,
        kinds=KINDS,
        capabilities=_capabilities(view),
        describe_gpus=fleet_status.describe_gpus,
        describe_health=fleet_status.describe_health,
    )
