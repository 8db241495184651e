"""The step that takes each enabled profile of one card through the stages of a self-test.

The stage under way is stored, and each is safe to repeat, so another worker can take over at any
point. However a profile's test ends, the stages REMOVE and RESTORE still run.
"""

from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta
from uuid import uuid4

from bookables import clock
from bookables.core.i18n import N_
from bookables.models.self_tests import CardTest, Outcome, ProfileTest, Stage
from bookables.models.tasks import Task
from bookables.services.base import task_schedule
from bookables.services.base.site import get_site
from bookables.services.resources import inventory, self_test_blocks, self_tests
from bookables.services.scheduler.steps.context import (
    REPEAT_SHUTDOWN_AFTER,
    Step,
    StepGenerator,
    call_host,
)
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, Wait, wait
from bookables.services.storage import host_specs
from hypervisor.errors import (
    GuestUnreachable,
    HelperBusy,
    HostError,
    HostUnreachable,
    OutcomeUnknown,
)
from hypervisor.helper.protocol import CardSettings
from hypervisor.interface import Host
from hypervisor.model import SIMULATED_URI, DesktopSpec, Device

GUEST_MEMORY_MIB = 256
POLL_SECONDS = 0.5
# How long a stage waits for the guest, or for a call whose outcome is unknown.
PATIENCE = timedelta(minutes=5)
# How long a refusal to clean up is tried again. QEMU lets go of a device a moment after it ends.
RETRY_CLEANUP_FOR = timedelta(seconds=30)
_CLEANUP = (Stage.REMOVE, Stage.RESTORE)
_NOTES = {
    Outcome.PASSED: N_("Passed."),
    Outcome.FAILED: N_("Failed."),
    Outcome.SKIPPED: N_("Skipped."),
}


def self_test(step: Step) -> StepGenerator[StepResult]:
    assert step.task.node is not None
    test = self_tests.running(step.task.node)
    run = self_tests.current_card(test) if test else None
    if run is None or run.card_id != step.task.card_id:
        return Skip(N_("Not needed."))
    step.mark_begun()
    tester = _CardTester(run, step.task)
    if run.outcome is Outcome.WAITING:
        tester.begin()
    while run.stage:
        if waiting := (yield from tester.run_stage()):
            return waiting
    self_test_blocks.unblock(run)
    task_schedule.inspect_soon(step.task.node)
    self_tests.go_on(run.test)
    return Done(_NOTES[run.outcome])


class _CardTester:
    """Runs the stages of one card. Each stage either enters the next one, or returns a `Wait`."""

    def __init__(self, run: CardTest, task: Task) -> None:
        self._run, self._task = run, task

    def begin(self) -> None:
        run = self._run
        if reason := self_test_blocks.why_not_idle(run.card) or self_test_blocks.block(run):
            self_tests.skip_card(run, reason)
        else:
            run.outcome = Outcome.RUNNING
            self._enter(Stage.PREPARE)

    def run_stage(self) -> StepGenerator[Wait | None]:
        stages: dict[Stage | None, Callable[[], StepGenerator[Wait | None]]] = {
            Stage.PREPARE: self._prepare,
            Stage.CREATE: self._create,
            Stage.ATTACH: self._attach,
            Stage.BOOT: self._boot,
            Stage.SEEN: self._ask_guest,
            Stage.STOP: self._stop,
            Stage.REMOVE: self._remove,
            Stage.RESTORE: self._restore,
        }
        if self._run.stage not in _CLEANUP:
            self._give_way_if_needed()
        try:
            return (yield from stages[self._run.stage]())
        except HostUnreachable:
            raise
        except HostError as error:
            # Ctrl-C also ends the command's SSH connections, which is no fault of the card.
            if self._run.test.stopped and self._run.stage not in _CLEANUP:
                return None
            if self._elapsed < self._patience_with(error):
                return wait(2, str(error))
            self._fail(str(error))
            return None

    def _prepare(self) -> StepGenerator[Wait | None]:
        """Checks that the card is really empty, saves its settings, and defines the guest."""
        run, uid = self._run, self._run.card.uid
        if run.test.findings is None:
            findings = yield from call_host(Host.check)
            run.test.findings = [asdict(finding) for finding in findings if finding.fix]
        asked_at = clock.real_now()
        report = yield from call_host(Host.inventory)
        inventory.record_inventory(run.card.node, report, asked_at)
        if report.problem:
            raise (HelperBusy if report.busy else HostError)(report.problem)
        info = next((card for card in report.cards if card.uid == uid), None)
        if info is None or info.problem:
            raise HostError(info.problem if info else N_("The node no longer reports the card."))
        if info.devices:
            reason = self_test_blocks.carrying([device.profile for device in info.devices])
            self_tests.skip_profiles(run, reason)
        else:
            settings = yield from call_host(Host.card_settings, uid)
            run.settings = asdict(settings) if settings else None
            run.guest_uuid = run.guest_uuid or str(uuid4())
            yield from call_host(Host.create_desktop, self._guest)
        self._begin_next_profile()
        return None

    def _create(self) -> StepGenerator[Wait | None]:
        yield from call_host(Host.create_device, self._device)
        self._pass_on_to(Stage.ATTACH)
        return None

    def _attach(self) -> StepGenerator[Wait | None]:
        yield from call_host(Host.attach, self._guest.uuid, [self._device])
        self._pass_on_to(Stage.BOOT)
        return None

    def _boot(self) -> StepGenerator[Wait | None]:
        if self._task.asked_at is None:
            yield from call_host(Host.start, self._guest.uuid)
            self._task.asked_at = clock.now()
        info = yield from call_host(Host.domain, self._guest.uuid)
        if info.state.is_off:
            raise HostError(N_("The guest stopped while it was booting."))
        if self._run.card.node.uri == SIMULATED_URI:
            # No guest runs on a simulated node, so the stage SEEN is left out and gets no time.
            self._pass_on_to(Stage.STOP)
        elif info.has_agent:
            self._pass_on_to(Stage.SEEN)
        else:
            return self._wait_for_guest(N_("The guest did not boot: its agent never connected."))
        return None

    def _ask_guest(self) -> StepGenerator[Wait | None]:
        seen = yield from call_host(Host.devices_in_guest, self._guest.uuid)
        if self._device.id not in seen:
            raise HostError(N_("The guest has booted, but the device is not on its PCI bus."))
        self._profile.seen_as = seen[self._device.id]
        self._pass_on_to(Stage.STOP)
        return None

    def _stop(self) -> StepGenerator[Wait | None]:
        asked_at = self._task.asked_at
        if asked_at is None or clock.now() - asked_at > REPEAT_SHUTDOWN_AFTER:
            yield from call_host(Host.request_shutdown, self._guest.uuid)
            self._task.asked_at = clock.now()
        if not (yield from call_host(Host.domain, self._guest.uuid)).state.is_off:
            return self._wait_for_guest(N_("The guest did not shut down."))
        self._pass_on_to(Stage.REMOVE)
        return None

    def _remove(self) -> StepGenerator[Wait | None]:
        if Stage.STOP not in self._profile.seconds:
            yield from call_host(Host.force_off, self._guest.uuid)
        yield from call_host(Host.detach, self._guest.uuid)
        yield from call_host(Host.remove_device, self._device)
        if self._profile.reason is None:
            self._record_time()
        self._finish_profile()
        return None

    def _restore(self) -> StepGenerator[Wait | None]:
        """Puts the card's settings back, and deletes the guest even if that fails."""
        run, uid = self._run, self._run.card.uid
        if run.settings:
            before = CardSettings(**run.settings)
            if (yield from call_host(Host.card_settings, uid)) != before:
                yield from call_host(Host.restore_card_settings, uid, before)
                if (after := (yield from call_host(Host.card_settings, uid))) != before:
                    raise HostError(f"It had {before}, and now has {after}.")
            run.settings = None
        if run.guest_uuid:
            yield from call_host(Host.force_off, run.guest_uuid)
            yield from call_host(Host.delete_desktop, self._guest)
            run.guest_uuid = None
        outcomes = {each.outcome for each in run.profiles}
        if run.reason or Outcome.FAILED in outcomes:
            run.outcome = Outcome.FAILED
        else:
            run.outcome = Outcome.PASSED if Outcome.PASSED in outcomes else Outcome.SKIPPED
        run.stage = None
        return None

    def _give_way_if_needed(self) -> None:
        """Goes straight to cleaning up if the test is not to have the card any longer."""
        run = self._run
        if reason := self._why_cut_short():
            self_tests.skip_profiles(run, reason)
            if run.stage is Stage.PREPARE:
                self._enter(Stage.RESTORE)
            else:
                self._profile.reason = reason
                self._enter(Stage.REMOVE)
        elif clock.now() >= self_test_blocks.cleanup_time(run):
            self_tests.skip_profiles(run, N_("The test of the card ran out of time."))
            self._fail(N_("The test ran out of time. Its node or its worker may have stopped."))

    def _why_cut_short(self) -> str | None:
        run = self._run
        if run.test.stopped:
            return self_tests.STOPPED
        if run.card.removed:
            return N_("The card was removed.")
        return None if self_test_blocks.is_intact(run) else N_("An admin changed the card's block.")

    def _patience_with(self, error: HostError) -> timedelta:
        """Returns for how long the present stage is tried again after this error."""
        if isinstance(error, OutcomeUnknown | GuestUnreachable):
            return PATIENCE
        return RETRY_CLEANUP_FOR if self._run.stage in _CLEANUP else timedelta()

    def _fail(self, cause: str) -> None:
        """Records that the present stage has failed, and goes on to what can still be done."""
        run = self._run
        if run.stage is Stage.PREPARE:
            run.reason = cause
            self_tests.skip_profiles(run, N_("The card could not be prepared."))
            self._enter(Stage.RESTORE)
        elif run.stage is Stage.RESTORE:
            if run.settings:
                cause, run.settings = f"{N_('Its settings were not restored.')} {cause}", None
            else:
                cause, run.guest_uuid = f"{self._guest.domain_name} was not deleted. {cause}", None
            run.reason = f"{run.reason or ''} {cause}".strip()
            self._enter(Stage.RESTORE)
        elif run.stage is Stage.REMOVE:
            self._leave_device_behind(cause)
        else:
            self._profile.failed_stage, self._profile.reason = run.stage, cause
            self._enter(Stage.REMOVE)

    def _leave_device_behind(self, cause: str) -> None:
        """Leaves the device to the sweep for orphans. A card that is not empty keeps its modes."""
        profile = self._profile
        earlier = f"{profile.reason} " if profile.failed_stage else ""
        profile.reason = f"{earlier}{N_('The device was not released.')} {cause}"
        profile.failed_stage, profile.left_behind = profile.failed_stage or Stage.REMOVE, True
        self._run.settings = None
        self_tests.skip_profiles(self._run, f"The card still carries the {profile.profile}.")
        self._finish_profile()

    def _finish_profile(self) -> None:
        profile = self._profile
        profile.finished_at = clock.now()
        if profile.failed_stage:
            profile.outcome = Outcome.FAILED
        else:
            profile.outcome = Outcome.SKIPPED if profile.reason else Outcome.PASSED
        self._begin_next_profile()

    def _begin_next_profile(self) -> None:
        run = self._run
        following = next((each for each in run.profiles if each.outcome is Outcome.WAITING), None)
        if following is None:
            self._enter(Stage.RESTORE)
        elif reason := self._why_cut_short() or self_test_blocks.block(run):
            self_tests.skip_profiles(run, reason)
            self._enter(Stage.RESTORE)
        else:
            following.outcome = Outcome.RUNNING
            self._enter(Stage.CREATE)

    def _wait_for_guest(self, failure: str) -> Wait:
        if self._elapsed >= PATIENCE:
            raise HostError(failure)
        return wait(POLL_SECONDS, N_("Waiting for the guest."))

    def _pass_on_to(self, stage: Stage) -> None:
        self._record_time()
        self._enter(stage)

    def _record_time(self) -> None:
        seconds = round(self._elapsed.total_seconds(), 2)
        self._profile.seconds = self._profile.seconds | {str(self._run.stage): seconds}

    def _enter(self, stage: Stage) -> None:
        self._run.stage, self._run.stage_began_at, self._task.asked_at = stage, clock.now(), None

    @property
    def _elapsed(self) -> timedelta:
        assert self._run.stage_began_at is not None
        return max(timedelta(), clock.now() - self._run.stage_began_at)

    @property
    def _profile(self) -> ProfileTest:
        (running,) = (each for each in self._run.profiles if each.outcome is Outcome.RUNNING)
        return running

    @property
    def _device(self) -> Device:
        profile, card = self._profile, self._run.card
        return Device(profile.device_uuid, card.uid, profile.profile, profile.slot, card.scheduler)

    @property
    def _guest(self) -> DesktopSpec:
        uuid = self._run.guest_uuid
        assert uuid is not None
        name = f"{host_specs.DOMAIN_PREFIX}{get_site().key}-selftest-{uuid[:8]}"
        return DesktopSpec(uuid, name, "Self-test", GUEST_MEMORY_MIB, vcpus=1)
