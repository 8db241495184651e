"""Composes the mail that carries an invitation, or a link for a forgotten password.

A link gets its secret here, just before it is sent, so the queue never holds one.
"""

from email.message import EmailMessage

from sqlalchemy import select

from bookables.core.messages import Message
from bookables.db import db, writing
from bookables.models.deliveries import Delivery
from bookables.models.password_links import LinkKind, PasswordLink
from bookables.services.base.site import zone_of
from bookables.services.notifications import mail
from bookables.services.people import password_links
from bookables.services.people.campus_servers import Mail

KINDS = frozenset(LinkKind)


def compose(server: Mail, delivery: Delivery) -> EmailMessage | None:
    """Returns the message, or None if its link no longer works. Muted topics do not apply."""
    with writing():
        link = db.session.scalar(select(PasswordLink).filter_by(delivery_id=delivery.id))
        if link is None or not password_links.works(link):
            return None
        url = password_links.new_url(link, server.site_url)
    user, invites = link.user, link.kind is LinkKind.INVITATION
    subject = "mail_subject.invitation" if invites else "mail_subject.password_reset"
    key = "mail.invitation" if invites else "mail.password_reset"
    body = Message(
        key, username=user.username, url=url, until=link.expires_at, zone=zone_of(user).key
    )
    # Each attempt has a new secret, so a mailbox must not drop it as a copy of an earlier one.
    unique = f"{delivery.id}.{(link.digest or '')[:8]}"
    return mail.letter(server, user, Message(subject), [body], delivery.created_at, unique)
