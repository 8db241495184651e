"""Declares storage pools, and works out which nodes can access a desktop's disk."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import defer, selectinload

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.text import text_problem
from bookables.db import db, fetch_all, fetch_rows, require_writing, writing
from bookables.errors import Conflict, Invalid, NotFound, raise_if_invalid
from bookables.models.desktops import Desktop
from bookables.models.disks import DiskOperation, OperationState
from bookables.models.hardware import Node
from bookables.models.isos import Iso
from bookables.models.people import User
from bookables.models.storage import PoolMember, StoragePool
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.models.templates import GuestSystem, ImageCopy, ImageState, Template
from bookables.services.base import events, permissions, task_schedule
from bookables.services.hardware import catalog
from hypervisor.model import IMAGE_POOL, TINY_POOL

_LARGE_COLUMNS = (Node.simulated_cards, Node.wanted_profiles, Node.card_choices, Node.first_report)
_NODES = select(Node).options(*map(defer, _LARGE_COLUMNS)).order_by(Node.id)
_SHARING = (
    select(PoolMember.pool_id, PoolMember.node_id)
    .join(StoragePool)
    .where(StoragePool.shared, PoolMember.error.is_(None))
)


@dataclass(frozen=True)
class DiskLocation:
    """A storage pool on a node. A pool of None is the one that the site creates on the node."""

    node: Node
    pool: StoragePool | None

    @classmethod
    def of(cls, item: Desktop | ImageCopy | Iso | DiskOperation) -> "DiskLocation":
        return cls(item.node, item.pool)

    @property
    def is_shared(self) -> bool:
        return self.pool is not None and self.pool.shared

    @property
    def label(self) -> str:
        if self.pool is None:
            return _("%(node)s (local)", node=self.node.name)
        if self.pool.shared:
            return _("%(pool)s (shared)", pool=self.pool.name)
        return _("%(pool)s on %(node)s (local)", pool=self.pool.name, node=self.node.name)

    def pool_name(self, template: Template | None = None) -> str:
        """The pool's name for `hypervisor`. The site keeps the tiny guest in a pool of its own."""
        if self.pool:
            return self.pool.name
        return TINY_POOL if template and template.system is GuestSystem.TINY else IMAGE_POOL

    def is_reached_from(self, node: Node) -> bool:
        sharing = self.pool.members if self.pool and self.pool.shared else []
        return node.uri in {self.node.uri, *(m.node.uri for m in sharing if m.error is None)}

    def same_as(self, other: "DiskLocation") -> bool:
        """Whether both locations hold the same volumes."""
        return self.pool is other.pool and (self.is_shared or self.node.uri == other.node.uri)


class DiskAccess:
    """Finds the nodes that can access a disk, and so can run its desktop.

    Nodes that have the same URI share one libvirt, and so can access the same disks.
    """

    def __init__(self) -> None:
        self._nodes = fetch_all(_NODES)
        self._uri_of = {node.id: node.uri for node in self._nodes}
        self._ids_at: dict[str, list[int]] = defaultdict(list)
        for node in self._nodes:
            if not node.deleted_at:
                self._ids_at[node.uri].append(node.id)
        self._sharing: dict[int | None, set[str]] = defaultdict(set)
        for pool_id, node_id in fetch_rows(_SHARING):
            self._sharing[pool_id].add(self._uri_of[node_id])
        self._known: dict[tuple[int | None, int | None], frozenset[int]] = {}

    def node_ids(self, node_id: int | None, pool_id: int | None) -> frozenset[int]:
        """Returns the ids of the nodes that can access a disk on this node and in this pool.

        If the disk is on no node yet, every node is returned.
        """
        if (node_id, pool_id) not in self._known:
            own = [self._uri_of[node_id]] if node_id else self._uri_of.values()
            uris = {*own, *self._sharing[pool_id]}
            found = frozenset(each for uri in uris for each in self._ids_at[uri])
            self._known[node_id, pool_id] = found
        return self._known[node_id, pool_id]

    def nodes(self, desktops: Sequence[Desktop]) -> Sequence[Node]:
        ids = frozenset[int]().union(*{self.node_ids(d.node_id, d.pool_id) for d in desktops})
        return [node for node in self._nodes if node.id in ids]

    @property
    def joins_nodes(self) -> bool:
        """Whether a shared pool lets any desktop move from one libvirt to another."""
        return any(len(uris) > 1 for uris in self._sharing.values())

    def nodes_joined_to(self, nodes: Sequence[Node]) -> Sequence[Node]:
        """Returns these nodes, and all to which their bookings could move through shared pools."""
        uris = {node.uri for node in nodes}
        while more := [pool for pool in self._sharing.values() if pool & uris and pool - uris]:
            uris = uris.union(*more)
        return [node for node in self._nodes if node.uri in uris]


def nodes_with_disk_access(*desktops: Desktop) -> Sequence[Node]:
    """Returns the nodes that can access the disk of at least one of these desktops."""
    return DiskAccess().nodes(desktops)


def locations_on(node: Node) -> list[DiskLocation]:
    """Returns the node's locations, best first: shared pools, local pools, and the site's own."""
    usable = (Node.uri == node.uri) & PoolMember.error.is_(None)
    query = select(StoragePool).join(PoolMember).join(Node).where(usable)
    pools = dict.fromkeys(fetch_all(query.order_by(StoragePool.shared.desc(), StoragePool.id)))
    return [DiskLocation(node, pool) for pool in (*pools, None)]


def all_pools(actor: User) -> Sequence[StoragePool]:
    permissions.require_admin(actor)
    members = selectinload(StoragePool.members).joinedload(PoolMember.node)
    return fetch_all(select(StoragePool).options(members).order_by(StoragePool.name))


def get_pool(actor: User, pool_id: int) -> StoragePool:
    permissions.require_admin(actor)
    if pool := db.session.get(StoragePool, pool_id):
        return pool
    raise NotFound(_("There is no such storage pool."))


def find_pool(name: str) -> StoragePool | None:
    return db.session.scalar(select(StoragePool).filter_by(name=name))


def find_node(name: str, field: str = "node") -> Node:
    if node := catalog.find_node(name):
        return node
    raise Invalid({field: _("There is no node named “%(name)s”.", name=name)})


def declare(actor: User, name: str, nodes: Collection[str], *, shared: bool) -> StoragePool:
    permissions.require_admin(actor)
    with writing():
        raise_if_invalid({"name": name_problem(name)})
        if find_pool(name):
            raise Invalid({"name": _("This pool is declared already. Add nodes to it instead.")})
        return save(actor, name, nodes, shared=shared)[0]


def save(
    actor: User | None, name: str, nodes: Collection[str], *, shared: bool
) -> tuple[StoragePool, bool]:
    """Creates or changes a pool's declaration. Returns the pool, and whether anything changed."""
    permissions.require_admin(actor)
    with writing():
        raise_if_invalid(
            {"name": name_problem(name), "nodes": None if nodes else _("Choose a node.")}
        )
        wanted = [find_node(node, "nodes") for node in dict.fromkeys(nodes)]
        pool = find_pool(name) or StoragePool(name=name, shared=shared)
        before = [member.node for member in pool.members]
        if (set(before), pool.shared) == (set(wanted), shared):
            return pool, False
        if pool.id is not None:
            _check_redeclaration(pool, wanted, shared=shared)
        changes = events.assign(pool, {"shared": shared})
        kept = [member for member in pool.members if member.node in wanted]
        pool.members = kept + [PoolMember(node=node) for node in wanted if node not in before]
        for member in pool.members:
            member.read_at = member.error = None
        db.session.add(pool)
        db.session.flush()
        read_soon(pool)
        changes["nodes"] = [[node.name for node in nodes] for nodes in (before, wanted)]
        events.log(actor, Message("storage_event.pool_declared", pool=name), changes=changes)
        return pool, True


def include(name: str, node: Node) -> StoragePool:
    """Returns the named pool. If it is not declared on the node, it is declared as local."""
    pool = find_pool(name)
    if pool and any(member.node.uri == node.uri for member in pool.members):
        return pool
    if pool and pool.shared:
        raise Invalid({"pool": f"{node.name} is not one of the nodes that share {name}."})
    raise_if_invalid({"pool": name_problem(name)})
    others = pool.node_names if pool else []
    return save(None, name, [*others, node.name], shared=False)[0]


def remove_pool(actor: User, pool_id: int) -> None:
    """Removes the pool's declaration. The pool itself stays in libvirt."""
    with writing():
        pool = get_pool(actor, pool_id)
        if _contents(pool):
            raise Conflict(
                _(
                    "Desktops or templates have their disks in this pool. That counts ISOs, and "
                    "deleted desktops that have not been purged."
                )
            )
        db.session.delete(pool)
        events.log(actor, Message("storage_event.pool_removed", pool=pool.name))


def refresh(actor: User, pool_id: int) -> None:
    with writing():
        read_soon(get_pool(actor, pool_id))


def read_soon(pool: StoragePool) -> None:
    """Has a worker read the pool again on each of its nodes."""
    require_writing()
    for member in pool.members:
        found = task_schedule.pending_tasks(
            Task.node_id == member.node_id, Task.kind == TaskKind.READ_POOLS
        )
        task = found[0] if found else Task(kind=TaskKind.READ_POOLS, node_id=member.node_id)
        task.failures, task.error = 0, None
        schedule_now(task)


def schedule_now(task: Task) -> None:
    """Saves the task as due now, and wakes the scheduler after the commit."""
    require_writing()
    task.due_at = task.run_at = clock.now()
    task.revision = (task.revision or 0) + 1
    db.session.add(task)
    task_schedule.wake_after_commit()


def desktops_awaiting_erasure() -> Sequence[int]:
    """Returns the ids of deleted desktops whose disks have not been erased yet."""
    erasing = (Task.kind == TaskKind.DELETE_DESKTOP) & (Task.state == TaskState.PENDING)
    kept = fetch_all(select(Desktop.id).where(Desktop.kept_until.is_not(None)))
    return [*kept, *(key for key in fetch_all(select(Task.desktop_id).where(erasing)) if key)]


def name_problem(name: str) -> str | None:
    plain = "/" not in name and name not in (".", "..")
    return text_problem(name, max_lengths.EXTERNAL_NAME) or (
        None if plain else _("This is a name, not a path.")
    )


def _contents(pool: StoragePool) -> list[Desktop | ImageCopy | Iso | DiskOperation]:
    """Returns everything that has a volume in the pool."""
    alive = Desktop.deleted_at.is_(None) | Desktop.id.in_(desktops_awaiting_erasure())
    erasing = select(Task.copy_id).filter_by(kind=TaskKind.DELETE_IMAGE, state=TaskState.PENDING)
    gone = (ImageState.DELETED, ImageState.FAILED)
    there = ImageCopy.state.not_in(gone) | ImageCopy.id.in_(erasing)
    return [
        *fetch_all(select(Desktop).where(Desktop.pool_id == pool.id, alive)),
        *fetch_all(select(ImageCopy).where(ImageCopy.pool_id == pool.id, there)),
        *fetch_all(select(Iso).where(Iso.pool_id == pool.id, Iso.state.not_in(gone))),
        *fetch_all(select(DiskOperation).filter_by(pool_id=pool.id, state=OperationState.RUNNING)),
    ]


def _check_redeclaration(pool: StoragePool, wanted: list[Node], *, shared: bool) -> None:
    """Raises `Invalid` if the new declaration does not fit the volumes already in the pool."""
    contents, uris = _contents(pool), {node.uri for node in wanted}
    uris |= {item.node.uri for item in contents if item.node.deleted_at}
    if pool.shared and not shared and contents:
        raise Invalid(
            {"shared": _("Bookings rest on this pool being shared while it holds disks.")}
        )
    if shared and not pool.shared and len({item.node.uri for item in contents}) > 1:
        raise Invalid({"shared": _("Several nodes keep disks of their own in pools of this name.")})
    if left := next((item.node for item in contents if item.node.uri not in uris), None):
        raise Invalid(
            {"nodes": _("%(node)s has desktops or templates in this pool.", node=left.name)}
        )
