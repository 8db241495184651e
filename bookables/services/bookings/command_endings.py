"""Records how a booking's command ended, and tells the booking's owner."""

from bookables import clock
from bookables.core.lifecycle import EndReason
from bookables.core.messages import Message
from bookables.db import require_writing
from bookables.models.bookings import Booking
from bookables.models.command_runs import CommandRun, RunState
from bookables.services.base import events


def unfinished_run(booking: Booking) -> CommandRun | None:
    run = booking.run if booking.command else None
    return run if run and not run.is_over else None


def record_exit(booking: Booking, status: int) -> None:
    run = _end(booking, RunState.EXITED, None)
    run.exit_status = status
    _tell_owner(booking, events.booking_message("command.exited", booking, status=status))


def record_failure(booking: Booking, cause: Message) -> None:
    """Ends a run that will give no exit status."""
    # Once the boot is recorded, the command may have started without the site hearing of it.
    sent = booking.run and booking.run.boot_id
    _end(booking, RunState.INTERRUPTED if sent else RunState.NOT_RUN, cause)
    key = "command.interrupted" if sent else "command.not_run"
    _tell_owner(booking, events.booking_message(key, booking, cause=cause))


def cause_of_stop(booking: Booking) -> Message:
    """Returns why the desktop of a booking that is ending, or has ended, was shut down."""
    early = booking.end_reason and booking.end_reason.is_early
    if booking.end_reason is EndReason.IDLE:
        return Message("cause.command_idle")
    return Message("cause.command_ended_early" if early else "cause.command_out_of_time")


def _end(booking: Booking, state: RunState, cause: Message | None) -> CommandRun:
    require_writing()
    run = unfinished_run(booking)
    assert run is not None
    run.state, run.cause, run.ended_at, run.silent_since = state, cause, clock.now(), None
    return run


def _tell_owner(booking: Booking, notice: Message) -> None:
    events.notify(booking.owner_id, "command_ended", notice, booking)
