"""The step that starts a booking's command in its guest, follows it, and then ends the booking."""

from datetime import timedelta

from bookables import clock
from bookables.core.i18n import N_
from bookables.core.lifecycle import BookingState, EndReason
from bookables.core.messages import Message
from bookables.core.spans import MINUTE
from bookables.errors import Unreachable
from bookables.models.bookings import Booking
from bookables.models.command_runs import CommandRun, RunState
from bookables.services.base import task_schedule
from bookables.services.bookings import command_endings, commands, transitions, waiting_list
from bookables.services.desktops import desktops
from bookables.services.remote import access, guest_command
from bookables.services.remote.guest_command import Question, Report
from bookables.services.scheduler.steps.context import Step, StepGenerator, outside_lock
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, Wait, wait
from bookables.services.storage import guest_reach

# A guest that has not let the site in after this long is given up, and its seat is freed.
LONGEST_BOOT = 15 * MINUTE
# A mistyped command fails at once, so a new one is asked about more often.
POLL_SECONDS, EARLY_POLL_SECONDS = 15, 3
# The output is read once more this long before the guest is asked to shut down.
LAST_LOOK = timedelta(seconds=3)


def run_command(step: Step) -> StepGenerator[StepResult]:
    booking = step.booking
    if result := _reason_not_to_ask(booking):
        return result
    run, guest = booking.run, access.guest_of(booking.desktop)
    assert run is not None and booking.command is not None
    question = Question()
    if run.folder and run.boot_id:
        may_start = run.state is RunState.PENDING and booking.is_open
        question = Question(run.folder, run.boot_id, booking.command if may_start else "")
    step.mark_begun()
    report = yield from outside_lock(lambda _: guest_command.ask(guest, question))
    if command_endings.unfinished_run(booking) is None:
        return Skip(N_("The booking is over."))
    if isinstance(report, Unreachable):
        return _wait_for_guest(booking, run, Message("cause.guest_silent", error=str(report)))
    run.silent_since = run.cause = None
    if not question.folder:
        run.boot_id = run.boot_id or report.boot_id
        return wait(0)
    return _record(booking, run, report)


def _reason_not_to_ask(booking: Booking) -> StepResult | None:
    """Returns the step's result if the guest is not to be asked now, and otherwise None."""
    if (run := command_endings.unfinished_run(booking)) is None:
        return Skip(N_("The booking is over."))
    # A desktop that kept running into its next booking still runs this one's command.
    active = booking.state is BookingState.ACTIVE
    session = booking if active else next(iter(desktops.sessions_of(booking.desktop)), None)
    if session is None:
        return _fail(booking, Message("cause.command_out_of_time"))
    if run.boot_id is None and (cause := _why_not_to_start(booking, run)):
        return _fail(booking, cause)
    if task_schedule.pending_tasks_of(session, *task_schedule.START_KINDS):
        run.silent_since = run.cause = None
        return wait(2, N_("Waiting for the desktop to start."))
    if not booking.desktop.power.is_off:
        return None
    if not session.is_open:
        return _fail(booking, command_endings.cause_of_stop(session))
    if run.boot_id:
        return _fail(booking, Message("cause.guest_off"))
    return _wait_for_guest(booking, run, Message("cause.guest_off"))


def _why_not_to_start(booking: Booking, run: CommandRun) -> Message | None:
    if not booking.is_open:
        return command_endings.cause_of_stop(booking)
    if not (run.set_by.active and commands.may_read(run.set_by, booking)):
        return Message("cause.command_access_lost")
    return guest_reach.why_no_shell(booking.desktop)


def _wait_for_guest(booking: Booking, run: CommandRun, cause: Message) -> StepResult:
    """A command that may be running is never given up, since a busy guest can fall silent."""
    now = clock.now()
    run.cause, run.silent_since = cause, min(run.silent_since or now, now)
    if run.boot_id is None and now - run.silent_since >= LONGEST_BOOT:
        return _fail(booking, Message("cause.guest_never_up", length=LONGEST_BOOT, cause=cause))
    return _ask_again(booking, run, N_("Waiting for the guest to answer."))


def _record(booking: Booking, run: CommandRun, report: Report) -> StepResult:
    if report.state == "unwritable" and run.state is RunState.PENDING:
        # The guest has said that it did not start the command.
        run.boot_id = None
        return _fail(booking, Message("cause.guest_unwritable"))
    run.output = report.output or run.output
    if report.state == "running" or isinstance(report.state, int):
        run.state, run.started_at = RunState.RUNNING, run.started_at or clock.now()
    if isinstance(report.state, int):
        command_endings.record_exit(booking, report.state)
        return _end_booking(booking)
    if report.state == "running":
        return _ask_again(booking, run, N_("The command is running."))
    if booking.end_reason not in (None, EndReason.CONTINUED):
        return _fail(booking, command_endings.cause_of_stop(booking))
    rebooted = report.boot_id != run.boot_id
    return _fail(booking, Message("cause.guest_rebooted" if rebooted else "cause.command_killed"))


def _ask_again(booking: Booking, run: CommandRun, note: str) -> Wait:
    now = clock.now()
    is_new = run.started_at is None or now - run.started_at < MINUTE
    result = wait(EARLY_POLL_SECONDS if is_new else POLL_SECONDS, note)
    last_look = task_schedule.timeline_of(booking).shutdown - LAST_LOOK
    return Wait(last_look, note) if now < last_look < result.until else result


def _fail(booking: Booking, cause: Message) -> StepResult:
    command_endings.record_failure(booking, cause)
    return _end_booking(booking)


def _end_booking(booking: Booking) -> StepResult:
    """Gives back the rest of the booking, unless its own end has come."""
    if booking.is_open and clock.now() < task_schedule.timeline_of(booking).shutdown:
        freed = booking.span
        transitions.end_after_command(booking)
        waiting_list.serve(freed)
    return Done()
