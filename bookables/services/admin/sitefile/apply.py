"""Changes the site to match a site file.

The whole file is applied or none of it is. Applying it again changes nothing, and nothing is ever
deleted.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from bookables.core.text import number_problem
from bookables.errors import Conflict, Invalid, raise_if_invalid
from bookables.models.desktops import Desktop
from bookables.models.fleets import Purpose
from bookables.models.shares import ShareList
from bookables.services.admin.site_settings import change_settings
from bookables.services.admin.sitefile import fleet_entries, node_entries, storage_entries
from bookables.services.admin.sitefile.schema import IDENTITY, BadSiteFile, Entry, describe_position
from bookables.services.base import events
from bookables.services.changes.site_changes import GENERAL_CAUSE, SiteChange, site_change
from bookables.services.desktops import desktops
from bookables.services.hardware import catalog
from bookables.services.people import share_lists, users
from bookables.services.people.share_lists import ShareNames
from bookables.services.priorities import rules
from bookables.services.storage import storage_pools, templates
from hypervisor.errors import HostError

T = TypeVar("T")

_SINGULAR = {"categories": "category"}
# Maps a field's name in the code to its key in the file, where the two differ.
_KEYS = {"family": "rule"}


@dataclass
class Report:
    changed: list[str] = field(default_factory=list)
    unchanged: int = 0
    warnings: list[str] = field(default_factory=list)
    change: SiteChange = field(default_factory=SiteChange)


def apply_site(document: Entry, *, dry_run: bool = False) -> Report:
    """Applies a checked site file in one transaction. A dry run only reports the changes."""
    probes = {entry["name"]: node_entries.probe_node(entry) for entry in document.get("nodes", [])}
    report = Report()
    report.warnings = [
        f"Node {name} is not answering, and is recorded all the same. {probe.answer}"
        for name, probe in probes.items()
        if isinstance(probe.answer, HostError)
    ]
    report.warnings += [
        text for item in probes.items() for text in node_entries.unknown_card_warnings(*item)
    ]
    appliers: dict[str, Callable[[Entry], bool]] = {
        "fleets": fleet_entries.apply_fleet,
        "nodes": lambda entry: node_entries.apply_node(entry, probes[entry["name"]]),
        "users": lambda entry: users.save_user(None, users.UserDraft(**entry)),
        "rules": _apply_rule,
        "resources": _apply_resource,
        "categories": storage_entries.apply_category,
        "pools": storage_entries.apply_pool,
        "templates": storage_entries.apply_template,
        "desktops": _apply_desktop,
    }
    with site_change(None, GENERAL_CAUSE, dry_run=dry_run) as report.change:
        path: tuple[str | int, ...] = ()
        try:
            if change_settings(None, {k: v for k, v in document.items() if k not in IDENTITY}):
                report.changed.append("settings")
            for kind, apply in appliers.items():
                for index, entry in enumerate(document.get(kind, [])):
                    path = (kind, index)
                    if apply(entry):
                        report.changed.append(
                            f"{_SINGULAR.get(kind, kind[:-1])} {entry[IDENTITY[kind]]}"
                        )
                    else:
                        report.unchanged += 1
        except Invalid as error:
            problems = [
                f"{describe_position(document, (*path, _KEYS.get(key, key)))}: {problem}"
                for key, problem in error.fields.items()
            ]
            raise BadSiteFile(*problems) from None
        except Conflict as error:
            raise BadSiteFile(f"{describe_position(document, path)}: {error}") from None
    return report


def _pick(entry: Entry, *fields: str) -> Entry:
    """Returns those of the named fields that the entry gives, under the code's names for them."""
    return {name: entry[key] for name in fields if (key := _KEYS.get(name, name)) in entry}


def _require_found(found: T | None, key: str, problem: str) -> T:
    if found is None:
        raise Invalid({key: problem})
    return found


def _update(row: object, share_list: ShareList, entry: Entry, values: Entry, what: str) -> bool:
    changes = events.assign(row, values)
    if "share" in entry:
        changes |= share_lists.replace(share_list, ShareNames(**entry["share"]))
    if changes:
        events.log(None, f"Changed the {what}", changes=changes)
    return bool(changes)


def _apply_rule(entry: Entry) -> bool:
    rule = rules.find_rule(entry["name"])
    base = rules.RuleDraft.of(rule) if rule else rules.RuleDraft(entry["name"])
    draft = replace(base, **_pick(entry, "description", "family", "start_now", *rules.RANGES))
    share = ShareNames(**entry["share"]) if "share" in entry else None
    return rules.save_rule(None, rule.id if rule else None, draft, share)[1]


def _no_profile(profile: str) -> str:
    return f"No node has {profile!r} enabled. Add it to a node's profiles."


def _apply_resource(entry: Entry) -> bool:
    profile = entry["profile"]
    resource = _require_found(catalog.find_resource(profile), "profile", _no_profile(profile))
    values = _pick(entry, "name", "description", "family")
    return _update(resource, resource.share_list, entry, values, f"resource {profile}")


def _check_size(values: Entry) -> None:
    ranges = {"memory_mib": templates.MEMORY_MIB, "vcpus": templates.VCPUS}
    raise_if_invalid(
        {key: number_problem(values[key], *ranges[key]) for key in ranges if key in values}
    )


def _apply_desktop(entry: Entry) -> bool:
    draft = desktops.DesktopDraft(
        name=entry["name"],
        owner=_require_found(
            users.find_user(entry["owner"]), "owner", f"No user {entry['owner']!r}."
        ),
        resource=_require_found(
            catalog.find_resource(entry["profile"]), "profile", _no_profile(entry["profile"])
        ),
        template=_require_found(
            storage_entries.find_template(entry.get("template")), "template", "No such template."
        ),
        node=_require_found(catalog.find_node(entry["node"]), "node", "No such node.")
        if "node" in entry
        else None,
        purpose=Purpose(entry.get("purpose", Purpose.DESKTOPS)),
        **_pick(entry, "memory_mib", "vcpus", "data_gib", "gpu_count"),
    )
    options = _pick(entry, "auto_start", "cpu_fallback")
    desktop = desktops.find_named(draft.name)
    if desktop is None:
        events.assign(desktops.create(None, draft), options)
        return True
    _check_size(entry)
    _require_same_disk(desktop, draft, entry)
    options |= _pick(entry, "gpu_count", "purpose")
    return desktops.reconfigure(
        None, desktop, draft.owner, draft.resource, _pick(entry, "memory_mib", "vcpus") | options
    )


def _require_same_disk(desktop: Desktop, draft: desktops.DesktopDraft, entry: Entry) -> None:
    """Refuses an entry that gives an existing desktop another template, or a node that cannot use
    its disk.
    """
    if "template" in entry and desktop.template is not draft.template:
        raise Invalid({"template": "An existing desktop keeps its template, and so its disk."})
    if draft.node and draft.node not in storage_pools.nodes_with_disk_access(desktop):
        raise Invalid({"node": "An existing desktop stays where its disk is."})
