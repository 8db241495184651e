"""Asks a campus server for a small document over HTTP."""

import http.client
import urllib.request
from collections.abc import Mapping
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode

from bookables.errors import Unreachable
from bookables.services.people.campus_servers import CampusServer
from hypervisor import network_errors

MAX_BYTES = 1024 * 1024


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Stays at the address that an admin gave, since another could be without TLS."""

    def redirect_request(self, *args: Any, **options: Any) -> None:
        return None


def fetch(
    server: CampusServer, url: str, timeout: float, form: Mapping[str, str] | None = None
) -> tuple[int, bytes]:
    """Returns the answer's status and its first `MAX_BYTES`. With a form, the request is a POST.

    Unlike requests, urllib can trust both the system's authorities and the server's own.
    """
    secure = urllib.request.HTTPSHandler(context=server.tls_context())
    opener = urllib.request.build_opener(secure, _NoRedirects)
    try:
        try:
            answer = opener.open(url, urlencode(form).encode() if form else None, timeout)
        except HTTPError as refusal:
            answer = refusal
        with answer:
            return answer.status, answer.read(MAX_BYTES)
    except (OSError, UnicodeError, http.client.HTTPException) as error:
        raise Unreachable(network_errors.explain(error)) from None
