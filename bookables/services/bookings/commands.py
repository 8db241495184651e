"""Sets and reads the command that a booking runs unattended.

A command is a way into the guest, and may hold secrets. So it and its output are only for those who
may open the desktop's terminal, and never go into a notice, an event or the log.
"""

from dataclasses import dataclass

from bookables import clock
from bookables.core.command_text import command_problem, normalize_command
from bookables.core.i18n import N_, _, translate
from bookables.core.labels import label_of
from bookables.core.lifecycle import QUEUED, BookingState
from bookables.core.messages import Message
from bookables.db import require_writing, writing
from bookables.errors import Conflict, Forbidden, Invalid, NotFound, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.command_runs import CommandRun, RunState
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import events, permissions, wording
from bookables.services.base.site import zone_of
from bookables.services.bookings.booking_lookup import get_booking
from bookables.services.storage import guest_reach

_NOT_ALLOWED = N_("Only a desktop's owner and admins can set or read its commands.")


@dataclass(frozen=True)
class CommandStatus:
    command: str
    state: RunState
    run: CommandRun


def may_read(actor: User, booking: Booking) -> bool:
    """A desktop can change hands, and its new owner may not read the former one's commands."""
    own = actor.is_admin or actor.id == booking.owner_id
    return own and permissions.may_enter_guest(actor, booking.desktop)


def may_change(actor: User, booking: Booking) -> bool:
    return may_read(actor, booking) and _why_fixed(booking) is None


def is_offered(actor: User, desktop: Desktop) -> bool:
    """Says whether the actor could give a command to a booking of this desktop."""
    return permissions.may_enter_guest(actor, desktop) and not guest_reach.why_no_shell(desktop)


def checked(actor: User, desktop: Desktop, text: str | None) -> str | None:
    """Returns the command as it is stored, or None if it is blank. Raises if it could not run."""
    if (command := normalize_command(text)) is None:
        return None
    if not permissions.may_enter_guest(actor, desktop):
        raise Forbidden(translate(_NOT_ALLOWED))
    raise_if_invalid({"command": command_problem(command)})
    if cause := guest_reach.why_no_shell(desktop):
        refusal = Message("command.impossible", desktop=desktop.name, cause=cause)
        raise Invalid({"command": wording.word(refusal, zone_of(actor))})
    return command


def store(actor: User, booking: Booking, command: str | None) -> None:
    """Gives the booking a command that `checked` has returned."""
    require_writing()
    if command == booking.command:
        return
    booking.command = command
    if command:
        booking.run = booking.run or CommandRun()
        booking.run.set_by_id = actor.id
    else:
        booking.run = None
    key = "booking_event.command_set" if command else "booking_event.command_removed"
    events.log(actor, events.booking_message(key, booking), booking)
    if actor.id != booking.owner_id:
        told = "command.set_for_you" if command else "command.removed_for_you"
        notice = events.booking_message(told, booking, actor=actor.display_name)
        events.notify(booking.owner_id, "changed", notice, booking)


def change(actor: User, booking_id: int, text: str | None) -> Booking:
    """Sets the command of a booking that has not begun. A blank one removes it."""
    with writing():
        booking = get_readable(actor, booking_id)
        if normalize_command(text) == booking.command:
            return booking
        if problem := _why_fixed(booking):
            raise Conflict(problem)
        store(actor, booking, checked(actor, booking.desktop, text))
        return booking


def get_status(actor: User, booking_id: int) -> CommandStatus:
    if status := status_of(actor, get_readable(actor, booking_id)):
        return status
    raise NotFound(_("This booking has no command."))


def status_of(actor: User, booking: Booking) -> CommandStatus | None:
    """Returns None if the booking has no command, or the actor may not read it."""
    if not (booking.command and may_read(actor, booking) and (run := booking.run)):
        return None
    state = RunState.NOT_RUN if _never_began(booking) else run.state
    return CommandStatus(booking.command, state, run)


def get_readable(actor: User, booking_id: int) -> Booking:
    if may_read(actor, booking := get_booking(actor, booking_id)):
        return booking
    raise Forbidden(translate(_NOT_ALLOWED))


def _never_began(booking: Booking) -> bool:
    if booking.state in QUEUED:
        return booking.window.end <= clock.now()
    return booking.state in (BookingState.CANCELLED, BookingState.MISSED)


def _why_fixed(booking: Booking) -> str | None:
    if booking.course_id:
        return _("This seat is part of a class, so it cannot run unattended.")
    if booking.state is BookingState.ACTIVE:
        return _("This booking has begun, so its command cannot be changed.")
    if booking.state is BookingState.FINISHED or _never_began(booking):
        return _(
            "This booking is %(state)s, so its command cannot be changed.",
            state=label_of(booking.state).lower(),
        )
    return None
