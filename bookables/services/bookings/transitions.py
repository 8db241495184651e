"""Moves a booking from state to state, and keeps its seats, tasks and notices in step."""

from datetime import datetime, timedelta

from bookables import clock
from bookables.core.i18n import N_
from bookables.core.ledger import Spots
from bookables.core.lifecycle import (
    TRANSITIONS,
    BookingState,
    EndReason,
    grace,
)
from bookables.core.messages import Message
from bookables.core.spans import Span
from bookables.db import db, require_writing
from bookables.models.bookings import Booking, GpuSession, Seat
from bookables.models.devices import DeviceState
from bookables.models.hardware import Card
from bookables.models.people import User
from bookables.models.tasks import TaskKind
from bookables.services.base import events, task_schedule
from bookables.services.base.site import get_site
from bookables.services.bookings import command_endings, missed_causes
from bookables.services.capacity.seat_request import adjoining_bookings

# This is stored as a task's note, and the desktop's page recognises it there by its exact words.
NEEDS_RESTART = N_("The desktop is running without its GPU. It must be restarted to get it.")

SECOND = timedelta(seconds=1)


def new_seats(spots: Spots) -> list[Seat]:
    return [
        Seat(card=db.session.get_one(Card, card_id), card_id=card_id, slot=slot)
        for card_id, slot in spots
    ]


def set_seats(booking: Booking, spots: Spots) -> None:
    """Puts the booking on these seats."""
    require_writing()
    if spots != booking.spots:
        booking.seats = new_seats(spots)


def confirm(booking: Booking, spots: Spots) -> None:
    """Gives seats to a booking, and schedules the tasks that will start and end it."""
    require_writing()
    if booking.state is not BookingState.CONFIRMED:
        _enter(booking, BookingState.CONFIRMED)
    set_seats(booking, spots)
    task_schedule.schedule_start(booking)
    task_schedule.schedule_end(booking)


def log_new_time(actor: User, booking: Booking, old: Span) -> None:
    """Logs that the booking, whose span was `old`, has been moved, extended or shortened."""
    if booking.starts_at != old.start:
        key = "booking_event.moved"
    else:
        key = "booking_event.extended" if booking.ends_at > old.end else "booking_event.shortened"
    events.log(actor, events.booking_message(key, booking), booking, {"time": [old, booking.span]})


def activate(booking: Booking) -> None:
    """Begins the session, once the booking's devices are attached to its desktop."""
    require_writing()
    for device in booking.kept_devices:
        device.state = DeviceState.ATTACHED
    booking.desktop.node = booking.node
    booking.desktop.error = None
    if booking.state is BookingState.CONFIRMED:
        _enter(booking, BookingState.ACTIVE)
        booking.floats = False
        booking.session = GpuSession(started_at=clock.now())
        events.log(None, events.booking_message("booking_event.began", booking), booking)
    if command_endings.unfinished_run(booking):
        task_schedule.bring_forward(booking, TaskKind.RUN_COMMAND)


def withdraw(
    actor: User | None, booking: Booking, state: BookingState, cause: Message | str | None
) -> None:
    """Takes the seats from a booking that has not begun, and puts it in the given state.

    `cause` goes into the event log. For a cancellation, it is the reason that was given.
    """
    require_writing()
    _enter(booking, state)
    # A floating booking that has lost its seat may come back at any time left in its window.
    booking.floats = state is BookingState.DISPLACED and booking.finish_by is not None
    steps = [
        task
        for task in task_schedule.pending_tasks_of(booking)
        if task.kind is not TaskKind.RELEASE
    ]
    task_schedule.skip(steps, f"The booking is {state}.")
    task_schedule.schedule_device_removal(booking, booking.live_devices)
    task_schedule.recheck_desktop(booking.desktop_id)
    if state is BookingState.CANCELLED:
        event = events.booking_message(
            "booking_event.cancelled", booking, reason=events.reason_given(cause)
        )
    else:
        key = "booking_event.missed" if state is BookingState.MISSED else "booking_event.displaced"
        event = events.booking_message(key, booking, cause=cause)
    events.log(actor, event, booking)


def mark_missed(booking: Booking) -> None:
    """Marks a booking that could not start as missed, and tells its owner the likely cause."""
    require_writing()
    cause = missed_causes.cause_of(booking)
    withdraw(None, booking, BookingState.MISSED, cause)
    told = events.booking_message("booking.missed", booking, cause=cause)
    events.notify(booking.owner_id, "missed", told, booking)


def end(
    actor: User | None,
    booking: Booking,
    reason: Message | str = "",
    why: EndReason = EndReason.ENDED_EARLY,
) -> None:
    """Cancels a booking, or ends its session early. The owner is told if someone else did it."""
    require_writing()
    running, because = booking.state is BookingState.ACTIVE, events.reason_given(reason)
    if actor is None or actor.id != booking.owner_id:
        if actor:
            key = "booking.ended" if running else "booking.cancelled"
        else:
            key = "booking.ended_by_site" if running else "booking.cancelled_by_site"
        name = actor and actor.display_name
        notice = events.booking_message(key, booking, actor=name, reason=because)
        events.notify(booking.owner_id, "ended" if running else "cancelled", notice, booking)
    if running:
        event = events.booking_message("booking_event.ended_early", booking, reason=because)
        events.log(actor, event, booking)
        _end_early(booking, why)
    else:
        withdraw(actor, booking, BookingState.CANCELLED, reason)


def end_after_command(booking: Booking) -> None:
    """Ends the session of a booking whose command is over. Its owner has been told already."""
    require_writing()
    events.log(None, events.booking_message("booking_event.command_ended", booking), booking)
    _end_early(booking, EndReason.COMMAND_ENDED)


def _end_early(booking: Booking, why: EndReason) -> None:
    booking.end_reason = why
    task_schedule.skip(
        task_schedule.pending_tasks_of(booking, *task_schedule.START_KINDS),
        N_("The booking was ended early."),
    )
    end_within_grace(booking)


def end_within_grace(booking: Booking) -> None:
    """Stops the desktop of a session that is ending now, and ends it within one grace period."""
    require_writing()
    begin_by(booking, now := clock.now())
    booking.ends_at = min(booking.ends_at, now + grace(booking.span, get_site().grace_seconds))
    task_schedule.schedule_end(booking)
    task_schedule.recheck_desktop(booking.desktop_id)


def begin_by(booking: Booking, now: datetime) -> None:
    """Moves an active booking's start to the present, if the clock was set back to before it."""
    require_writing()
    if booking.starts_at > now:
        booking.starts_at = now - SECOND
    if booking.session and booking.session.started_at > now:
        booking.session.started_at = now


def settle(booking: Booking) -> None:
    """Finishes the booking and records its GPU time, once it holds no device."""
    require_writing()
    now, session = clock.now(), booking.session
    assert session is not None
    begin_by(booking, now)
    _enter(booking, BookingState.FINISHED)
    session.ended_at, session.end_reason = now, booking.end_reason
    session.gpu_seconds = round((now - session.started_at) / SECOND) * len(booking.seats)
    if booking.end_reason and booking.end_reason.is_early:
        booking.ends_at = min(booking.ends_at, max(now, booking.starts_at + SECOND))
    tasks = task_schedule.pending_tasks_of(booking)
    if booking.end_reason is EndReason.CONTINUED:
        # The desktop keeps running, so its command does too, and is still followed.
        tasks = [task for task in tasks if task.kind is not TaskKind.RUN_COMMAND]
    elif command_endings.unfinished_run(booking):
        command_endings.record_failure(booking, command_endings.cause_of_stop(booking))
    task_schedule.skip(tasks, N_("Not needed."))
    task_schedule.recheck_desktop(booking.desktop_id)
    events.log(None, events.booking_message("booking_event.ended", booking), booking)


def successor(booking: Booking) -> Booking | None:
    """Returns the next booking, if the desktop keeps running from this one into it."""
    later = adjoining_bookings([booking.desktop_id], booking.span)
    return next((other for other in later if is_continued_by(booking, other)), None)


def predecessor(booking: Booking) -> Booking | None:
    """Returns the previous booking, if the desktop keeps running from it into this one."""
    earlier = adjoining_bookings([booking.desktop_id], booking.span)
    return next((other for other in earlier if is_continued_by(other, booking)), None)


def hand_over(booking: Booking, following: Booking) -> None:
    """Passes a booking's devices to the one that follows, so that the desktop keeps running."""
    require_writing()
    task_schedule.schedule_device_removal(following, following.kept_devices)
    for device in booking.kept_devices:
        device.booking = following
    booking.end_reason = EndReason.CONTINUED
    task_schedule.skip(
        task_schedule.pending_tasks_of(booking, *task_schedule.START_KINDS, TaskKind.DETACH),
        N_("Not needed."),
    )
    activate(following)
    task_schedule.schedule_start(following)
    if not booking.live_devices:
        settle(booking)


def notify_of_delay(booking: Booking, cause: Message | str) -> None:
    """Tells the owner, once, that the booking is late to start."""
    require_writing()
    if not events.was_notified(booking, "delayed"):
        notice = events.booking_message("booking.delayed", booking, cause=cause)
        events.notify(booking.owner_id, "delayed", notice, booking)


def is_continued_by(first: Booking, second: Booking) -> bool:
    """Says whether the second booking follows the first at once, on the same seats.

    A command must not share its GPU with an earlier one that overran, so the desktop is restarted
    between two bookings that both have one.
    """
    return (
        first.is_open
        and not (first.command and second.command)
        and second.state is BookingState.CONFIRMED
        and second.ends_at > clock.now()
        and first.ends_at == second.starts_at
        and (first.resource_id, first.spots) == (second.resource_id, second.spots)
    )


def _enter(booking: Booking, state: BookingState) -> None:
    assert state in TRANSITIONS[booking.state], f"{booking.state} cannot become {state}"
    booking.state = state
