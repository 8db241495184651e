"""Removes orphans: devices that this site created, and that no booking has any more.

The step belongs to its card's sequence, so it never runs while a device is being created there.
"""

from sqlalchemy import select

from bookables.core.messages import Message
from bookables.db import db
from bookables.models.devices import DeviceState, GpuDevice
from bookables.services.base import events, task_schedule
from bookables.services.hardware import card_state
from bookables.services.resources import out_of_service, self_test_devices
from bookables.services.scheduler.steps.context import Step, StepGenerator, call_host
from bookables.services.scheduler.steps.results import Done, StepResult, wait
from bookables.services.storage import host_specs
from hypervisor.errors import HostError, HostUnreachable, OutcomeUnknown
from hypervisor.interface import Host
from hypervisor.model import CardInfo, Device

RETRY_SECONDS = 60
# A device that the database does not know, as after a restore, is kept until it is this old.
MIN_UNKNOWN_AGE_SECONDS = 300


def find_orphans(info: CardInfo) -> list[Device]:
    """The card's devices that are recorded as removed, or are unknown, old and unused."""
    listed = GpuDevice.uuid.in_([device.id for device in info.devices])
    rows = db.session.execute(select(GpuDevice.uuid, GpuDevice.state).where(listed))
    states = dict(rows.all())
    tested = self_test_devices.still_needed([d.id for d in info.devices if d.id not in states])

    def is_orphan(device: Device) -> bool:
        if device.id in states:
            return states[device.id] is DeviceState.REMOVED
        if device.id in tested:
            return not tested[device.id]
        return (
            info.ages.get(device.id, 0) > MIN_UNKNOWN_AGE_SECONDS and device.id not in info.holders
        )

    return [device for device in info.devices if is_orphan(device)]


def sweep(step: Step) -> StepGenerator[StepResult]:
    """Removes the card's orphans, and tries again to remove its quarantined devices."""
    card = step.task.card
    assert card is not None
    report = yield from call_host(Host.inventory)
    found = [
        device for info in report.cards if info.uid == card.uid for device in find_orphans(info)
    ]
    found += map(host_specs.device_of, card_state.quarantined_devices(card))
    refused = None
    for device in {device.id: device for device in found}.values():
        step.mark_begun()
        cause = None
        try:
            yield from call_host(Host.remove_device, device)
        except (HostUnreachable, OutcomeUnknown):
            raise
        except HostError as error:
            cause = refused = str(error)
        if row := db.session.scalar(select(GpuDevice).filter_by(uuid=device.id)):
            row.quarantine = cause
        if cause is None:
            events.log(
                None,
                Message("hardware_event.orphan_removed", profile=device.profile, card=card.label),
            )
            task_schedule.recheck_card(card.id)
        out_of_service.review([card])
    return wait(RETRY_SECONDS, refused) if refused else Done()
