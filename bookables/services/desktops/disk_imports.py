"""Makes desktops from the disks that another system left in a storage pool, from a list of owners.

Each disk is copied, with its backing files, into one new volume. The originals are only read.
"""

from dataclasses import dataclass
from pathlib import PurePosixPath

from sqlalchemy import select

from bookables import costly_requests
from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.db import db, fetch_all, let_others_write, require_writing, writing
from bookables.errors import Invalid, raise_if_invalid
from bookables.models.desktops import Desktop
from bookables.models.disks import DiskOperation, OperationKind, OperationState
from bookables.models.people import User
from bookables.services.base import events, permissions, task_schedule
from bookables.services.base.tables.reading import Layout, Row, read_table
from bookables.services.desktops import desktop_sizes, desktops
from bookables.services.people import users
from bookables.services.storage import disk_operations, images, templates
from bookables.services.storage.storage_pools import DiskLocation
from hypervisor.volumes import VolumeKind

LAYOUT = Layout(
    required=("owner", "disk"),
    optional=("name", "profile"),
    aliases={"username": "owner", "user": "owner", "volume": "disk", "file": "disk"}
    | {"desktop": "name", "gpu": "profile"},
    most_rows=2000,
)


@dataclass(frozen=True)
class Options:
    """Where the disks are, which template describes their hardware, and their usual GPU."""

    pool: str
    template: str
    profile: str
    node: str | None = None


@dataclass(frozen=True)
class Line:
    line: int
    owner: str
    disk: str
    # This is "new", "unchanged" or "error".
    outcome: str
    # The desktop's name, or what is wrong with the row.
    detail: str


@dataclass(frozen=True)
class Report:
    lines: list[Line]
    notes: list[str]

    @property
    def new(self) -> int:
        return sum(line.outcome == "new" for line in self.lines)


def import_disks(actor: User, data: bytes, options: Options, *, dry_run: bool = False) -> Report:
    """Begins to copy each row's disk. Rows with errors are left out, and it is safe to repeat."""
    permissions.require_admin(actor)
    costly_requests.admit()
    sheet = read_table(data, LAYOUT)
    with writing(dry_run=dry_run, in_parts=True):
        lines, work = [], _Import(actor, options)
        for row in sheet.rows:
            if let_others_write():
                work = _Import(actor, options)
            lines.append(work.add(row))
        return Report(lines, sheet.notes)


def finish(operation: DiskOperation, capacity: int) -> None:
    """Gives the desktop its copied disk, which has this many bytes."""
    require_writing()
    desktop = operation.desktop
    desktop.system_serial, desktop.has_disk = operation.disks[0]["to"], True
    desktop.disk_gib = max(desktop.disk_gib, -(-capacity >> 30))
    task_schedule.recheck_desktop(desktop.id)
    notice = Message("desktop.imported", desktop=desktop.name)
    events.notify(desktop.owner_id, "changed", notice, path=f"/desktops/{desktop.id}")


def give_up(operation: DiskOperation) -> None:
    """Deletes the desktop whose disk could not be copied, so that its row can be tried again."""
    require_writing()
    desktops.discard(db.session.get_one(User, operation.made_by_id), operation.desktop)


class _Import:
    def __init__(self, actor: User, options: Options) -> None:
        template = templates.find_named(options.template)
        if template is None or template.built_in:
            raise Invalid({"template": _("Choose a template other than the tiny guest.")})
        self._actor, self._template = actor, template
        self._resource = desktop_sizes.open_resource(actor, options.profile)
        self._location = location = images.find_location(options.node, options.pool)
        if location.pool is None:
            raise Invalid({"pool": _("Declare the pool that holds the disks.")})
        members = (m for m in location.pool.members if m.node.uri == location.node.uri)
        self._volumes = {volume for member in members for volume in member.volumes}
        earlier = (
            select(DiskOperation)
            .join(Desktop)
            .where(
                DiskOperation.kind == OperationKind.IMPORT,
                DiskOperation.state.in_((OperationState.RUNNING, OperationState.DONE)),
                Desktop.deleted_at.is_(None),
            )
        )
        self._imported = {
            operation.name: operation.desktop
            for operation in fetch_all(earlier)
            if DiskLocation.of(operation).same_as(location)
        }

    def add(self, row: Row) -> Line:
        owner, disk = row.values["owner"], PurePosixPath(row.values["disk"]).name
        try:
            raise_if_invalid({"row": row.problem})
            return Line(row.line, owner, disk, *self._add(row, disk))
        except Invalid as invalid:
            return Line(row.line, owner, disk, "error", " ".join(invalid.fields.values()))

    def _add(self, row: Row, disk: str) -> tuple[str, str]:
        if (owner := users.find_user(row.values["owner"])) is None:
            raise Invalid(
                {"owner": _("There is no user with that username. Import a roster first.")}
            )
        if earlier := self._imported.get(disk):
            if earlier.owner is not owner:
                raise Invalid(
                    {
                        "disk": _(
                            "That disk is already the desktop %(desktop)s.", desktop=earlier.name
                        )
                    }
                )
            return "unchanged", earlier.name
        if disk not in self._volumes:
            raise Invalid({"disk": _("The pool had no such file when it was last read.")})
        profile = row.values.get("profile")
        draft = desktops.DesktopDraft(
            row.values.get("name") or PurePosixPath(disk).stem[: max_lengths.DESKTOP_NAME],
            owner,
            desktop_sizes.open_resource(self._actor, profile) if profile else self._resource,
            self._template,
            standalone_in=self._location,
        )
        self._imported[disk] = desktop = desktops.create(self._actor, draft)
        copy = disk_operations.copy_of(VolumeKind.SYSTEM, 0)
        disk_operations.begin(self._actor, desktop, OperationKind.IMPORT, [copy], disk)
        return "new", desktop.name
