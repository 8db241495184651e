"""Applies the site file's [[pools]], [[templates]] and [[categories]] entries.

Each `apply_` function returns whether it changed anything.
"""

from bookables.db import require_writing
from bookables.errors import Invalid, raise_if_invalid
from bookables.models.people import Category
from bookables.models.templates import DiskBus, Firmware, GuestSystem, NetworkModel, Template
from bookables.services.admin.sitefile.schema import Entry
from bookables.services.desktops import desktop_limits
from bookables.services.people import users
from bookables.services.people.share_lists import ShareNames
from bookables.services.storage import images, storage_pools, templates
from bookables.services.storage.storage_pools import DiskLocation

_IMAGE = ("node", "pool", "volume")


def apply_category(entry: Entry) -> bool:
    require_writing()
    limits = {key: entry[key] for key in desktop_limits.LIMITS if key in entry}
    return desktop_limits.set_limits(
        None, users.get_or_create_named(Category, entry["name"]).id, limits
    )


def apply_pool(entry: Entry) -> bool:
    require_writing()
    pool = storage_pools.find_pool(entry["name"])
    # A site file never deletes anything, so the pool keeps the nodes that it already has.
    nodes = [*(pool.node_names if pool else ()), *entry.get("nodes", ())]
    shared = entry.get("shared", bool(pool and pool.shared))
    return storage_pools.save(None, entry["name"], nodes, shared=shared)[1]


def find_template(name: str | None) -> Template | None:
    """Returns the template with this name, or the built-in template if no name is given."""
    return templates.find_named(name) if name else templates.built_in()


def apply_template(entry: Entry) -> bool:
    """Creates or updates the template. A volume that it does not have yet becomes a new version."""
    require_writing()
    values = {key: entry[key] for key in templates.SETTINGS if key in entry}
    values |= {
        k: kind(entry[k])
        for k, kind in (
            ("system", GuestSystem),
            ("firmware", Firmware),
            ("disk_bus", DiskBus),
            ("network_model", NetworkModel),
        )
        if k in entry
    }
    share = ShareNames(**entry["share"]) if "share" in entry else None
    template, names_image = templates.find_named(entry["name"]), entry.keys() & set(_IMAGE)
    if template and template.built_in and names_image:
        raise Invalid({"name": "This is the built-in template. Choose another name."})
    if template is None or names_image:
        raise_if_invalid({key: "This key is required." for key in _IMAGE if key not in entry})
    if template is None:
        template, changed = templates.add(None, values, share or ShareNames(everyone=True)), True
    else:
        changed = templates.update(None, template, values, share)
    if not names_image:
        return changed
    node = storage_pools.find_node(entry["node"])
    location = DiskLocation(node, storage_pools.include(entry["pool"], node))
    known = any(
        copy.adopted and copy.volume == entry["volume"] and location.same_as(DiskLocation.of(copy))
        for version in template.versions
        for copy in version.copies
        if not version.error
    )
    if not known:
        images.add_adopted(None, template, location, entry["volume"])
    return changed or not known
