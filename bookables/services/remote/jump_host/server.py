"""The jump host's server: signing clients in, and deciding where their channels lead."""

import asyncio
import logging
import signal
import socket
from contextlib import closing, suppress
from typing import Any

import asyncssh
from flask import Flask

from bookables.errors import BookablesError, Conflict, Forbidden, NotFound
from bookables.services.people import users
from bookables.services.remote import access
from bookables.services.remote.gateway import MOST_CONNECTIONS, RECHECK_SECONDS, Gateway
from bookables.services.remote.jump_host import instructions, limits
from bookables.services.remote.jump_host.channels import Advice, Forward, PacedConnection
from bookables.services.remote.jump_host.key_holders import KeyHolder, fingerprints_of
from bookables.services.remote.jump_host.targets import Targets

log = logging.getLogger(__name__)

# This leaves time to compare the fingerprint, and to type a passphrase.
SIGN_IN_SECONDS = 120
CONNECTIONS_PER_PERSON = 32
# A client may send this much more on a channel than the guest has taken.
WINDOW_BYTES = 1024 * 1024
_KEEPALIVE_SECONDS = 30
_LONGEST_NAME = 100
_KEY_GONE = "Your key was removed, or your account was deactivated."
_NO_KEY_FITS = (
    "Bookables accepted none of your keys. Check your username, and add your public key\n"
    "on the site, under My account, SSH keys.\n"
)
_TOO_MANY_FAILURES = (
    f"Too many failed sign-ins. Try again in {limits.WINDOW_SECONDS // 60} minutes, "
    "or once you have added your key on the site."
)


class JumpHost:
    """What the connections of one process share."""

    def __init__(self, app: Flask, host_key: str) -> None:
        self.gateway = Gateway(app)
        self.failures = limits.Failures()
        self.waiting = limits.Waiting[Client]()
        self.signed_in: dict[Client, KeyHolder] = {}
        self._options = asyncssh.SSHServerConnectionOptions(
            server_factory=lambda: Client(self),
            server_host_keys=[asyncssh.import_private_key(host_key)],
            server_version="Bookables",
            login_timeout=SIGN_IN_SECONDS,
            max_auth_tries=limits.TRIES_PER_CONNECTION,
            keepalive_interval=_KEEPALIVE_SECONDS,
            # What passes through is mostly encrypted already, and so does not compress.
            compression_algs=["none"],
            gss_host=None,
            agent_forwarding=False,
            line_editor=False,
            # This is the window of a session, which never reads. A forward sets its own.
            window=32 * 1024,
        )

    async def serve(self, listener: socket.socket) -> None:
        """Serves until it is cancelled."""
        loop = asyncio.get_running_loop()
        server = await loop.create_server(
            lambda: PacedConnection(loop, self._options), sock=listener, backlog=socket.SOMAXCONN
        )
        try:
            while True:
                await asyncio.sleep(RECHECK_SECONDS)
                await self._end_lapsed_sign_ins()
        finally:
            server.close()
            for client in list(self.signed_in):
                client.disconnect("The jump host is stopping.")

    async def _end_lapsed_sign_ins(self) -> None:
        """The gateway watches each forward. This also reaches the connections that have none."""
        if holders := set(self.signed_in.values()):
            # While the database is down, the gateway lets nothing through.
            with suppress(BookablesError):
                lapsed = await self.gateway.read(lambda: {h for h in holders if not h.user()})
                for client, holder in list(self.signed_in.items()):
                    if holder in lapsed:
                        client.disconnect(_KEY_GONE)


class Client(asyncssh.SSHServer):
    """One connection. AsyncSSH refuses whatever is not allowed here, such as remote forwarding."""

    _holder: KeyHolder

    def __init__(self, host: JumpHost) -> None:
        self._host, self._gateway = host, host.gateway
        self._attempt: limits.Attempt | None = None
        self._was_advised = self._has_signed_in = False
        self._forwards: dict[Forward, asyncio.Task[None]] = {}

    def disconnect(self, reason: str, code: int = asyncssh.DISC_BY_APPLICATION) -> None:
        self._connection.disconnect(code, reason)

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        assert isinstance(conn, PacedConnection)
        self._connection = conn
        # A client that has already hung up has no address.
        self._address: str = (conn.get_extra_info("peername") or ("0.0.0.0",))[0]
        if oldest := self._host.waiting.add(self, limits.address_group(self._address)):
            oldest.disconnect(
                "Too many connections are waiting to sign in.", asyncssh.DISC_TOO_MANY_CONNECTIONS
            )

    def connection_lost(self, exc: Exception | None) -> None:
        self._host.waiting.discard(self)
        self._host.signed_in.pop(self, None)
        for forward in self._forwards:
            # A channel that has not finished opening is not told by AsyncSSH.
            forward.connection_lost(exc)
        if self._attempt and not self._has_signed_in:
            self._record_failure(self._attempt)

    async def begin_auth(self, username: str) -> bool:
        """Loads the account's keys. It always returns True, as False would let the client in."""
        if self._attempt:
            raise asyncssh.PermissionDenied("The username cannot be changed.")
        name = users.normalize_username(username)[:_LONGEST_NAME]
        try:
            keys = await self._gateway.read(lambda: fingerprints_of(name))
        except BookablesError as error:
            self.disconnect(str(error))
            return True
        attempt = limits.Attempt(limits.address_group(self._address), name, keys)
        if self._host.failures.is_refused(attempt):
            # This is not counted, or a client that keeps retrying would never be let in again.
            self.disconnect(_TOO_MANY_FAILURES)
        else:
            self._attempt = attempt
        return True

    def public_key_auth_supported(self) -> bool:
        return True

    async def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        if self._attempt is None:
            return False
        if key.get_fingerprint() in self._attempt.keys:
            # AsyncSSH asks again just before it checks a signature, so the last key is the proven.
            self._holder = KeyHolder(self._attempt.username, key.get_fingerprint())
            return True
        if self._host.failures.is_slowed(self._attempt):
            await asyncio.sleep(limits.SLOW_REFUSAL_SECONDS)
        return False

    def kbdint_auth_supported(self) -> bool:
        """Clients try this method once they are out of keys, which is the moment to advise them."""
        return not self._was_advised

    def get_kbdint_challenge(self, username: str, lang: str, submethods: str) -> bool:
        self._was_advised = True
        self._connection.send_auth_banner(_NO_KEY_FITS)
        return False

    def auth_completed(self) -> None:
        assert self._attempt
        name, self._has_signed_in = self._holder.username, True
        self._host.waiting.discard(self)
        self._host.failures.record_success(self._attempt)
        log.info("%s signed in from %s with %s", name, self._address, self._holder.fingerprint)
        if sum(h.username == name for h in self._host.signed_in.values()) >= CONNECTIONS_PER_PERSON:
            self.disconnect(f"You already have {CONNECTIONS_PER_PERSON} connections.")
        else:
            self._host.signed_in[self] = self._holder

    def session_requested(self) -> Any:
        return self._advise()

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Any:
        if len(self._forwards) >= MOST_CONNECTIONS:
            raise _refusal(Conflict(f"This connection already has {MOST_CONNECTIONS} forwards."))
        if not 0 < dest_port <= 65535:
            raise _refusal(NotFound(f"There is no port {dest_port}."))
        channel = self._connection.create_tcp_channel(window=WINDOW_BYTES)
        forward = Forward(self._connection, channel)
        opened: asyncio.Future[Forward] = asyncio.get_running_loop().create_future()

        async def run() -> None:
            try:
                await self._forward(forward, dest_host, dest_port, opened)
            except BookablesError as error:
                if not opened.done():
                    opened.set_exception(_refusal(error))
                elif len(self._forwards) > 1:
                    channel.abort()
                else:
                    # A closed channel carries no reason, whereas the client shows this one.
                    self.disconnect(_reason(error))
            except Exception:
                log.exception("A forward for %s failed", self._holder.username)
                self.disconnect("The jump host had an internal error.")
            finally:
                del self._forwards[forward]

        self._forwards[forward] = asyncio.create_task(run())
        return channel, opened

    async def _forward(
        self, forward: Forward, target: str, port: int, opened: asyncio.Future[Forward]
    ) -> None:
        holder = self._holder
        desktop_id = await self._gateway.read(
            lambda: Targets(access.require_user(holder).id).find(target)
        )
        async with self._gateway.visit(holder, desktop_id, linger=0) as visit:
            with closing(await visit.connect(port)) as guest:
                log.info("%s connected to port %d of desktop %d", holder.username, port, desktop_id)
                opened.set_result(forward)
                await forward.relay(guest)

    async def _advise(self) -> Advice:
        host, port = self._connection.get_extra_info("sockname")[:2]

        def ssh_lines() -> list[str]:
            user = access.require_user(self._holder)
            owned = Targets(user.id).desktop_ids
            return [f"  {instructions.for_owner(user, each, host, port).ssh}" for each in owned]

        try:
            lines = await self._gateway.read(ssh_lines)
        except BookablesError as error:
            raise _refusal(error) from error
        first = "Your key works, but this jump host has no shell and no files."
        if not lines:
            return Advice([first, "Create a desktop on the site. Its page says how to connect."])
        last = "Each desktop's page has the lines for scp, VS Code and Remote Desktop."
        return Advice([first, "To reach a running desktop, type its line:", "", *lines, "", last])

    def _record_failure(self, attempt: limits.Attempt) -> None:
        failures = self._host.failures
        was_limited = failures.is_slowed(attempt)
        failures.add(attempt)
        if was_limited:
            return
        log.info("Sign-in as %r from %s failed", attempt.username, self._address)
        if failures.is_slowed(attempt):
            log.warning(
                "Too many failed sign-ins from %s, the last as %r", self._address, attempt.username
            )


def run_jump_host(app: Flask, host_key: str, listener: socket.socket) -> None:
    """Serves on the listening socket until SIGTERM or Ctrl+C."""

    async def run() -> None:
        serving = asyncio.create_task(JumpHost(app, host_key).serve(listener))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving

    asyncio.run(run())


def _reason(error: BookablesError) -> str:
    # The gateway's words for a proof that no longer holds are meant for a browser.
    return _KEY_GONE if isinstance(error, Forbidden) else str(error)


def _refusal(error: BookablesError) -> asyncssh.ChannelOpenError:
    return asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, _reason(error))
