"""Applies the site file's [[fleets]] entries."""

from bookables.db import require_writing
from bookables.errors import Invalid
from bookables.models.fleets import FleetKind, Purpose
from bookables.services.admin.sitefile.schema import Entry
from bookables.services.people.share_lists import ShareNames
from bookables.services.resources import fleets


def apply_fleet(entry: Entry) -> bool:
    """Creates or updates the fleet, and returns whether it changed."""
    require_writing()
    wanted = fleets.FleetChange(
        name=entry["name"],
        capabilities=[*map(Purpose, entry["capabilities"])] if "capabilities" in entry else None,
        share=ShareNames(**entry["share"]) if "share" in entry else None,
        config=entry.get("config"),
    )
    fleet = fleets.find_fleet(entry["name"])
    if fleet is None:
        fleets.create(None, FleetKind(entry.get("kind", FleetKind.NODE)), wanted)
        return True
    if entry.get("kind", fleet.kind) != fleet.kind:
        raise Invalid({"kind": f"This fleet is of the kind {fleet.kind}, which cannot change."})
    return fleets.change(None, fleet.id, wanted)
