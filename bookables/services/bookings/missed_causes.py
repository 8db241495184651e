"""Works out why a booking reached its end without starting."""

from collections.abc import Iterator

from bookables.core.messages import Message
from bookables.core.spans import Span
from bookables.models.bookings import Booking
from bookables.models.desktops import Power
from bookables.services.base import outages, task_schedule


def cause_of(booking: Booking) -> Message | str:
    """Returns the cause. Call it while the tasks that were to start the booking are pending."""
    return next(filter(None, _causes(booking)), Message("cause.out_of_time"))


def _causes(booking: Booking) -> Iterator[Message | str | None]:
    """Yields what may have kept the booking from starting, the most certain first."""
    chance = Span(booking.starts_at, task_schedule.timeline_of(booking).shutdown)
    down = outages.latest_outages()
    # Whatever the tasks say is then from before the start, and so cannot be the cause.
    yield from (Message(f"cause.{part}_down") for part in down if down[part].covers(chance))
    node, desktop = booking.node, booking.desktop
    unreachable = Message("cause.node_not_answering", node=node.name)
    yield unreachable if node.error else None
    yield desktop.error if desktop.power is Power.NOT_CREATED else None
    tasks = task_schedule.pending_tasks_of(booking, *task_schedule.START_KINDS)
    yield from (task.error for task in tasks)
    yield from (task.note for task in tasks)
    yield from (Message(f"cause.{part}_down") for part in down if down[part].overlaps(chance))
    # A node that hangs counts as unreachable only once a call to it has timed out.
    yield unreachable if any(task.claim and task.began_at for task in tasks) else None
