"""Starts a booking's command in its guest, and asks how it is doing, over the site's SSH login.

Each question is a short connection of its own. The guest keeps the command running, and holds its
output and exit status, so nothing is lost when the site restarts.
"""

import asyncio
import re
import shlex
from contextlib import closing
from dataclasses import dataclass, field
from importlib.resources import files

import asyncssh

from bookables.core.command_text import plain_output
from bookables.core.i18n import N_
from bookables.errors import Conflict, Unreachable
from bookables.services.remote import guest_ssh
from bookables.services.remote.access import Guest
from hypervisor.errors import HostError
from hypervisor.guest_network import GuestNetwork

OUTPUT_BYTES = 16 * 1024
# This leaves room for what the account's start-up files print.
_ANSWER_BYTES = 4 * OUTPUT_BYTES
_FIRST_LINE = re.compile(
    rb"\nbookables-run ([0-9a-f-]{36}) (new|unwritable|running|gone|[0-9]{1,3})\n"
)


@dataclass(frozen=True)
class Question:
    """The variables of guest_command.sh, which explains them."""

    folder: str = ""
    boot: str = ""
    command: str = field(default="", repr=False)


@dataclass(frozen=True)
class Report:
    """What the guest says, which need not be true."""

    boot_id: str
    # This is "new", "unwritable", "running" or "gone", or else the exit status.
    state: str | int
    output: str = field(repr=False)


def ask(guest: Guest, question: Question) -> Report | Unreachable:
    """Returns the guest's report, or why it gave none, within `guest_ssh.ANSWER_SECONDS`."""
    try:
        # A worker takes any thread that outlasts its job for a call that hangs.
        with closing(GuestNetwork()) as network:
            return _parse(asyncio.run(_exchange(network, guest, _script(question))))
    except Unreachable as error:
        return error
    except (Conflict, HostError) as error:
        return Unreachable(str(error))


def _script(question: Question) -> bytes:
    values = vars(question) | {"bytes": str(OUTPUT_BYTES)}
    lines = [f"{name}={shlex.quote(value)}" for name, value in values.items()]
    body = files(__package__).joinpath("guest_command.sh").read_text()
    # With the braces, a script that a lost connection has cut short does not run at all.
    return "\n".join(["{", *lines, body, "} 2>/dev/null", ""]).encode()


async def _exchange(network: GuestNetwork, guest: Guest, script: bytes) -> bytes:
    key = guest_ssh.key_for(guest)
    with guest_ssh.as_guest_errors():
        async with asyncio.timeout(guest_ssh.ANSWER_SECONDS):
            stream = await network.connect(guest.host, guest.uuid, guest_ssh.SSH_PORT)
            with closing(stream):
                connection = await guest_ssh.connect_over(stream, guest.account, key)
                try:
                    return await _run_script(connection, script)
                finally:
                    connection.abort()
                    await connection.wait_closed()


async def _run_script(connection: asyncssh.SSHClientConnection, script: bytes) -> bytes:
    # The script goes in as input, which keeps the command out of process lists and SSH's logs, and
    # works whatever the account's shell is.
    process = await connection.create_process(
        "sh", input=script, encoding=None, stderr=asyncssh.DEVNULL, window=_ANSWER_BYTES
    )
    try:
        answer: bytes = await process.stdout.readexactly(_ANSWER_BYTES)
    except asyncio.IncompleteReadError as whole:
        answer = whole.partial
    return answer


def _parse(answer: bytes) -> Report:
    if not (found := _FIRST_LINE.search(answer)):
        raise guest_ssh.BadAnswer(N_("The desktop's SSH server did not run a Linux shell."))
    state, output = found[2].decode(), answer[found.end() :][-OUTPUT_BYTES:]
    return Report(found[1].decode(), int(state) if state.isdigit() else state, plain_output(output))
