"""Calls a host's helper, either locally or over SSH with the host key checked."""

import json
import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from hypervisor.errors import (
    CardFull,
    DeviceInUse,
    HelperBusy,
    HelperMismatch,
    HelperMissing,
    HostError,
    OutcomeUnknown,
)
from hypervisor.helper.protocol import (
    INSTALL_PATH,
    PROTOCOL,
    TIME_LIMITS,
    VERB_LIST_PREFIX,
    BadRequest,
)
from hypervisor.model import LOCAL_URI, HostConfig

NO_HELPER = "none"
INSTALL_ADVICE = f"Run `bookables helper FILE`, and install the file on the host as {INSTALL_PATH}."
# What each verb is needed for, in the words that are shown when an installed helper lacks it.
FEATURES = {
    "version": "detecting the helper",
    "survey": "listing cards",
    "check": "checking the host",
    "health": "reading the cards' load and health",
    "console": "the console of a desktop on a remote host",
    "guest_console": "the console through a guest's own VNC server",
    "gateway": "apps, files, SSH and RDP in the desktops of a remote host",
    "remove": "removing devices",
    "create": "creating devices",
    "prepare": "preparing the cards at boot",
    "read_settings": "reading a card's modes before a self-test",
    "restore_settings": "restoring a card's modes after a self-test",
    "avoid_function": "keeping a wedged virtual function out of use",
    "bundle": "saving a bundle of what the host reports",
}
_NOT_FOUND, _SSH_FAILED = 127, 255
_TRANSPORT_SECONDS = 12
_CONSOLE_SECONDS = 45
_ERRORS = {"full": CardFull, "in_use": DeviceInUse, "timeout": OutcomeUnknown, "busy": HelperBusy}


@dataclass(frozen=True)
class HelperClient:
    """The client of one host's helper. Each call runs `command` once."""

    command: tuple[str, ...]

    def call(self, verb: str, **arguments: object) -> dict[str, Any]:
        """Runs one verb on the host, and returns the helper's answer.

        Raises `HelperMissing` if there is no helper, `HelperMismatch` if it lacks the verb, and
        `OutcomeUnknown` if a change may still take effect.
        """
        answer = self._exchange(_encode_request(verb, arguments), TIME_LIMITS[verb])
        _raise_if_refused(verb, answer)
        return answer

    def missing_verbs(self) -> list[str]:
        """Returns the verbs that this site uses and the installed helper lacks.

        Raises `HelperMismatch` if the helper speaks another protocol.
        """
        # No helper has an empty verb, so each one refuses it with the list of those it has.
        answer = self._exchange(_encode_request("", {}), TIME_LIMITS["version"])
        installed = _listed_verbs(answer)
        if installed is None:
            error = HelperMismatch if answer.get("error") == BadRequest.code else HostError
            raise error(str(answer.get("text")))
        return [verb for verb in FEATURES if verb not in installed]

    def open_console(self, uuid: str, guest_port: int | None = None) -> socket.socket:
        """Returns a stream to a domain's display, or to `guest_port` inside its guest."""
        verb = "guest_console" if guest_port else "console"
        port = {"port": guest_port} if guest_port else {}
        return self._open_stream(verb, {"domain": uuid, **port})

    def open_gateway(
        self, on_start: Callable[[threading.Thread], None] | None = None
    ) -> socket.socket:
        """Returns the stream for a `Link`. The helper keeps running until it is closed.

        `on_start` is given the thread that waits for the helper to exit.
        """
        return self._open_stream("gateway", {}, on_start)

    def _open_stream(
        self,
        verb: str,
        arguments: dict[str, object],
        on_start: Callable[[threading.Thread], None] | None = None,
    ) -> socket.socket:
        request = _encode_request(verb, arguments)
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as errors:
            process = self._start(theirs.fileno(), theirs.fileno(), errors.fileno())
            theirs.close()
            try:
                line = _exchange_first_line(ours, request)
                status = 0 if line else process.wait(_TRANSPORT_SECONDS)
                errors.seek(0)
                _raise_if_refused(verb, _parse_answer(line, status, errors.read()))
            except (TimeoutError, subprocess.TimeoutExpired, HostError) as error:
                ours.close()
                _kill_without_waiting(process)
                if isinstance(error, HostError):
                    raise
                raise HostError("The host's helper did not answer in time.") from None
        waiter = threading.Thread(target=process.wait, name=verb, daemon=True)
        waiter.start()
        if on_start:
            on_start(waiter)
        return ours

    def _exchange(self, request: bytes, helper_seconds: int) -> dict[str, Any]:
        seconds = helper_seconds + _TRANSPORT_SECONDS
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = self._start(subprocess.PIPE, output.fileno(), errors.fileno())
            try:
                process.communicate(request, seconds)
            except subprocess.TimeoutExpired:
                _kill_without_waiting(process)
                raise OutcomeUnknown(f"The host's helper did not answer in {seconds} s.") from None
            output.seek(0)
            errors.seek(0)
            return _parse_answer(output.read(), process.returncode, errors.read())

    def _start(self, source: int, output: int, errors: int) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(self.command, stdin=source, stdout=output, stderr=errors)
        except OSError as error:
            raise HostError(f"Cannot run {self.command[0]}: {error.strerror}.") from error


def too_old_for(verb: str) -> str:
    """Returns the sentence that names the feature which a helper without this verb cannot serve."""
    return f"The host's helper is too old for {FEATURES[verb]}."


def helper_problem(helper: str) -> str | None:
    """Returns why this text cannot be a node's `helper` setting, or None if it can."""
    if helper == NO_HELPER or helper.startswith("/"):
        return None
    if not helper.startswith("ssh://"):
        return 'Use "none", an ssh:// address, or the full path of a program.'
    return ssh_problem(helper)


def ssh_problem(uri: str) -> str | None:
    """Returns why this URI is malformed or would skip the check of the host key, or None."""
    try:
        parts = urlsplit(uri)
        _ = parts.port
    except ValueError as error:
        return f"This is not an address: {error}."
    if "ssh" not in parts.scheme:
        return None
    options = dict(parse_qsl(parts.query))
    if (
        options.get("no_verify", "0") != "0"
        or options.get("known_hosts_verify", "normal") != "normal"
    ):
        return "Host keys must be checked. Add the host to known_hosts instead."
    return None if parts.hostname else "The address names no host."


def client_for(config: HostConfig) -> HelperClient | None:
    """Returns the client for this host's helper, or None if there is no way to call it.

    Unless `config.helper` says otherwise, the helper is called the way that libvirt is: over SSH
    for a `qemu+ssh` URI, and through sudo on the local host.
    """
    if config.helper == NO_HELPER:
        return None
    if config.helper and config.helper.startswith("/"):
        return HelperClient((config.helper,))
    address = config.helper or config.uri
    if urlsplit(address).scheme in ("ssh", "qemu+ssh"):
        return HelperClient(_ssh_command(address))
    if address in (LOCAL_URI, "qemu:///system") and Path(INSTALL_PATH).exists():
        return HelperClient(("sudo", "-n", INSTALL_PATH) if os.geteuid() else (INSTALL_PATH,))
    return None


def _ssh_command(address: str) -> tuple[str, ...]:
    """Builds the ssh command. The options `keyfile` and `command` work as in a libvirt URI."""
    if problem := ssh_problem(address):
        raise HostError(f"{address}: {problem}")
    parts = urlsplit(address)
    options = dict(parse_qsl(parts.query))
    command = [options.get("command", "ssh"), "-T", "-e", "none"]
    for option in ("BatchMode=yes", "StrictHostKeyChecking=yes", "ConnectTimeout=10"):
        command += ["-o", option]
    command += ["-o", "ServerAliveInterval=15"]
    if "keyfile" in options:
        command += ["-o", "IdentitiesOnly=yes", "-i", options["keyfile"]]
    if parts.port:
        command += ["-p", str(parts.port)]
    if parts.username:
        command += ["-l", unquote(parts.username)]
    sudo = "" if parts.username == "root" else "sudo -n "
    remote = f"test -e {INSTALL_PATH} || exit {_NOT_FOUND}; exec {sudo}{INSTALL_PATH}"
    return (*command, "--", parts.hostname or "", remote)


def _encode_request(verb: str, arguments: dict[str, object]) -> bytes:
    return json.dumps({"protocol": PROTOCOL, "verb": verb, **arguments}).encode() + b"\n"


def _exchange_first_line(stream: socket.socket, request: bytes) -> bytes:
    """Sends the request, and returns the helper's one-line answer.

    It reads one byte at a time, so as not to consume the stream that follows the line.
    """
    line = b""
    stream.settimeout(_CONSOLE_SECONDS)
    try:
        stream.sendall(request)
        while (byte := stream.recv(1)) not in (b"", b"\n"):
            line += byte
    except ConnectionError:
        return b""
    stream.settimeout(None)
    return line


def _parse_answer(output: bytes, status: int, errors: bytes) -> dict[str, Any]:
    """Returns the helper's JSON answer. If there is none, raises an error that says why."""
    try:
        # A login script may have printed something first.
        answer = json.loads(output.strip().rpartition(b"\n")[2])
    except ValueError:
        answer = None
    if isinstance(answer, dict):
        return answer
    if status == _NOT_FOUND:
        raise HelperMissing(f"The helper is not installed at {INSTALL_PATH}.")
    printed = (errors + output).decode(errors="replace").strip()[-2000:]
    what = "SSH to the host failed" if status == _SSH_FAILED else "The host's helper gave no answer"
    raise HostError(f"{what}: {printed or f'status {status}'}")


def _raise_if_refused(verb: str, answer: dict[str, Any]) -> None:
    if _listed_verbs(answer) is not None:
        raise HelperMismatch(f"{too_old_for(verb)} {INSTALL_ADVICE}")
    if "error" in answer:
        raise _ERRORS.get(str(answer["error"]), HostError)(str(answer.get("text")))


def _listed_verbs(answer: dict[str, Any]) -> list[str] | None:
    """Returns the helper's verbs if the answer refuses an unknown verb, and None otherwise."""
    text = str(answer.get("text"))
    if answer.get("error") != BadRequest.code or not text.startswith(VERB_LIST_PREFIX):
        return None
    return text.removeprefix(VERB_LIST_PREFIX).removesuffix(".").split(", ")


def _kill_without_waiting(process: subprocess.Popen[bytes]) -> None:
    """Tries to kill the process, and reaps it in the background.

    A process that is stuck in the kernel, or runs as root, cannot be killed from here.
    """
    with suppress(PermissionError):
        process.kill()
    threading.Thread(target=process.wait, daemon=True).start()
