"""Queues mail and webhook calls, in the same transaction as the change that they report."""

from datetime import timedelta

from sqlalchemy import select

from bookables import clock
from bookables.core.messages import Message
from bookables.db import db, fetch_all, fetch_rows, once_a_transaction, require_writing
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
    Topic.CONFIRMATION: (CONFIRMED, "booked", "changed", "time_fixed", "cancelled", "ended"),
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


def queue_webhook_calls(kind: str, message: Message, booking: Booking | None) -> None:
    require_writing()
    for webhook in fetch_all(select(Webhook)):
        add(
            kind,
            webhook=webhook,
            message=message,
            booking_id=booking.id if booking else None,
        )


def add(kind: str, *, after: timedelta = timedelta(), **values: object) -> Delivery:
    """Queues a delivery that is due `after` from now. `values` are its other columns."""
    require_writing()
    now = clock.now()
    delivery = Delivery(kind=kind, created_at=now, run_at=now + after, **values)
    db.session.add(delivery)
    return delivery


def _mail(user_id: int, kind: str, **values: object) -> None:
    with db.session.no_autoflush:
        if mail_is_on() and wants_mail(db.session.get_one(User, user_id), kind):
            add(kind, after=_MAIL_DELAY, user_id=user_id, **values)


@once_a_transaction
def mail_is_on() -> bool:
    return bool(fetch_rows(_MAIL_ON))
