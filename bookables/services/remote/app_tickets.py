"""Carries a sign-in from the site to an app's origin, which gets none of the site's cookies.

The site issues a ticket, and the browser exchanges it at the app's origin for a cookie. That
cookie opens only this origin, and only for as long as the sign-in lasts.
"""

import json
import secrets
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import delete, select

from bookables import clock, sealing
from bookables.core.i18n import _
from bookables.db import db, writing
from bookables.errors import Forbidden
from bookables.models.app_tickets import AppTicket
from bookables.services.people.credentials import digest
from bookables.services.remote.access import SignedIn
from bookables.services.remote.app_origins import AppOrigin

TICKET_LIFETIME = timedelta(seconds=60)


@dataclass(frozen=True)
class AppSession:
    """What an app's cookie holds."""

    visitor: SignedIn
    site_url: str
    # The site's language when the app was opened. A cookie from an earlier release has none.
    language: str | None = None


def issue(origin: AppOrigin, session: AppSession) -> str:
    """Returns a new ticket. Access is checked whenever its cookie is used."""
    ticket, now = secrets.token_urlsafe(32), clock.real_now()
    held = [origin.label, session.visitor.secret, session.site_url, session.language]
    cookie = sealing.seal(json.dumps(held))
    with writing():
        spent = AppTicket.cookie.is_(None) | (AppTicket.issued_at <= now - TICKET_LIFETIME)
        db.session.execute(delete(AppTicket).filter_by(label=origin.label).where(spent))
        db.session.add(
            AppTicket(
                digest=digest(ticket),
                label=origin.label,
                site_url=session.site_url,
                # Only the ticket opens it, so the database and its backups give away no sign-in.
                cookie=sealing.seal(cookie, ticket),
                issued_at=now,
            )
        )
    return ticket


def redeem(origin: AppOrigin, ticket: str) -> str:
    """Uses the ticket up, and returns the value of the app's cookie."""
    valid = (
        select(AppTicket)
        .filter_by(digest=digest(ticket), label=origin.label)
        .where(AppTicket.cookie.is_not(None))
        .where(AppTicket.issued_at > clock.real_now() - TICKET_LIFETIME)
    )
    # It is looked for before the write lock is taken, so that made-up tickets delay nobody.
    if db.session.scalar(valid):
        with writing():
            if (row := db.session.scalar(valid)) and (
                cookie := sealing.unseal(row.cookie or "", ticket)
            ):
                row.cookie = None
                return cookie
    raise Forbidden(_("This link has been used, or is too old. Open the app from the site again."))


def session_in(cookie: str, origin: AppOrigin, secret_key: str) -> AppSession | None:
    """Returns None unless the cookie was issued for this origin. It needs no database."""
    try:
        label, secret, *rest = json.loads(sealing.unseal(cookie, secret_key) or "")
    except (ValueError, TypeError):
        return None
    return AppSession(SignedIn(secret), *rest) if label == origin.label else None


def site_url_of(origin: AppOrigin) -> str | None:
    """Returns the address of the site from which the app was last opened, if it ever was."""
    newest = select(AppTicket.site_url).filter_by(label=origin.label)
    return db.session.scalar(newest.order_by(AppTicket.issued_at.desc()).limit(1))
