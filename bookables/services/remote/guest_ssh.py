"""The site's own SSH login to a guest, which the terminal and the files share.

A guest's owner controls its SSH server, so every answer is awaited for a limited time only.
"""

import asyncio
import socket
from collections.abc import Coroutine, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, TypeVar, cast
from weakref import WeakSet

import asyncssh

from bookables.core.i18n import _
from bookables.errors import Conflict, Unreachable
from bookables.services.remote.access import Guest
from bookables.services.remote.gateway import Visit

T = TypeVar("T")

SSH_PORT = 22
ANSWER_SECONDS = 30
# This is the most output that a guest may send ahead of the browser. It is small, so that Ctrl+C
# stops a flood at once.
TERMINAL_WINDOW_BYTES = 32 * 1024

_unattended: set[asyncio.Task[Any]] = set()


class KeyRefused(Unreachable):
    """The guest's SSH server does not accept the site's key."""


class BadAnswer(Unreachable):
    """The guest's SSH server was reached, but fell silent, hung up or made no sense."""


class _Backlog:
    """Notices when a guest stops reading its connection, and cuts it off if that lasts.

    AsyncSSH ignores the two calls with which asyncio reports this, and relies on the limits that
    the guest announces. A guest that lied about them could make the unsent data grow without end.
    """

    def __init__(self, connection: asyncssh.SSHClientConnection) -> None:
        self._connection = connection
        self._deadline: asyncio.TimerHandle | None = None
        self.cleared = asyncio.Event()
        self.cleared.set()
        connection.pause_writing = self._begin  # type: ignore[method-assign]
        connection.resume_writing = self._end  # type: ignore[method-assign]

    def _begin(self) -> None:
        self.cleared.clear()
        self._deadline = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._give_up)

    def _end(self) -> None:
        self.cleared.set()
        if self._deadline:
            self._deadline.cancel()

    def _give_up(self) -> None:
        self._connection.abort()
        self.cleared.set()


class GuestLogin:
    """One visit's SSH connection and SFTP session. Each is opened again if it has dropped."""

    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._connection: asyncio.Task[asyncssh.SSHClientConnection] | None = None
        self._sftp: asyncio.Task[asyncssh.SFTPClient] | None = None
        self._sftp_ended: asyncio.Task[None] | None = None
        self._backlogs = WeakSet[_Backlog]()
        self._shells = WeakSet[asyncssh.SSHClientProcess[bytes]]()

    async def open_shell(self, columns: int, rows: int) -> asyncssh.SSHClientProcess[bytes]:
        connection = await self._connect()
        opening = connection.create_process(
            term_type="xterm-256color",
            term_size=(columns, rows),
            # A shell with no locale drops all letters beyond ASCII. The guest's own locale wins.
            env={"LANG": "C.UTF-8"},
            term_modes={asyncssh.PTY_IUTF8: 1},
            encoding=None,
            stderr=asyncssh.STDOUT,
            window=TERMINAL_WINDOW_BYTES,
        )
        with as_guest_errors():
            async with asyncio.timeout(ANSWER_SECONDS):
                shell = cast(asyncssh.SSHClientProcess[bytes], await opening)
        self._shells.add(shell)
        return shell

    async def sftp(self) -> asyncssh.SFTPClient:
        ended = self._sftp_ended and self._sftp_ended.done()
        if self._sftp is None or _has_failed(self._sftp) or ended:
            self._sftp, self._sftp_ended = in_background(self._open_sftp()), None
        return await asyncio.shield(self._sftp)

    async def drain(self) -> None:
        """Waits until the guest has taken what was sent. Call it before sending a user's data."""
        for backlog in list(self._backlogs):
            await backlog.cleared.wait()

    def give_up_on(self, sftp: asyncssh.SFTPClient) -> None:
        """Makes the next request open a new session, since a stuck one would block that too."""
        if _result_of(self._sftp) is sftp:
            self._sftp = None
            self._retire_connection()

    async def aclose(self) -> None:
        if connection := _result_of(self._connection):
            connection.abort()

    async def _connect(self) -> asyncssh.SSHClientConnection:
        # Requests share one attempt, so a silent guest keeps them all waiting only once.
        known = _result_of(self._connection)
        if not self._connection or _has_failed(self._connection) or (known and known.is_closed()):
            self._connection = in_background(self._log_in())
        return await asyncio.shield(self._connection)

    async def _log_in(self) -> asyncssh.SSHClientConnection:
        guest = self._visit.guest
        key = key_for(guest)
        stream = await self._visit.connect(SSH_PORT)
        try:
            with as_guest_errors():
                connection = await connect_over(stream, guest.account, key)
        except BaseException:
            stream.close()
            raise
        self._backlogs.add(_Backlog(connection))
        return connection

    async def _open_sftp(self) -> asyncssh.SFTPClient:
        connection = await self._connect()
        with as_guest_errors():
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    sftp = await connection.start_sftp_client(path_encoding=None)
            except (asyncssh.ChannelOpenError, asyncssh.SFTPError, TimeoutError) as error:
                self._retire_connection()
                raise BadAnswer(
                    _(
                        "The desktop's SSH server did not start SFTP, which files need. "
                        "It may lack SFTP, or a start-up file such as .bashrc may print text "
                        "or hang."
                    )
                ) from error
        self._sftp_ended = in_background(sftp.wait_closed())
        return sftp

    def _retire_connection(self) -> None:
        """Opens nothing more on the connection, and closes it once its terminals have ended.

        A failed SFTP session cannot be closed alone, and a few would leave no room for terminals.
        """

        async def close(connection: asyncssh.SSHClientConnection) -> None:
            for shell in list(self._shells):
                if shell.channel.get_connection() is connection:
                    await shell.wait_closed()
            connection.abort()

        if connection := _result_of(self._connection):
            self._connection = None
            in_background(close(connection))


async def login_of(visit: Visit) -> GuestLogin:
    return await visit.keep(GuestLogin, lambda: aclosing(GuestLogin(visit)))


def in_background(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Starts work that nobody need wait for. It ends with its connection at the latest."""

    def forget(task: asyncio.Task[T]) -> None:
        _unattended.discard(task)
        # Reading the error keeps asyncio from logging it.
        _has_failed(task)

    task = asyncio.create_task(work)
    _unattended.add(task)
    task.add_done_callback(forget)
    return task


@contextmanager
def as_guest_errors() -> Iterator[None]:
    """Puts a failure of SSH into words for the desktop's user."""
    try:
        yield
    except TimeoutError:
        raise BadAnswer(
            _("The desktop's SSH server did not answer in %(seconds)s s.", seconds=ANSWER_SECONDS)
        ) from None
    except asyncssh.PermissionDenied as error:
        raise KeyRefused(_("The desktop does not accept the site's key.")) from error
    except asyncssh.ChannelOpenError as error:
        raise BadAnswer(
            _("The desktop's SSH server refused another session. Close some of its terminals.")
        ) from error
    except (
        OSError,
        asyncssh.ConnectionLost,
        asyncssh.SFTPConnectionLost,
        asyncssh.SFTPNoConnection,
    ) as error:
        raise BadAnswer(_("The connection to the desktop was lost.")) from error
    # AsyncSSH raises ValueError for a packet that it cannot decode.
    except (asyncssh.Error, ValueError) as error:
        raise BadAnswer(
            _("The desktop's SSH server gave an answer that makes no sense.")
        ) from error


def key_for(guest: Guest) -> bytes:
    if guest.secrets is None:
        raise Conflict(_("The site's secret key has changed, so its key to this desktop is lost."))
    return guest.secrets.ssh_private_key


async def connect_over(
    stream: socket.socket, account: str, key: bytes
) -> asyncssh.SSHClientConnection:
    return await asyncssh.connect(
        # This only names the connection. The socket to a remote node's guest has no address.
        "guest",
        sock=stream,
        username=account,
        client_keys=[key],
        preferred_auth="publickey",
        # The gateway has already made sure which guest this is, and a reset changes its host key.
        known_hosts=None,
        # Without these, AsyncSSH would use the SSH files and the agent of the server's account.
        config=None,
        agent_path=None,
        gss_host=None,
        x509_trusted_certs=None,
        x509_trusted_cert_paths=[],
        # AES costs AsyncSSH much less processor time than its first choice, ChaCha20.
        encryption_algs="^aes128-gcm@openssh.com,aes128-ctr",
        compression_algs=None,
        connect_timeout=ANSWER_SECONDS,
        keepalive_interval=ANSWER_SECONDS / 2,
    )


def _has_failed(task: asyncio.Task[Any]) -> bool:
    return task.done() and (task.cancelled() or task.exception() is not None)


def _result_of(task: asyncio.Task[T] | None) -> T | None:
    return task.result() if task and task.done() and not _has_failed(task) else None
