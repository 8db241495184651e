"""Asks a jump host for its key, as a client would, but does not sign in."""

import asyncio

import asyncssh

from bookables.errors import Unreachable

_SECONDS = 5


def fingerprint_at(host: str, port: int) -> str | None:
    """Returns the fingerprint of the SSH server's key. Raises `Unreachable`."""
    asking = asyncssh.get_server_host_key(host, port, config=None)
    try:
        key = asyncio.run(asyncio.wait_for(asking, _SECONDS))
    except (OSError, asyncssh.Error) as error:
        raise Unreachable(f"No SSH server answers at {host}, port {port}.") from error
    return key.get_fingerprint() if key else None
