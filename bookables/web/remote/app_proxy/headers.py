"""Decides which headers pass between a browser and a guest's app, and how they are changed."""

import re
from collections.abc import Iterable

from multidict import CIMultiDict
from starlette.requests import HTTPConnection

from bookables.services.remote.app_client import AppClient

Headers = list[tuple[bytes, bytes]]

# Browsers take a cookie with this prefix only from the host itself, and never from a sibling.
COOKIE = "__Host-bookables-app"
RETURN_COOKIE = "__Host-bookables-return"
# In the site's frame an app can be a third party, whose cookies need these attributes. They do not
# let other sites act on the app, since `origins.py` refuses their requests.
COOKIE_ATTRIBUTES = "Secure; SameSite=None; Partitioned"
# This matches the site's session cookie too.
_OUR_COOKIE = re.compile(r"\s*(__Host-)?bookables-", re.IGNORECASE)
_REPLACED_ATTRIBUTE = re.compile(r"\s*(domain|samesite|secure|partitioned)\b", re.IGNORECASE)
_FRAME_ANCESTORS = re.compile(r"(?<![^;,])\s*frame-ancestors(?![\w-])[^;,]*", re.IGNORECASE)
_VALID_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

_HOP_BY_HOP = "connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade"
_KEPT_FROM_GUEST = re.compile(
    f"{_HOP_BY_HOP}|cookie|expect|forwarded|x-forwarded-.*|x-real-ip|sec-websocket-.*"
)
_KEPT_FROM_BROWSER = re.compile(
    "|".join(
        [
            _HOP_BY_HOP,
            # The site sets these itself.
            "date|x-frame-options|cross-origin-resource-policy",
            # These act on the whole domain, or on later connections.
            "clear-site-data|strict-transport-security|alt-svc|nel",
            # This would let a service worker take over the whole origin, and see its tickets.
            "service-worker-allowed",
            # These are commands to a web server in front of the site.
            "x-accel-.*|x-sendfile",
        ]
    )
)


def for_guest(connection: HTTPConnection, client: AppClient, site_url: str) -> CIMultiDict[str]:
    """Returns the request's headers, with the app's credentials and without the site's cookies."""
    sent = connection.headers
    headers = CIMultiDict(
        (name, _as_sent(value))
        for name, value in sent.items()
        if not _KEPT_FROM_GUEST.fullmatch(name)
    )
    cookies = [cookie.strip() for line in sent.getlist("cookie") for cookie in line.split(";")]
    if own := [cookie for cookie in cookies if not _OUR_COOKIE.match(cookie)]:
        headers["Cookie"] = _as_sent("; ".join(own))
    if "transfer-encoding" in sent:
        headers.popall("content-length", None)
    if client.authorization:
        headers["Authorization"] = client.authorization
    headers["X-Forwarded-Proto"] = site_url.partition(":")[0]
    return headers


def for_browser(raw: Iterable[tuple[bytes, bytes]], client: AppClient, site_url: str) -> Headers:
    """Returns an answer's headers, changed so that they reach no further than the app's origin."""
    received = [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in raw]
    dropped = {"www-authenticate"} if client.authorization else set()
    if any(name == "transfer-encoding" for name, _ in received):
        dropped.add("content-length")
    headers = [
        ("content-security-policy", f"frame-ancestors 'self' {site_url}"),
        # Another origin's page cannot load the app's files even from the browser's cache.
        ("cross-origin-resource-policy", "same-origin"),
    ]
    for name, value in received:
        is_valid = _VALID_NAME.fullmatch(name) and not _CONTROL_CHARACTER.search(value)
        if not is_valid or name in dropped or _KEPT_FROM_BROWSER.fullmatch(name):
            continue
        if name == "content-security-policy":
            headers.append((name, _FRAME_ANCESTORS.sub("", value)))
        elif name != "set-cookie":
            headers.append((name, value))
        elif not _OUR_COOKIE.match(value):
            headers.append((name, _host_only(value)))
    return [(name.encode(), value.encode("latin-1").strip()) for name, value in headers]


def _host_only(cookie: str) -> str:
    pair, *attributes = cookie.split(";")
    kept = [each.strip() for each in attributes if not _REPLACED_ATTRIBUTE.match(each)]
    return "; ".join([pair, *kept, COOKIE_ATTRIBUTES])


def _as_sent(value: str) -> str:
    """Starlette reads a header as Latin-1, and aiohttp writes it as UTF-8."""
    return _CONTROL_CHARACTER.sub("", value.encode("latin-1").decode(errors="replace"))
