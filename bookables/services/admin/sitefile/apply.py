"""Changes the site to match a site file.

A file with an error saves nothing. Applying a file again changes nothing, and nothing is ever
deleted.

Saving thousands of users and desktops in one transaction would hold up every booking. So a large
file is first checked whole in a dry run. Its users and desktops that cannot affect a booking are
then saved in parts, and all the rest in one transaction.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from sqlalchemy import select

from bookables.core.messages import Message
from bookables.core.sharing import Role
from bookables.core.text import number_problem
from bookables.db import fetch_all, let_others_write, writing
from bookables.errors import Conflict, Invalid, raise_if_invalid
from bookables.models.desktops import Desktop
from bookables.models.fleets import Purpose
from bookables.models.people import User
from bookables.models.shares import ShareList
from bookables.services.admin.site_settings import change_settings
from bookables.services.admin.sitefile import fleet_entries, node_entries, storage_entries
from bookables.services.admin.sitefile.schema import IDENTITY, BadSiteFile, Entry, describe_position
from bookables.services.base import events
from bookables.services.changes import stakeholders
from bookables.services.changes.site_changes import GENERAL_CAUSE, SiteChange, site_change
from bookables.services.desktops import desktops
from bookables.services.hardware import catalog
from bookables.services.monitoring import prices, terms
from bookables.services.people import share_lists, users
from bookables.services.people.share_lists import ShareNames
from bookables.services.priorities import rules
from bookables.services.storage import storage_pools, templates
from hypervisor.errors import HostError

T = TypeVar("T")

_SINGULAR = {"categories": "category"}
# Maps a field's name in the code to its key in the file, where the two differ.
_KEYS = {"family": "rule"}
# A file that changes no more users and desktops than this is saved in one transaction.
MOST_IN_ONE_TRANSACTION = 100
_NUMEROUS = ("users", "desktops")
_PARTLY_SAVED = (
    "The site changed while this large file was being saved, so only some of it is saved. "
    "Correct the entry, and apply the file again."
)

# An entry's kind, and its index among the entries of that kind.
Position = tuple[str, int]


@dataclass
class Report:
    changed: list[str] = field(default_factory=list)
    unchanged: int = 0
    warnings: list[str] = field(default_factory=list)
    change: SiteChange = field(default_factory=SiteChange)


def apply_site(document: Entry, *, dry_run: bool = False) -> Report:
    """Applies a checked site file. A dry run only reports the changes."""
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
    file = _SiteFile(document, probes)
    positions = file.positions()
    if not dry_run and _is_large(positions):
        trial = _SiteFile(document, probes)
        trial.apply_together(positions, dry_run=True)
        positions = [p for p in positions if p in trial.changed or p[0] not in _NUMEROUS]
    if not dry_run and _is_large(positions):
        report.change = file.apply_in_parts(positions)
    else:
        report.change = file.apply_together(positions, dry_run=dry_run)
    changed = [position for position in positions if position in file.changed]
    report.changed = ["settings"] * file.settings_changed + [
        f"{_SINGULAR.get(kind, kind[:-1])} {document[kind][index][IDENTITY[kind]]}"
        for kind, index in changed
    ]
    report.unchanged = len(file.positions()) - len(changed)
    return report


def _is_large(positions: Sequence[Position]) -> bool:
    return sum(kind in _NUMEROUS for kind, _ in positions) > MOST_IN_ONE_TRANSACTION


class _SiteFile:
    """Applies entries of one file, and remembers which of them changed something."""

    def __init__(self, document: Entry, probes: dict[str, node_entries.Probe]) -> None:
        self._document = document
        self.settings_changed = False
        self.changed: set[Position] = set()
        self._appliers: dict[str, Callable[[Entry], bool]] = {
            "fleets": fleet_entries.apply_fleet,
            "nodes": lambda entry: node_entries.apply_node(entry, probes[entry["name"]]),
            "users": lambda entry: users.save_user(None, users.UserDraft(**entry)),
            "rules": _apply_rule,
            "resources": _apply_resource,
            "categories": storage_entries.apply_category,
            "pools": storage_entries.apply_pool,
            "templates": storage_entries.apply_template,
            "desktops": _apply_desktop,
            "terms": lambda entry: _apply_term(entry, document["terms"]),
        }

    def positions(self) -> list[Position]:
        """Returns all the entries, in the order in which they must be applied."""
        counts = {kind: len(self._document.get(kind, [])) for kind in self._appliers}
        return [(kind, index) for kind, count in counts.items() for index in range(count)]

    def apply_together(self, positions: Sequence[Position], *, dry_run: bool = False) -> SiteChange:
        """Applies the settings and these entries as one change to the site."""
        settings = {key: value for key, value in self._document.items() if key not in IDENTITY}
        currency = settings.pop("currency", None)
        with site_change(None, GENERAL_CAUSE, dry_run=dry_run) as change:
            with self._naming_errors(()):
                self.settings_changed = bool(change_settings(None, settings))
                if currency:
                    self.settings_changed |= prices.set_currency(None, currency)
            for position in positions:
                self._apply(position)
        return change

    def apply_in_parts(self, positions: Sequence[Position]) -> SiteChange:
        """Applies entries that a dry run has passed, without holding the write lock for long."""
        try:
            done = self._apply_users_without_stake([p for p in positions if p[0] == "users"])
            at_stake = User.username.in_(stakeholders.usernames())
            booked = set(fetch_all(select(Desktop.name).join(Desktop.owner).where(at_stake)))
            last = [p for p in positions if p[0] == "desktops" and self._name(p) not in booked]
            apart = {*done, *last}
            change = self.apply_together([p for p in positions if p not in apart])
            with writing(in_parts=True):
                for position in last:
                    let_others_write()
                    self._apply(position)
        except BadSiteFile as error:
            raise BadSiteFile(*error.problems, outcome=_PARTLY_SAVED) from None
        return change

    def _apply_users_without_stake(self, positions: Sequence[Position]) -> list[Position]:
        """Applies, and returns, the entries of users who have no booking and teach no class.

        Admins are left out too, since whether one may be demoted depends on the entries before.
        """
        admins = select(User.username).filter_by(role=Role.ADMIN)
        done, left_out = [], None
        with writing(in_parts=True):
            for position in positions:
                if let_others_write() or left_out is None:
                    left_out = {*fetch_all(stakeholders.usernames()), *fetch_all(admins)}
                if users.normalize_username(self._name(position)) not in left_out:
                    self._apply(position)
                    done.append(position)
        return done

    def _name(self, position: Position) -> str:
        kind, index = position
        name: str = self._document[kind][index][IDENTITY[kind]]
        return name

    def _apply(self, position: Position) -> None:
        kind, index = position
        with self._naming_errors(position):
            if self._appliers[kind](self._document[kind][index]):
                self.changed.add(position)

    @contextmanager
    def _naming_errors(self, path: tuple[str | int, ...]) -> Iterator[None]:
        """Turns a service's error into a `BadSiteFile` that says where in the file it is."""
        try:
            yield
        except Invalid as error:
            problems = [
                f"{describe_position(self._document, (*path, _KEYS.get(key, key)))}: {problem}"
                for key, problem in error.fields.items()
            ]
            raise BadSiteFile(*problems) from None
        except Conflict as error:
            raise BadSiteFile(f"{describe_position(self._document, path)}: {error}") from None


def _pick(entry: Entry, *fields: str) -> Entry:
    """Returns those of the named fields that the entry gives, under the code's names for them."""
    return {name: entry[key] for name in fields if (key := _KEYS.get(name, name)) in entry}


def _require_found(found: T | None, key: str, problem: str) -> T:
    if found is None:
        raise Invalid({key: problem})
    return found


def _update(
    row: object, share_list: ShareList, entry: Entry, values: Entry, event: Message
) -> bool:
    changes = events.assign(row, values)
    if "share" in entry:
        changes |= share_lists.replace(share_list, ShareNames(**entry["share"]))
    if changes:
        events.log(None, event, changes=changes)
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
    changed = _update(
        resource,
        resource.share_list,
        entry,
        values,
        Message("hardware_event.resource_changed", profile=profile),
    )
    if "price" in entry:
        try:
            changed |= prices.set_prices(None, {profile: entry["price"]})
        except Invalid as invalid:
            raise Invalid({"price": " ".join(invalid.fields.values())}) from None
    return changed


def _apply_term(entry: Entry, all_entries: list[Entry]) -> bool:
    term, draft = terms.find_term(entry["name"]), terms.TermDraft(**entry)
    later = [each["name"] for each in all_entries[all_entries.index(entry) + 1 :]]
    return terms.save_term(None, term.id if term else None, draft, saved_next=later)[1]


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
