"""Steps on images and pools. A copy goes a block at a time, so it outlives any one job."""

import hashlib
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from sqlalchemy import select

from bookables import clock
from bookables.db import fetch_all, stop_reading, writing
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node
from bookables.models.storage import PoolMember
from bookables.models.tasks import Task, TaskKind
from bookables.models.templates import ImageCopy, ImageState
from bookables.services.base import events, task_schedule
from bookables.services.base.site import get_site
from bookables.services.scheduler.steps.context import LongStep, long_step
from bookables.services.scheduler.steps.results import Done, Fail, Skip, StepResult, wait
from bookables.services.storage import host_specs, image_copies
from bookables.services.storage.storage_pools import DiskLocation
from hypervisor.connect import open_host
from hypervisor.errors import (
    BadImage,
    DomainActive,
    HostError,
    HostUnreachable,
    OutcomeUnknown,
    PoolFull,
)
from hypervisor.images import HEADER_BYTES, examine
from hypervisor.model import BaseImage

BLOCK_BYTES = 32 * 2**20
# After this long a copy gives its worker back, and queues again.
TURN_SECONDS = 3
TRIES = 3
POOL_SECONDS = 300

Reader = Callable[[int, int], bytes]


class _SourceIsSilent(Exception):
    pass


@long_step
def copy_image(step: LongStep) -> StepResult:
    return _prepare(step, _describe if _copy_of(step).adopted else _transfer)


@long_step
def save_image(step: LongStep) -> StepResult:
    def capture(step: LongStep, copy: ImageCopy) -> StepResult:
        assert step.task.desktop is not None
        spec, image = host_specs.spec_of(step.task.desktop), host_specs.image_of(copy)
        step.host.images.capture(spec, image)
        return _describe(step, copy)

    return _prepare(step, capture)


@long_step
def delete_image(step: LongStep) -> StepResult:
    copy = _copy_of(step)
    if task_schedule.pending(Task.copy_id == copy.id, Task.kind != TaskKind.DELETE_IMAGE):
        return wait(2, "Waiting for the copy to stop.")
    image = host_specs.image_of(copy)
    step.host.images.delete(image)
    return Done()


@long_step
def read_pools(step: LongStep) -> StepResult:
    members = fetch_all(select(PoolMember).filter_by(node_id=step.task.node_id))
    unsure = [member for member in members if not _read_pool(step, member)]
    return wait(5 if unsure else POOL_SECONDS) if members else Done()


def _read_pool(step: LongStep, member: PoolMember) -> bool:
    """A shared pool's first node leaves a mark there, which the others must see."""
    pool, first = member.pool, member.pool.members[0]
    name, shared, leads, witness = pool.name, pool.shared, first is member, first.node.name
    if shared and not leads and not (first.read_at and first.error is None):
        return member.read_at is not None
    mark = BaseImage(name, f"bookables-{get_site().key}-shared-with-{first.node_id}")
    images, info, problem = step.host.images, None, None
    try:
        info = images.pool(name)
        if shared and images.size(mark) is None:
            if leads:
                images.begin(mark, 512)
            else:
                problem = f"It does not hold the same files here as on {witness}."
    except (HostUnreachable, OutcomeUnknown):
        raise
    except HostError as error:
        problem = str(error)
    with writing():
        if problem and problem != member.error:
            text = f"{member.node.name} cannot use the storage pool {name}. {problem}"
            events.notify_admins("storage", text)
        if leads and shared and not (problem or member.read_at):
            others = Task.node_id.in_([other.node_id for other in pool.members[1:]])
            task_schedule.recheck_now(Task.kind == TaskKind.READ_POOLS, others)
        member.read_at, member.error = clock.now(), problem
        if info:
            member.capacity, member.available = info.capacity, info.available
            member.volumes = list(info.volumes)
    return True


def _copy_of(step: LongStep) -> ImageCopy:
    assert step.task.copy is not None
    return step.task.copy


def _prepare(step: LongStep, work: Callable[[LongStep, ImageCopy], StepResult]) -> StepResult:
    copy = _copy_of(step)
    if copy.state is not ImageState.PREPARING:
        return Skip("The version was deleted.")
    try:
        verdict = work(step, copy)
    except _SourceIsSilent:
        return wait(5, "Waiting for a node that has the image to answer.")
    except (HostUnreachable, OutcomeUnknown):
        raise
    except HostError as error:
        final = isinstance(error, BadImage | PoolFull | DomainActive)
        if not final and step.task.failures + 1 < TRIES:
            raise
        return _give_up(step, copy, error)
    if isinstance(verdict, Done):
        _finish(copy)
    return verdict


def _finish(copy: ImageCopy) -> None:
    with writing():
        version = copy.version
        if copy.state is ImageState.PREPARING:
            copy.state = version.state = ImageState.READY
        staged = image_copies.staged_file(version)
        _wake_desktops(copy)
    staged.unlink(missing_ok=True)


def _give_up(step: LongStep, copy: ImageCopy, error: HostError) -> StepResult:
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
            text = f"Version {version.number} of {version.template.name} failed. {error}"
            if version.made_by_id:
                events.notify(version.made_by_id, "storage", text)
            else:
                events.notify_admins("storage", text)
        _wake_desktops(copy)
    return Fail(str(error))


def _wake_desktops(copy: ImageCopy) -> None:
    waiting = select(Desktop.id).filter_by(version_id=copy.version_id)
    others = select(ImageCopy.id).filter_by(version_id=copy.version_id)
    task_schedule.recheck_now(Task.desktop_id.in_(waiting) | Task.copy_id.in_(others))


def _describe(step: LongStep, copy: ImageCopy) -> StepResult:
    image = host_specs.image_of(copy)
    size = step.host.images.size(image)
    if size is None:
        raise BadImage(f"Storage pool {image.pool} has no volume named {image.volume}.")
    facts = examine(step.host.images.read(image, 0, HEADER_BYTES), size)
    with writing():
        version = copy.version
        version.size, version.capacity, version.format = size, facts.capacity, facts.format
    return Done()


def _transfer(step: LongStep, copy: ImageCopy) -> StepResult:
    image, size, done = host_specs.image_of(copy), copy.version.size or 0, copy.copied
    staged, is_qcow = image_copies.staged_file(copy.version), copy.version.format == "qcow2"
    retrying = step.task.failures > 0
    with _source(copy) as read:
        images, until = step.host.images, time.monotonic() + TURN_SECONDS
        if done == 0:
            if is_qcow and staged.exists():
                _check_tables(staged)
            images.begin(image, size)
        while done < size:
            length = min(BLOCK_BYTES, size - done)
            block = read(done, length)
            if len(block) != length:
                raise BadImage("The image is shorter than it was. Add it as a new version.")
            digest = hashlib.sha256(block).hexdigest()
            # The volume starts as zeros, and stays thin where the image is empty.
            if retrying or block.count(0) != length:
                images.write(image, done, block)
            if hashlib.sha256(images.read(image, done, length)).hexdigest() != digest:
                raise HostError(f"The copy differs from its source at {done >> 20:,} MiB.")
            if not _record_block(copy, done, length, digest):
                return Skip("The version was deleted.")
            done += length
            if done < size and time.monotonic() > until:
                return wait(0, f"{100 * done // size}% copied.")
    return Done()


def _record_block(copy: ImageCopy, offset: int, length: int, digest: str) -> bool:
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
def _source(copy: ImageCopy) -> Iterator[Reader]:
    staged = image_copies.staged_file(copy.version)
    ready = [other for other in copy.version.copies if other.state is ImageState.READY]
    if not ready and staged.exists():
        yield partial(_read_file, staged)
        return
    if not ready:
        raise BadImage("The uploaded file is not on this worker. It needs the web server's home.")
    found = next(((c, n) for c in ready for n in _nodes_with(c) if n.error is None), None)
    if found is None:
        raise _SourceIsSilent
    image, config = host_specs.image_of(found[0]), host_specs.config_of(found[1])
    stop_reading()

    def read(offset: int, length: int) -> bytes:
        with _blaming_the_source():
            return host.images.read(image, offset, length)

    with _blaming_the_source():
        host = open_host(config)
    with closing(host):
        yield read


@contextmanager
def _blaming_the_source() -> Iterator[None]:
    """Or the node that is being written to would be recorded as silent."""
    try:
        yield
    except HostUnreachable as error:
        raise _SourceIsSilent from error


def _nodes_with(copy: ImageCopy) -> list[Node]:
    sharing = copy.pool.members if copy.pool and DiskLocation.of(copy).is_shared else []
    return [copy.node, *(member.node for member in sharing if member.error is None)]


def _read_file(path: Path, offset: int, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def _check_tables(path: Path) -> None:
    """Finds a download that was cut short. The header is known to name no other file."""
    if program := shutil.which("qemu-img"):
        done = subprocess.run([program, "check", "-f", "qcow2", path], capture_output=True)
        # 3 is for leaked clusters, which only waste space.
        if done.returncode not in (0, 3):
            raise BadImage("This qcow2 image is damaged or cut short.")
