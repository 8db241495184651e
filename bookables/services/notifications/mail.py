"""Composes mail, and stores which topics each person wants mail about."""

from collections.abc import Collection, Sequence
from datetime import datetime
from email.message import EmailMessage
from email.utils import format_datetime, formataddr
from zoneinfo import ZoneInfo

from bookables import clock
from bookables.core.i18n import N_, _, in_language
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.messages import Message
from bookables.db import writing
from bookables.errors import Conflict, raise_if_invalid
from bookables.models.deliveries import Delivery, Topic
from bookables.models.people import User
from bookables.services.base import events, outbox, wording
from bookables.services.base.site import get_site, zone_of
from bookables.services.people import campus_servers
from bookables.services.people.campus_servers import Mail

_SUBJECTS = {
    Topic.CONFIRMATION: "mail_subject.changed",
    Topic.REMINDER: "mail_subject.reminder",
    Topic.DISPLACEMENT: "mail_subject.displacement",
    Topic.RESTORATION: "mail_subject.restoration",
    Topic.FAILURE: "mail_subject.failure",
    Topic.FAULT: "mail_subject.fault",
    Topic.OTHER: "mail_subject.notice",
}


def set_preferences(user: User, topics: Collection[str], reminder_minutes: int) -> None:
    """Saves the topics that the user wants mail about, and how early reminders are sent."""
    if reminder_minutes not in outbox.REMINDER_MINUTES:
        choices = ", ".join(map(str, outbox.REMINDER_MINUTES))
        raise_if_invalid({"reminder_minutes": _("Choose one of: %(choices)s.", choices=choices)})
    muted = [topic.value for topic in Topic if topic not in topics]
    with writing():
        if changes := events.assign(user, {"muted": muted, "reminder_minutes": reminder_minutes}):
            events.log(
                user, Message("people_event.mail_choices_changed"), changes=changes, about=user
            )


def topics_of(user: User) -> list[Topic]:
    return [topic for topic in Topic if topic not in user.muted]


def queue_test(actor: User) -> Delivery:
    with writing():
        if not campus_servers.read(actor, Mail).enabled:
            raise Conflict(_("Turn e-mail on first."))
        if not actor.email:
            raise Conflict(_("Your account has no e-mail address. Add one under People."))
        return outbox.add(outbox.TEST, user=actor, message=Message("mail.test"))


def skip_reason(delivery: Delivery) -> str | None:
    """Returns the reason why a queued mail should no longer be sent, or None if it should be."""
    booking = delivery.booking
    if delivery.user is None or not outbox.wants_mail(delivery.user, delivery.kind):
        return N_("The person no longer gets such mail.")
    if delivery.kind == outbox.CONFIRMED and booking and booking.state not in HOLDING:
        return N_("The booking no longer stands.")
    if delivery.kind == outbox.REMINDER and not (
        booking
        and booking.state is BookingState.CONFIRMED
        and clock.now() < booking.starts_at == delivery.starts_at
    ):
        return N_("The booking has begun, moved or been cancelled.")
    return None


def compose(server: Mail, user: User, deliveries: Sequence[Delivery]) -> EmailMessage:
    """Returns one message for several deliveries of one topic, such as the dates of a series."""
    first, site_url, zone = deliveries[0], server.site_url.rstrip("/"), zone_of(user)
    kinds, subject = {each.kind for each in deliveries}, _SUBJECTS[outbox.topic_of(first.kind)]
    if kinds <= {outbox.CONFIRMED, "booked"}:
        subject = "mail_subject.confirmed"
    elif kinds == {"time_fixed"}:
        subject = "mail_subject.time_fixed"
    footer = Message("mail.footer", zone=zone.key, url=f"{site_url}/account/mail")
    with in_language(user.mail_language):
        paragraphs = [
            *(f"{_text(each, zone)}\n{site_url}{_path(user, each)}" for each in deliveries),
            f"-- \n{wording.word(footer, zone)}",
        ]
    # The id is the same at every attempt, so that a mailbox can drop duplicates.
    heading = Message(subject, count=len(deliveries))
    return letter(server, user, heading, paragraphs, first.created_at, str(first.id))


def letter(
    server: Mail,
    user: User,
    subject: Message,
    paragraphs: Sequence[Message | str],
    date: datetime,
    unique: str,
) -> EmailMessage:
    """Returns a mail that greets the user in their language. `unique` goes into its Message-ID."""
    message, zone = EmailMessage(), zone_of(user)
    greeting = Message("mail.greeting", name=user.display_name)
    with in_language(user.mail_language):
        message["Subject"] = wording.word(subject, zone)
        words = [
            p if isinstance(p, str) else wording.word(p, zone) for p in (greeting, *paragraphs)
        ]
    message["From"] = formataddr(("Bookables", server.sender))
    message["To"] = user.email
    message["Date"] = format_datetime(date)
    message["Message-ID"] = f"<{get_site().key}.{unique}@{server.sender.split('@')[1]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content("\n\n".join(words), cte="quoted-printable")
    message["Content-Language"] = user.mail_language
    return message


def _path(user: User, delivery: Delivery) -> str:
    """Returns the page that the mail links to for this delivery."""
    booking, notice = delivery.booking, delivery.notice
    if booking and (booking.owner_id == user.id or user.is_admin):
        return f"/bookings/{booking.id}"
    return (notice and notice.path) or "/inbox"


def _text(delivery: Delivery, zone: ZoneInfo) -> str:
    booking = delivery.booking
    if not booking or delivery.kind not in (outbox.CONFIRMED, outbox.REMINDER):
        return wording.text_of(delivery.notice or delivery, zone)
    confirming, shared = delivery.kind == outbox.CONFIRMED, {"desktop": booking.desktop.name}
    if booking.course and booking.meeting:
        key = "mail.confirmed_class" if confirming else "mail.reminder_class"
        message = Message(key, course=booking.course.name, span=booking.meeting.span, **shared)
    elif confirming and booking.floats:
        message = Message(
            "mail.confirmed_floating",
            resource=booking.resource.name,
            span=booking.span,
            when=booking.finish_by,
            **shared,
        )
    else:
        key = "mail.confirmed" if confirming else "mail.reminder"
        message = Message(key, resource=booking.resource.name, span=booking.span, **shared)
    return wording.word(message.with_values(zone=zone.key), zone)
