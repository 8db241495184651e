"""The step that copies an uploaded ISO into its storage pool, or checks an adopted one."""

import time

from bookables.core.i18n import N_
from bookables.db import db, writing
from bookables.models.isos import Iso
from bookables.models.templates import ImageState
from bookables.services.scheduler.steps import image_copying
from bookables.services.scheduler.steps.context import LongStep, long_step
from bookables.services.scheduler.steps.results import Done, Fail, Skip, StepResult, wait
from bookables.services.storage import isos
from hypervisor.errors import BadImage, HostError
from hypervisor.images import HEADER_BYTES, check_iso


@long_step
def copy_iso(step: LongStep) -> StepResult:
    iso = db.session.get_one(Iso, step.task.iso_id)
    if iso.state is not ImageState.PREPARING:
        return Skip(N_("The ISO was deleted."))
    volume, staged = isos.volume_of(iso), isos.staged_file(iso)
    try:
        if not iso.adopted_volume and not _copy_for_a_while(step, iso):
            return wait(0, N_("Copying the ISO."))
        if (size := step.host.images.size(volume)) is None:
            raise BadImage(f"Storage pool {volume.pool} has no volume named {volume.volume}.")
        check_iso(step.host.images.read(volume, 0, HEADER_BYTES))
    except HostError as error:
        if image_copying.is_worth_retrying(step, error):
            raise
        with writing():
            isos.fail(iso, str(error))
        return Fail(str(error))
    with writing():
        if iso.state is ImageState.PREPARING:
            iso.state, iso.size = ImageState.READY, size
    staged.unlink(missing_ok=True)
    return Done()


def _copy_for_a_while(step: LongStep, iso: Iso) -> bool:
    """Copies blocks, and reads each one back. Returns whether the whole file is there."""
    volume, staged, done, size = (
        isos.volume_of(iso),
        isos.staged_file(iso),
        iso.copied,
        iso.size or 0,
    )
    images, until = step.host.images, time.monotonic() + image_copying.COPY_SLICE_SECONDS
    if not staged.exists():
        raise BadImage(
            N_("The uploaded file is not on this worker. It needs the web server's home.")
        )
    if done == 0:
        images.begin(volume, size)
    while done < size:
        block = image_copying.read_file(staged, done, image_copying.BLOCK_BYTES)
        images.write(volume, done, block)
        if not block or images.read(volume, done, len(block)) != block:
            raise HostError(f"The copy differs from the upload at {done >> 20:,} MiB.")
        with writing():
            iso.copied = done = done + len(block)
        if time.monotonic() > until:
            break
    return done == size
