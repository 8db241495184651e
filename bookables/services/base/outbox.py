"""Queues mail and webhook calls, in the same transaction as the change that they report."""

from datetime import timedelta

from sqlalchemy import exists, or_, select

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.messages import Message
from bookables.core.spans import MINUTE
from bookables.db import db, fetch_all, fetch_rows, once_a_transaction, require_writing, writing
from bookables.models.bookings import Booking
from bookables.models.deliveries import Delivery, Topic, Webhook
from bookables.models.integrations import Integration
from bookables.models.notices_and_events import Notice
from bookables.models.people import User

CONFIRMED, REMINDER, TEST = "confirmed", "reminder", "test"
REMINDER_MINUTES = (15, 30, 60, 180, 1440)
# Mail waits this long, because alternatives can be added to a notice just after its commit.
_MAIL_DELAY = timedelta(seconds=2)
_KINDS = {
    Topic.CONFIRMATION: (CONFIRMED, "booked", "changed", "cancelled", "ended"),
    Topic.REMINDER: (REMINDER,),
    Topic.DISPLACEMENT: ("displaced",),
    Topic.RESTORATION: ("restored", "promoted"),
    Topic.FAILURE: ("missed", "delayed", "failure", "restart"),
    Topic.FAULT: (
        "fault",
        "card_trouble",
        "card_lost",
        "cordon",
        "host_down",
        "node_off",
        "outage",
    ),
}
_TOPICS = {kind: topic for topic, kinds in _KINDS.items() for kind in kinds}
# Mail about these notices would arrive too late to be useful.
_NEVER_MAILED = ("ending", "idle")
_MAIL_ON = select(Integration.kind).filter_by(kind="mail", enabled=True)


def topic_of(kind: str) -> Topic:
    return _TOPICS.get(kind, Topic.OTHER)


def wants_mail(user: User, kind: str) -> bool:
    """Returns whether the user should get mail of this kind."""
    return user.active and bool(user.email) and (kind == TEST or topic_of(kind) not in user.muted)


def queue_notice_mail(notice: Notice) -> None:
    require_writing()
    if notice.kind not in _NEVER_MAILED:
        _mail(notice.user_id, notice.kind, notice=notice, booking_id=notice.booking_id)


def queue_confirmation(booking: Booking) -> None:
    """Queues the mail that confirms a booking.

    No notice is made, since confirmations would bury the other notices in the inbox. A booking that
    starts now needs no mail, and a class sends its members one for all its dates.
    """
    require_writing()
    if not (booking.started_now or booking.organiser):
        _mail(booking.owner_id, CONFIRMED, booking_id=booking.id)


def queue_webhook_calls(
    kind: str, message: Message | None, text: str, booking: Booking | None
) -> None:
    require_writing()
    for webhook in fetch_all(select(Webhook)):
        add(
            kind,
            webhook=webhook,
            message=message,
            text=text,
            booking_id=booking.id if booking else None,
        )


def add(kind: str, *, after: timedelta = timedelta(), **values: object) -> Delivery:
    """Queues a delivery that is due `after` from now. `values` are its other columns."""
    require_writing()
    now = clock.now()
    delivery = Delivery(kind=kind, created_at=now, run_at=now + after, **values)
    db.session.add(delivery)
    return delivery


def queue_reminders() -> None:
    """Queues a reminder for each booking that starts soon and has had none for that start.

    The bookings are found by a query, so one that is moved or restored needs no timer.
    """
    if not (_mail_is_on() and _to_remind()):
        return
    with writing():
        for booking in _to_remind():
            add(REMINDER, user=booking.owner, booking=booking, starts_at=booking.starts_at)


def _to_remind() -> list[Booking]:
    now = clock.now()
    starting_soon = (
        (User.reminder_minutes == minutes) & (Booking.starts_at <= now + minutes * MINUTE)
        for minutes in REMINDER_MINUTES
    )
    reminded = exists().where(
        Delivery.booking_id == Booking.id,
        Delivery.kind == REMINDER,
        Delivery.starts_at == Booking.starts_at,
    )
    query = (
        select(Booking).join(Booking.owner).where(or_(*starting_soon), ~reminded, User.email != "")
    )
    window = Booking.starts_at > now, Booking.starts_at <= now + max(REMINDER_MINUTES) * MINUTE
    return [
        booking
        for booking in fetch_all(query.where(Booking.state == BookingState.CONFIRMED, *window))
        if wants_mail(booking.owner, REMINDER)
        # Someone who booked within the reminder period has just had the confirmation.
        and booking.starts_at - booking.created_at > booking.owner.reminder_minutes * MINUTE
    ]


def _mail(user_id: int, kind: str, **values: object) -> None:
    with db.session.no_autoflush:
        if _mail_is_on() and wants_mail(db.session.get_one(User, user_id), kind):
            add(kind, after=_MAIL_DELAY, user_id=user_id, **values)


@once_a_transaction
def _mail_is_on() -> bool:
    return bool(fetch_rows(_MAIL_ON))
