"""Checks passwords and looks people up in an LDAP directory.

No call takes longer than `TIMEOUT_SECONDS`.
"""

import logging
import ssl
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any, TypeVar
from urllib.parse import urlsplit

from bookables.core.i18n import _
from bookables.errors import Conflict, Unreachable
from bookables.models.people import LDAP
from bookables.services.people.campus_accounts import CampusPerson
from bookables.services.people.campus_servers import Ldap
from hypervisor import network_errors

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import ldap3
    from ldap3.core.exceptions import LDAPException
    from ldap3.utils.conv import escape_filter_chars

log = logging.getLogger(__name__)
Result = TypeVar("Result")

TIMEOUT_SECONDS = 3
# After a timeout, sign-ins fail at once for this long, so that they cannot use up the web threads.
RETRY_AFTER_SECONDS = 10
_SUCCESS, _INVALID_CREDENTIALS = 0, 49
_unreachable_until: dict[str, float] = {}


def authenticate(server: Ldap, username: str, password: str) -> CampusPerson | None:
    """Returns what the directory says of the person, or None if the name or password is wrong."""
    # LDAP treats a bind with an empty password as anonymous, and lets it succeed.
    if not (username and password):
        return None

    def query() -> CampusPerson | None:
        if (found := _find(server, username)) is None:
            return None
        with _connection(server, found[0], password) as connection:
            return found[1] if connection.bind() else None

    try:
        if time.monotonic() < _unreachable_until.get(server.url, 0):
            raise Unreachable("It was unreachable a moment ago.")
        return _with_deadline(server, query)
    except Unreachable as error:
        log.warning("Cannot use the directory: %s", error)
        raise Unreachable(
            _(
                "The campus directory is not answering. Try again shortly. "
                "Local accounts still work."
            )
        ) from None


def look_up(server: Ldap, username: str) -> CampusPerson | None:
    """Finds a person without their password, so that an admin can test the settings.

    Unlike at sign-in, an error names its cause.
    """
    if not server.url:
        raise Conflict(_("Save the directory's address first."))
    found = _with_deadline(server, lambda: _find(server, username))
    return found[1] if found else None


def _with_deadline(server: Ldap, query: Callable[[], Result]) -> Result:
    """Runs the query in a thread, and raises `Unreachable` if it does not finish in time.

    Socket timeouts are not enough: they add up over several requests, and do not cover DNS.
    """
    answer = Future[Result]()

    def run() -> None:
        try:
            answer.set_result(query())
        except (LDAPException, OSError) as error:
            log.warning("The connection to the directory failed: %s", error)
            other = _(
                "Check the address, StartTLS and the filter. The server's log has the details."
            )
            answer.set_exception(_unusable(network_errors.explain(error, other)))
        except Exception as error:
            answer.set_exception(error)

    # The copied context gives the thread's errors the reader's language.
    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    try:
        return answer.result(TIMEOUT_SECONDS)
    except TimeoutError:
        _unreachable_until[server.url] = time.monotonic() + RETRY_AFTER_SECONDS
        late = _("No answer came within %(seconds)s seconds.", seconds=TIMEOUT_SECONDS)
        raise Unreachable(late) from None


def _unusable(cause: str) -> Unreachable:
    return Unreachable(_("Cannot use the directory. %(cause)s", cause=cause))


class _Tls(ldap3.Tls):  # type: ignore[misc]
    """Lets OpenSSL check the host name. ldap3's check uses a function that Python has removed."""

    def __init__(self, context: ssl.SSLContext) -> None:
        super().__init__()
        self.context = context

    def wrap_socket(self, connection: Any, do_handshake: bool = False) -> None:
        host = connection.server.host
        connection.socket = self.context.wrap_socket(connection.socket, server_hostname=host)


@contextmanager
def _connection(server: Ldap, name: str, password: str) -> Iterator[Any]:
    address = urlsplit(server.url)
    secure = address.scheme == "ldaps"
    host = ldap3.Server(
        address.hostname,
        address.port or (636 if secure else 389),
        use_ssl=secure,
        tls=_Tls(server.tls_context()) if secure or server.start_tls else None,
        get_info=ldap3.NONE,
        connect_timeout=TIMEOUT_SECONDS + 1,
    )
    # ldap3 hides why it found no address.
    if not host.address_info:
        raise _unusable(network_errors.UNKNOWN_HOST)
    connection = ldap3.Connection(
        host,
        name or None,
        # ldap3 would normalise a password given as text, and refuse some characters.
        password.encode() or None,
        auto_referrals=False,
        read_only=True,
        receive_timeout=TIMEOUT_SECONDS + 1,
    )
    try:
        connection.open(read_server_info=False)
        if server.start_tls and not secure and not connection.start_tls(read_server_info=False):
            raise Unreachable(_("The server does not offer StartTLS."))
        yield connection
    finally:
        with suppress(LDAPException, OSError):
            connection.unbind()


def _find(server: Ldap, username: str) -> tuple[str, CampusPerson] | None:
    """Returns the person's distinguished name and details, or None unless one entry matches."""
    wanted = [server.id_attribute, server.username_attribute, "memberOf"]
    wanted += filter(None, (server.name_attribute, server.email_attribute))
    with _connection(server, server.bind_dn, server.readable_secret()) as connection:
        if not connection.bind():
            if connection.result["result"] == _INVALID_CREDENTIALS:
                raise Unreachable(
                    _("The search account is refused: its name or password is wrong.")
                )
            code = connection.result["description"]
            raise Unreachable(_("The search account is refused: %(code)s.", code=code))
        entries = _search(connection, server.people_base, _filter_for(server, username), wanted)
        if len(entries) != 1:
            return None
        name, values = entries[0]["dn"], entries[0]["raw_attributes"]

        def first(attribute: str) -> str:
            return _text(next(iter(values.get(attribute) or ()), b""))

        names = [_text(value) for value in values.get(server.username_attribute) or ()]
        if len(names) > 1:
            names = [each for each in names if _is_unique(connection, server, each)]
        groups = [_text(group) for group in values.get("memberOf") or ()]
        if server.groups_base:
            own = escape_filter_chars(name)
            by_name = "".join(f"(memberUid={escape_filter_chars(each)})" for each in names)
            group_filter = f"(|(member={own})(uniqueMember={own}){by_name})"
            found = _search(connection, server.groups_base, group_filter, [ldap3.NO_ATTRIBUTES])
            groups += [group["dn"] for group in found]
    if not first(server.id_attribute):
        raise Unreachable(
            _("The entry has no %(name)s. Check the id attribute.", name=server.id_attribute)
        )
    return name, CampusPerson(
        issuer=LDAP,
        subject=first(server.id_attribute),
        username=names[0] if names else "",
        name=first(server.name_attribute),
        email=first(server.email_attribute),
        groups=sorted(set(groups)),
        other_usernames=names[1:],
    )


def _filter_for(server: Ldap, username: str) -> str:
    return f"(&({server.username_attribute}={escape_filter_chars(username)}){server.people_filter})"


def _is_unique(connection: Any, server: Ldap, username: str) -> bool:
    """Returns whether only one person has this name. A shared one gives no account or group."""
    by_name = _filter_for(server, username)
    return len(_search(connection, server.people_base, by_name, [ldap3.NO_ATTRIBUTES])) == 1


def _search(connection: Any, base: str, search_filter: str, attributes: list[str]) -> list[Any]:
    connection.search(base, search_filter, attributes=attributes)
    # If a failed search counted as "no groups", people would lose their roles.
    if connection.result["result"] != _SUCCESS:
        code = connection.result["description"]
        failure = _("The search under %(base)s failed (%(code)s).", base=base, code=code)
        advice = _("The directory has no such base.") if code == "noSuchObject" else ""
        raise Unreachable(f"{failure} {advice}".strip())
    return [entry for entry in connection.response if entry["type"] == "searchResEntry"]


def _text(value: bytes) -> str:
    """Returns the value as text, or in hex if it is binary, like Active Directory's objectGUID."""
    with suppress(UnicodeDecodeError):
        if not any(byte < 32 for byte in value):
            return value.decode()
    return value.hex()
