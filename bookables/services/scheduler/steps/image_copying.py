"""The steps that copy, save and delete images, and read storage pools.

A copy records its progress after each block, so that a later job can continue it.
"""

import hashlib
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import N_
from bookables.core.messages import Message
from bookables.db import fetch_all, stop_reading, writing
from bookables.models.desktops import Desktop
from bookables.models.storage import PoolMember
from bookables.models.tasks import Task, TaskKind
from bookables.models.templates import ImageCopy, ImageState
from bookables.services.base import events, task_schedule
from bookables.services.base.site import get_site
from bookables.services.scheduler.steps.context import LongStep, long_step
from bookables.services.scheduler.steps.other_nodes import (
    OtherNodeUnreachable,
    calling_other_node,
    open_other_node,
)
from bookables.services.scheduler.steps.results import Done, Fail, Skip, StepResult, wait
from bookables.services.storage import host_specs, image_copies
from hypervisor.errors import (
    BadImage,
    DomainActive,
    HostError,
    HostUnreachable,
    OutcomeUnknown,
    PoolFull,
)
from hypervisor.images import HEADER_BYTES, inspect_image
from hypervisor.model import BaseImage

BLOCK_BYTES = 32 * 2**20
# After copying for this long, the step returns and is queued again, which frees its worker.
COPY_SLICE_SECONDS = 3
TRIES = 3
# A desktop cannot start while it is being saved, so a save that hangs must end.
LONGEST_SAVE = timedelta(hours=3)
POOL_POLL_SECONDS = 300

Reader = Callable[[int, int], bytes]


@long_step
def copy_image(step: LongStep) -> StepResult:
    """Copies an image into a storage pool. An adopted image is there already, and is only read."""
    return _make_ready(step, _record_image_details if _copy_of(step).adopted else _transfer)


@long_step
def save_image(step: LongStep) -> StepResult:
    """Saves a desktop's disk as the image of a template's version."""

    def capture(step: LongStep, copy: ImageCopy) -> StepResult:
        assert step.task.desktop is not None
        spec, image = host_specs.spec_of(step.task.desktop), host_specs.image_of(copy)
        clean, begun = copy.version.cleaned, step.task.began_at or clock.now()
        try:
            step.host.images.capture(spec, image, clean=clean)
        except OutcomeUnknown as error:
            if clock.now() > begun + LONGEST_SAVE:
                raise BadImage(N_("Saving the disk took too long, and was given up.")) from error
            raise
        return _record_image_details(step, copy)

    return _make_ready(step, capture)


@long_step
def delete_image(step: LongStep) -> StepResult:
    copy = _copy_of(step)
    if task_schedule.pending_tasks(Task.copy_id == copy.id, Task.kind != TaskKind.DELETE_IMAGE):
        return wait(2, N_("Waiting for the copy to stop."))
    if task_schedule.pending_tasks(
        Task.kind == TaskKind.DELETE_DESKTOP,
        Task.desktop.has(version_id=copy.version_id),
        Task.node_id == step.task.node_id,
    ):
        return wait(2, N_("Waiting for the desktops that rest on it to be erased."))
    image = host_specs.image_of(copy)
    step.host.images.delete(image)
    return Done()


@long_step
def read_pools(step: LongStep) -> StepResult:
    """Reads the node's storage pools, and repeats that every few minutes."""
    members = fetch_all(select(PoolMember).filter_by(node_id=step.task.node_id))
    postponed = [member for member in members if not _read_pool(step, member)]
    return wait(5 if postponed else POOL_POLL_SECONDS) if members else Done()


def _read_pool(step: LongStep, member: PoolMember) -> bool:
    """Records the size and the volumes of one pool on this node.

    To prove that a pool is shared, its first node creates a marker volume, which the other nodes
    must see. Returns False if this node has never read the pool, and must wait for that marker.
    """
    pool, first = member.pool, member.pool.members[0]
    name, shared, is_first, first_name = pool.name, pool.shared, first is member, first.node.name
    if shared and not is_first and not (first.read_at and first.error is None):
        return member.read_at is not None
    marker = BaseImage(name, f"bookables-{get_site().key}-shared-with-{first.node_id}")
    images, info, problem = step.host.images, None, None
    try:
        info = images.pool(name)
        if shared and images.size(marker) is None:
            if is_first:
                images.begin(marker, 512)
            else:
                problem = f"It does not hold the same files here as on {first_name}."
    except (HostUnreachable, OutcomeUnknown):
        raise
    except HostError as error:
        problem = str(error)
    with writing():
        if problem and problem != member.error:
            alert = Message(
                "storage.pool_unusable", node=member.node.name, pool=name, cause=problem
            )
            events.notify_admins("storage", alert)
        if is_first and shared and not (problem or member.read_at):
            others = Task.node_id.in_([other.node_id for other in pool.members[1:]])
            task_schedule.recheck_now(Task.kind == TaskKind.READ_POOLS, others)
        member.read_at, member.error = clock.now(), problem
        if info:
            member.capacity, member.available = info.capacity, info.available
            member.volumes = list(info.volumes)
    return True


def is_worth_retrying(step: LongStep, error: HostError) -> bool:
    """Whether a copy goes on after this error. A node that is down never makes one fail."""
    if isinstance(error, HostUnreachable | OutcomeUnknown):
        return True
    final = isinstance(error, BadImage | PoolFull | DomainActive)
    return not final and step.task.failures + 1 < TRIES


def _copy_of(step: LongStep) -> ImageCopy:
    assert step.task.copy is not None
    return step.task.copy


def _make_ready(step: LongStep, work: Callable[[LongStep, ImageCopy], StepResult]) -> StepResult:
    """Runs `work` on the copy, and marks the copy as ready or failed when that is settled."""
    copy = _copy_of(step)
    if copy.state is not ImageState.PREPARING:
        return Skip(N_("The version was deleted."))
    try:
        result = work(step, copy)
    except OtherNodeUnreachable:
        return wait(5, N_("Waiting for a node that has the image to answer."))
    except HostError as error:
        if is_worth_retrying(step, error):
            raise
        return _give_up(step, copy, error)
    if isinstance(result, Done):
        _finish(copy)
    return result


def _finish(copy: ImageCopy) -> None:
    with writing():
        version = copy.version
        if copy.state is ImageState.PREPARING:
            copy.state = ImageState.READY
            # A deleted version is still copied when a disk that rests on it moves.
            if version.state is not ImageState.DELETED:
                version.state = ImageState.READY
        staged = image_copies.staged_file(version)
        _recheck_waiting_tasks(copy)
    staged.unlink(missing_ok=True)


def _give_up(step: LongStep, copy: ImageCopy, error: HostError) -> StepResult:
    """Marks the copy as failed, and deletes what was written of it."""
    image, staged = host_specs.image_of(copy), image_copies.staged_file(copy.version)
    if not copy.adopted:
        step.host.images.delete(image)
    if isinstance(error, BadImage):
        staged.unlink(missing_ok=True)
    with writing():
        version = copy.version
        if copy.state is ImageState.PREPARING:
            copy.state, copy.error, copy.copied = ImageState.FAILED, str(error), 0
        if version.state is ImageState.PREPARING:
            version.state, version.error = ImageState.FAILED, str(error)
            alert = Message(
                "storage.version_failed",
                number=version.number,
                template=version.template.name,
                cause=str(error),
            )
            if version.made_by_id:
                events.notify(version.made_by_id, "storage", alert)
            else:
                events.notify_admins("storage", alert)
        _recheck_waiting_tasks(copy)
    return Fail(str(error))


def _recheck_waiting_tasks(copy: ImageCopy) -> None:
    waiting = select(Desktop.id).filter_by(version_id=copy.version_id)
    others = select(ImageCopy.id).filter_by(version_id=copy.version_id)
    task_schedule.recheck_now(Task.desktop_id.in_(waiting) | Task.copy_id.in_(others))


def _record_image_details(step: LongStep, copy: ImageCopy) -> StepResult:
    """Reads the image's header, and records its size and format on its version."""
    image = host_specs.image_of(copy)
    size = step.host.images.size(image)
    if size is None:
        raise BadImage(f"Storage pool {image.pool} has no volume named {image.volume}.")
    facts = inspect_image(step.host.images.read(image, 0, HEADER_BYTES), size)
    with writing():
        version = copy.version
        version.size, version.capacity, version.format = size, facts.capacity, facts.format
    return Done()


def _transfer(step: LongStep, copy: ImageCopy) -> StepResult:
    """Copies blocks for a few seconds, and reads each one back to verify it."""
    image, size, done = host_specs.image_of(copy), copy.version.size or 0, copy.copied
    staged, is_qcow = image_copies.staged_file(copy.version), copy.version.format == "qcow2"
    retrying = step.task.failures > 0
    with _open_source(copy) as read:
        images, until = step.host.images, time.monotonic() + COPY_SLICE_SECONDS
        if done == 0:
            if is_qcow and staged.exists():
                _check_qcow2(staged)
            images.begin(image, size)
        while done < size:
            length = min(BLOCK_BYTES, size - done)
            block = read(done, length)
            if len(block) != length:
                raise BadImage(N_("The image is shorter than it was. Add it as a new version."))
            digest = hashlib.sha256(block).hexdigest()
            # A new volume reads as zeros, so blocks of zeros are skipped, and take no space. A
            # retry writes them too, since the failed try may have left other bytes there.
            if retrying or block.count(0) != length:
                images.write(image, done, block)
            if hashlib.sha256(images.read(image, done, length)).hexdigest() != digest:
                raise HostError(f"The copy differs from its source at {done >> 20:,} MiB.")
            if not _record_block(copy, done, length, digest):
                return Skip(N_("The version was deleted."))
            done += length
            if done < size and time.monotonic() > until:
                return wait(0, f"{100 * done // size}% copied.")
    return Done()


def _record_block(copy: ImageCopy, offset: int, length: int, digest: str) -> bool:
    """Records that a block is copied, and returns whether the copy is still wanted.

    The first copy of a version stores each block's checksum, and later copies must match it.
    """
    with writing():
        version, index = copy.version, offset // BLOCK_BYTES
        if index == len(version.digests):
            version.digests = [*version.digests, digest]
        elif version.digests[index] != digest:
            raise BadImage(
                f"The image no longer matches its checksum at {offset >> 20:,} MiB. "
                "Its file was changed or damaged."
            )
        copy.copied = offset + length
        if copy.copied == version.size:
            version.checksum = hashlib.sha256(bytes.fromhex("".join(version.digests))).hexdigest()
        return copy.state is ImageState.PREPARING


@contextmanager
def _open_source(copy: ImageCopy) -> Iterator[Reader]:
    """Yields a reader of the image: from a finished copy, or else from the uploaded file."""
    staged = image_copies.staged_file(copy.version)
    ready = [other for other in copy.version.copies if other.state is ImageState.READY]
    if not ready and staged.exists():
        yield partial(read_file, staged)
        return
    if not ready:
        raise BadImage(
            N_("The uploaded file is not on this worker. It needs the web server's home.")
        )
    if not (sources := image_copies.sources_of(copy.version)):
        raise BadImage(N_("The only node that has the image has been removed."))
    found = next((source for source in sources if source[1].error is None), None)
    if found is None:
        raise OtherNodeUnreachable
    image, config = host_specs.image_of(found[0]), host_specs.config_of(found[1])
    stop_reading()

    def read(offset: int, length: int) -> bytes:
        with calling_other_node():
            return host.images.read(image, offset, length)

    with open_other_node(config) as host:
        yield read


def read_file(path: Path, offset: int, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def _check_qcow2(path: Path) -> None:
    """Has `qemu-img` find a damaged or truncated image, such as an interrupted download.

    This is safe, because the image's header was already checked to refer to no other file.
    """
    if program := shutil.which("qemu-img"):
        done = subprocess.run([program, "check", "-f", "qcow2", path], capture_output=True)
        # Exit status 3 means leaked clusters, which only waste space.
        if done.returncode not in (0, 3):
            raise BadImage(N_("This qcow2 image is damaged or cut short."))
