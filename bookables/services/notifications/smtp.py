"""Connects to the mail server, and sends messages over SMTP."""

import smtplib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage

from bookables.core.i18n import N_
from bookables.db import stop_reading
from bookables.errors import Unreachable
from bookables.services.notifications import mail_tokens
from bookables.services.people.campus_servers import Mail
from hypervisor import network_errors

TIMEOUT_SECONDS = 10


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
    secret = mail_tokens.fetch(server) if server.uses_oauth else server.readable_secret()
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
            if server.uses_oauth:
                _sign_in_with_token(smtp, server.username, secret)
            elif server.username:
                smtp.login(server.username, secret)
            yield smtp
            with suppress(OSError):
                smtp.quit()
    except smtplib.SMTPAuthenticationError as error:
        raise Unreachable(_refusal(server, error)) from None
    except (OSError, UnicodeError) as error:
        raise Unreachable(f"Cannot use the mail server. {_cause_of(error)}") from None


def _sign_in_with_token(smtp: smtplib.SMTP, username: str, token: str) -> None:
    smtp.ehlo_or_helo_if_needed()
    if "XOAUTH2" not in smtp.esmtp_features.get("auth", "").upper().split():
        raise Unreachable(N_("The mail server does not offer to sign in with OAuth 2 (XOAUTH2)."))
    # A second challenge describes a refusal, which the server sends after an empty answer.
    answers = iter([f"user={username}\x01auth=Bearer {token}\x01\x01"])
    # A token can be longer than a command may be, so it is sent on a line of its own.
    smtp.auth("XOAUTH2", lambda challenge=None: next(answers, ""), initial_response_ok=False)


def _refusal(server: Mail, error: smtplib.SMTPAuthenticationError) -> str:
    answer = str(Rejected(error.smtp_code, error.smtp_error))
    if server.uses_oauth:
        advice = "Check the scope, and that the client may send from this mailbox."
        return f"The mail server refuses the OAuth 2 token. {advice} {answer}"
    # These are Microsoft 365's words, whether it has turned passwords off for all or for a tenant.
    if "basic authentication" in answer.lower():
        return N_("The mail server no longer takes passwords. Sign in with OAuth 2 instead.")
    return N_("The mail server refuses the username or the password.")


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
