"""Says in plain words why a connection to another server failed."""

import errno
import http.client
import socket
import ssl
from collections.abc import Iterator

UNKNOWN_HOST = "Its host name was not found. Check the address."
# The first kind that matches gives the words, so subclasses come before their bases.
_BY_KIND: tuple[tuple[type[BaseException], str], ...] = (
    (socket.gaierror, UNKNOWN_HOST),
    (TimeoutError, "It did not answer in time. Check the address, and any firewall on the way."),
    (ConnectionRefusedError, "It refused the connection. Check its address and port."),
    (ssl.SSLError, "TLS could not be set up. Check that it uses TLS on that port."),
    (ConnectionError, "It closed the connection. Check the port, and whether it expects TLS."),
    (http.client.HTTPException, "Its answer is not valid HTTP. Check the address and the port."),
)
_NO_ROUTE = (errno.EHOSTUNREACH, errno.ENETUNREACH)
# These are found by OpenSSL's words, because ldap3 keeps only the type and the text of an error.
_CERTIFICATE_PROBLEMS = {
    "has expired": "Its certificate has expired.",
    "not yet valid": "Its certificate is not valid yet. Check both clocks.",
    "mismatch": "Its certificate is for another host (Hostname mismatch). Use the name in it.",
}
_UNTRUSTED = "Its certificate is not trusted (certificate verify failed). Add its CA's certificate."


def explain(error: BaseException, otherwise: str = "The connection failed.") -> str:
    """Returns the cause of a network error and what to check, or `otherwise` if it is not known.

    It never quotes the error, whose text can hold a secret address.
    """
    causes = list(_causes(error, set()))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            found = (words for key, words in _CERTIFICATE_PROBLEMS.items() if key in str(cause))
            return next(found, _UNTRUSTED)
        if isinstance(cause, OSError) and cause.errno in _NO_ROUTE:
            return "The network has no route to it. Check the address."
    known = (words for kind, words in _BY_KIND if any(isinstance(c, kind) for c in causes))
    return next(known, otherwise)


def _causes(wrapper: object, seen: set[int]) -> Iterator[BaseException]:
    """Yields an error and all that it wraps. Libraries chain them, or pass them as arguments."""
    if id(wrapper) in seen:
        return
    if isinstance(wrapper, BaseException):
        seen.add(id(wrapper))
        yield wrapper
        wrapper = (wrapper.__cause__, wrapper.__context__, *wrapper.args)
    if isinstance(wrapper, list | tuple):
        for inner in wrapper:
            yield from _causes(inner, seen)
