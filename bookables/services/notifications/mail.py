"""Composes mail, sends it over SMTP, and stores which topics each person wants mail about."""

import smtplib
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from email.utils import format_datetime, formataddr
from zoneinfo import ZoneInfo

from bookables import clock
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.messages import Message
from bookables.db import stop_reading, writing
from bookables.errors import Conflict, Unreachable, raise_if_invalid
from bookables.models.deliveries import Delivery, Topic
from bookables.models.people import User
from bookables.services.base import events, outbox, wording
from bookables.services.base.site import get_site, zone_of
from bookables.services.people import campus_servers
from bookables.services.people.campus_servers import Mail
from hypervisor import network_errors

TIMEOUT_SECONDS = 10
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
        raise_if_invalid({"reminder_minutes": f"Choose one of: {choices}."})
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
            raise Conflict("Turn e-mail on first.")
        if not actor.email:
            raise Conflict("Your account has no e-mail address. Add one under People.")
        return outbox.add(outbox.TEST, user=actor, message=Message("mail.test"))


def skip_reason(delivery: Delivery) -> str | None:
    """Returns the reason why a queued mail should no longer be sent, or None if it should be."""
    booking = delivery.booking
    if delivery.user is None or not outbox.wants_mail(delivery.user, delivery.kind):
        return "The person no longer gets such mail."
    if delivery.kind == outbox.CONFIRMED and booking and booking.state not in HOLDING:
        return "The booking no longer stands."
    if delivery.kind == outbox.REMINDER and not (
        booking
        and booking.state is BookingState.CONFIRMED
        and clock.now() < booking.starts_at == delivery.starts_at
    ):
        return "The booking has begun, moved or been cancelled."
    return None


def compose(server: Mail, user: User, deliveries: Sequence[Delivery]) -> EmailMessage:
    """Returns one message for several deliveries of one topic, such as the dates of a series."""
    first, site_url, zone = deliveries[0], server.site_url.rstrip("/"), zone_of(user)
    kinds, subject = {each.kind for each in deliveries}, _SUBJECTS[outbox.topic_of(first.kind)]
    if kinds <= {outbox.CONFIRMED, "booked"}:
        subject = "mail_subject.confirmed"
    elif kinds == {"time_fixed"}:
        subject = "mail_subject.time_fixed"
    message = EmailMessage()
    message["Subject"] = wording.word(Message(subject, count=len(deliveries)), zone)
    message["From"] = formataddr(("Bookables", server.sender))
    message["To"] = user.email
    message["Date"] = format_datetime(first.created_at)
    # The id is the same at every attempt, so that a mailbox can drop duplicates.
    message["Message-ID"] = f"<{get_site().key}.{first.id}@{server.sender.split('@')[1]}>"
    message["Auto-Submitted"] = "auto-generated"
    footer = Message("mail.footer", zone=zone.key, url=f"{site_url}/account/mail")
    paragraphs = [
        wording.word(Message("mail.greeting", name=user.display_name), zone),
        *(f"{_text(each, zone)}\n{site_url}{_path(user, each)}" for each in deliveries),
        f"-- \n{wording.word(footer, zone)}",
    ]
    message.set_content("\n\n".join(paragraphs), cte="quoted-printable")
    return message


class Rejected(Exception):
    """The mail server works, but refuses this message."""

    def __init__(self, code: int, reason: bytes | str) -> None:
        words = reason.decode(errors="replace") if isinstance(reason, bytes) else reason
        super().__init__(f"The server answered {code}: {words}")
        self.permanent = code >= 500


@contextmanager
def connected(server: Mail) -> Iterator[smtplib.SMTP]:
    """Yields a signed-in SMTP connection, and turns its failures into `Unreachable`."""
    stop_reading()
    password = server.readable_secret()
    # Without a name to greet with, smtplib looks up the local host name, which can hang.
    address = server.host, server.port, server.sender.split("@")[1].encode("idna").decode()
    try:
        if server.security == "tls":
            secure = server.tls_context()
            smtp: smtplib.SMTP = smtplib.SMTP_SSL(*address, timeout=TIMEOUT_SECONDS, context=secure)
        else:
            smtp = smtplib.SMTP(*address, timeout=TIMEOUT_SECONDS)
        with closing(smtp):
            if server.security == "starttls":
                smtp.starttls(context=server.tls_context())
            if server.username:
                smtp.login(server.username, password)
            yield smtp
            with suppress(OSError):
                smtp.quit()
    except smtplib.SMTPAuthenticationError:
        raise Unreachable("The mail server refuses the username or the password.") from None
    except (OSError, UnicodeError) as error:
        raise Unreachable(f"Cannot use the mail server. {_cause_of(error)}") from None


def _cause_of(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPResponseException):
        return str(Rejected(error.smtp_code, error.smtp_error))
    if isinstance(error, smtplib.SMTPNotSupportedError):
        return "It does not offer the chosen encryption, or signing in. Check those settings."
    if isinstance(error, UnicodeError):
        return "Its host name, username or password has a character that SMTP cannot send."
    return network_errors.explain(error, "It closed the connection. Check the port and encryption.")


def send(smtp: smtplib.SMTP, message: EmailMessage) -> None:
    try:
        smtp.send_message(message)
    except smtplib.SMTPRecipientsRefused as error:
        raise Rejected(*next(iter(error.recipients.values()))) from None
    except smtplib.SMTPDataError as error:
        raise Rejected(error.smtp_code, error.smtp_error) from None
    except smtplib.SMTPNotSupportedError:
        raise Rejected(553, "it takes only ASCII addresses") from None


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
