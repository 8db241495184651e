"""The steps that carry out a `DiskOperation`, and that erase volumes which nothing needs any more.

Restore points and moves copy volumes byte for byte, so that an overlay stays as small as it is.
Every block is written first, and then all are read back and their checksum compared. Downloads and
imports have the node flatten a disk instead.
"""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import func, select

from bookables import clock
from bookables.core.i18n import N_
from bookables.db import fetch_rows, stop_reading, writing
from bookables.errors import Conflict
from bookables.models.desktops import Desktop, Power
from bookables.models.disks import DiskOperation, OperationKind, OperationState
from bookables.models.tasks import Task, TaskKind
from bookables.models.templates import ImageState
from bookables.services.base import task_schedule
from bookables.services.desktops import disk_downloads, disk_imports, restore_points
from bookables.services.resources import disk_moves
from bookables.services.scheduler.steps import image_copying
from bookables.services.scheduler.steps.context import LongStep, long_step
from bookables.services.scheduler.steps.other_nodes import (
    OtherNodeUnreachable,
    calling_other_node,
    open_other_node,
)
from bookables.services.scheduler.steps.results import Done, Fail, Skip, StepResult, Wait, wait
from bookables.services.storage import disk_operations, host_specs, image_copies
from bookables.services.storage.storage_pools import DiskLocation
from hypervisor.errors import BadImage, DomainActive, HostError
from hypervisor.images import HEADER_BYTES, inspect_image, with_backing_file
from hypervisor.interface import Host
from hypervisor.model import BaseImage, DesktopSpec
from hypervisor.volumes import VolumeKind

# This many of the admins' moves and imports write to one node at a time.
MOST_AT_ONCE = 2
# libvirt cannot flush a volume, and Linux writes changed pages out within 35 seconds. A move is
# checked only after that, so that a power cut cannot lose a copy whose original is being erased.
WRITE_BACK = timedelta(seconds=40)
_FINISH = {
    OperationKind.SAVE_POINT: restore_points.finish_saving,
    OperationKind.RESTORE: restore_points.finish_restoring,
    OperationKind.MOVE: disk_moves.finish,
    OperationKind.EXPORT: disk_downloads.finish_preparing,
}


@dataclass
class _Volume:
    source: BaseImage
    target: BaseImage
    # UEFI variables and a TPM's state exist only once a UEFI desktop has run.
    is_required: bool
    # For a system disk that moves, this says on which image it will rest there.
    rebase_to: DesktopSpec | None = None
    size: int = 0


@long_step
def copy_disks(step: LongStep) -> StepResult:
    assert step.task.desktop is not None
    if (operation := disk_operations.running(step.task.desktop)) is None:
        return Skip(N_("It was stopped."))
    activity, target = disk_operations.activity(operation), operation.node.name
    try:
        if reason := _reason_to_wait(operation):
            return wait(2, f"{activity}. {reason}")
        flattens = operation.kind in (OperationKind.EXPORT, OperationKind.IMPORT)
        return _flatten(step, operation) if flattens else _copy(step, operation)
    except OtherNodeUnreachable:
        return wait(5, f"{activity}. Waiting for {target} to answer. Its disks are unchanged.")
    except (HostError, Conflict) as error:
        if isinstance(error, HostError) and image_copying.is_worth_retrying(step, error):
            raise
        with writing():
            if operation.state is not OperationState.RUNNING:
                return Skip(N_("It was stopped."))
            outcome = disk_operations.abandon(operation, str(error), failed=True)
            if operation.kind is OperationKind.IMPORT:
                disk_imports.give_up(operation)
        return Fail(outcome)


@long_step
def erase_volumes(step: LongStep) -> StepResult:
    for pool, volume in list(step.task.volumes or ()):
        step.host.images.delete(BaseImage(pool, volume))
    return Done()


def _reason_to_wait(operation: DiskOperation) -> str | None:
    """Returns what the operation is waiting for. Raises `BadImage` if it can never go on."""
    desktop, target = operation.desktop, DiskLocation.of(operation)
    if target.node.deleted_at:
        raise BadImage(f"{target.node.name} has been removed.")
    if operation.kind in disk_operations.ADMIN_KINDS:
        ahead = select(func.count(DiskOperation.id)).where(
            DiskOperation.state == OperationState.RUNNING,
            DiskOperation.kind.in_(disk_operations.ADMIN_KINDS),
            DiskOperation.node_id == operation.node_id,
            DiskOperation.id < operation.id,
            DiskOperation.written_at.is_(None),
            # One whose own node is down must not hold up the rest.
            DiskOperation.desktop.has(Desktop.node.has(error=None)),
        )
        if fetch_rows(ahead)[0][0] >= MOST_AT_ONCE:
            return N_("Waiting for its turn.")
    # A change that fails, as in a full pool, must not keep the disks from being moved out of it.
    resizing = (
        Task.desktop_id == desktop.id,
        Task.kind == TaskKind.RESIZE_DESKTOP,
        Task.error.is_(None),
    )
    if (
        operation.size is None
        and desktop.power is not Power.NOT_CREATED
        and task_schedule.pending_tasks(*resizing)
    ):
        return N_("Waiting for an earlier change to the desktop.")
    if operation.kind is OperationKind.MOVE:
        for version in {disk.version for disk in disk_moves.system_disks(desktop) if disk.version}:
            copy = image_copies.copy_at(version, target)
            if copy is None or copy.state not in image_copies.PRESENT:
                problem = N_("Its template could not be copied.")
                raise BadImage(f"{problem} {copy.error if copy else ''}")
            if copy.state is not ImageState.READY:
                return f"Copying its template first: {copy.percent}%."
    return None


def _flatten(step: LongStep, operation: DiskOperation) -> StepResult:
    desktop, location, (disk,) = operation.desktop, DiskLocation.of(operation), operation.disks
    if is_import := operation.kind is OperationKind.IMPORT:
        target = disk_operations.volume_of(desktop, location, VolumeKind.SYSTEM, disk["to"])
        source = BaseImage(target.pool, operation.name)
    else:
        target = disk_operations.volume_of(desktop, location, VolumeKind.EXPORT, disk["to"])
        source = disk_operations.volume_of(
            desktop, location, VolumeKind(disk["kind"]), disk["from"]
        )
    with writing():
        step.task.note = f"{disk_operations.activity(operation)}."
        operation.size = 0
    images = step.host.images
    images.flatten(source, target)
    size = images.size(target) or 0
    capacity = inspect_image(images.read(target, 0, HEADER_BYTES), size).capacity
    with writing():
        if operation.state is not OperationState.RUNNING:
            return Skip(N_("It was stopped."))
        operation.state, operation.size = OperationState.DONE, size
        if is_import:
            disk_imports.finish(operation, capacity)
        else:
            _FINISH[operation.kind](operation)
    return Done()


def _copy(step: LongStep, operation: DiskOperation) -> StepResult:
    """Copies or checks blocks for a few seconds, and finishes the operation after the last."""
    volumes, uuid, known_size = _volumes_of(operation), operation.desktop.uuid, operation.size
    config, activity = host_specs.config_of(operation.node), disk_operations.activity(operation)
    check_from = operation.written_at
    if (
        check_from
        and operation.kind is OperationKind.MOVE
        and clock.now() < check_from + WRITE_BACK
    ):
        note = N_("Copied, and about to be checked.")
        return Wait(check_from + WRITE_BACK, f"{activity}. {note}")
    source = step.host
    if not source.domain(uuid).state.is_off:
        raise DomainActive(N_("The desktop was started meanwhile."))
    if known_size is None:
        source.save_tpm(uuid)
    volumes = _existing(source, volumes)
    size = sum(volume.size for volume in volumes)
    if known_size not in (None, size):
        raise BadImage(N_("The disk changed while it was being copied."))
    with writing():
        operation.size = size
    with open_other_node(config) as target:
        (_check if check_from else _write)(operation, volumes, source, target)
    with writing():
        if operation.state is not OperationState.RUNNING:
            return Skip(N_("It was stopped."))
        if operation.copied == size:
            operation.written_at = operation.written_at or clock.now()
        if operation.verified < size:
            return wait(0, f"{activity}: {operation.percent}%.")
        if operation.read_checksum != operation.checksum:
            raise BadImage(N_("The copy's checksum differs from the original's."))
        operation.state = OperationState.DONE
        _FINISH[operation.kind](operation)
    return Done()


def _volumes_of(operation: DiskOperation) -> list[_Volume]:
    desktop, target = operation.desktop, DiskLocation.of(operation)
    source, spec, volumes = DiskLocation.of(desktop), host_specs.spec_of(desktop), []
    moving = disk_moves.system_disks(desktop) if operation.kind is OperationKind.MOVE else []
    bases = {
        disk.system_serial: host_specs.resting_on(spec, disk.template, disk.version, target)
        for disk in moving
        if disk.template
    }
    for disk in operation.disks:
        kind = VolumeKind(disk["kind"])
        others = (VolumeKind.NVRAM, VolumeKind.TPM) if kind is VolumeKind.SYSTEM else ()
        volumes += [
            _Volume(
                disk_operations.volume_of(desktop, source, each, disk["from"]),
                disk_operations.volume_of(desktop, target, each, disk["to"]),
                is_required=each is kind,
                rebase_to=bases.get(disk["from"]) if each is VolumeKind.SYSTEM else None,
            )
            for each in (kind, *others)
        ]
    return volumes


def _existing(source: Host, volumes: Sequence[_Volume]) -> list[_Volume]:
    for volume in volumes:
        volume.size = source.images.size(volume.source) or 0
        if volume.is_required and not volume.size:
            raise BadImage(f"{volume.source.volume} is not in its pool.")
    return [volume for volume in volumes if volume.size]


def _blocks(volumes: Sequence[_Volume], done: int) -> Iterator[tuple[_Volume, int, int]]:
    """Yields the volume, offset and length of each block after `done` bytes, for a few seconds."""
    until = time.monotonic() + image_copying.COPY_SLICE_SECONDS
    for volume in volumes:
        for offset in range(min(done, volume.size), volume.size, image_copying.BLOCK_BYTES):
            yield volume, offset, min(image_copying.BLOCK_BYTES, volume.size - offset)
            if time.monotonic() > until:
                return
        done = max(0, done - volume.size)


def _write(
    operation: DiskOperation, volumes: Sequence[_Volume], source: Host, target: Host
) -> None:
    done, checksum = operation.copied, operation.checksum
    for volume, offset, length in _blocks(volumes, done):
        stop_reading()
        block = source.images.read(volume.source, offset, length)
        if len(block) != length:
            raise BadImage(N_("The disk changed while it was being copied."))
        with calling_other_node():
            if offset == 0:
                if volume.rebase_to and (path := target.backing_path(volume.rebase_to)):
                    block = with_backing_file(block, path)
                target.images.begin(volume.target, volume.size)
            # A new volume reads as zeros, so blocks of zeros are skipped, and take no space.
            if block.count(0) != length:
                target.images.write(volume.target, offset, block)
        done, checksum = done + length, _extended(checksum, block)
        with writing():
            operation.copied, operation.checksum = done, checksum
            if operation.state is not OperationState.RUNNING:
                return


def _check(
    operation: DiskOperation, volumes: Sequence[_Volume], _source: Host, target: Host
) -> None:
    done, checksum = operation.verified, operation.read_checksum
    for volume, offset, length in _blocks(volumes, done):
        stop_reading()
        with calling_other_node():
            block = target.images.read(volume.target, offset, length)
        done, checksum = done + length, _extended(checksum, block)
        with writing():
            operation.verified, operation.read_checksum = done, checksum


def _extended(checksum: str, block: bytes) -> str:
    """Returns the SHA-256 of the checksum so far and the block, from which any job can go on."""
    digest = hashlib.sha256(checksum.encode())
    digest.update(block)
    return digest.hexdigest()
