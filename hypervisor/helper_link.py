"""Reaches a host's helper: on this machine, or over SSH with the host's key checked."""

import json
import os
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from hypervisor.errors import (
    CardFull,
    DeviceInUse,
    HelperBusy,
    HelperMissing,
    HostError,
    OutcomeUnknown,
)
from hypervisor.helper.wire import INSTALLED_AT, PROTOCOL, SECONDS
from hypervisor.model import LOCAL_URI, HostConfig

NO_HELPER = "none"
_NOT_FOUND, _SSH_FAILED = 127, 255
_TRAVEL_SECONDS = 12
_CONSOLE_SECONDS = 45
_ERRORS = {"full": CardFull, "in_use": DeviceInUse, "timeout": OutcomeUnknown, "busy": HelperBusy}


@dataclass(frozen=True)
class HelperLink:
    command: tuple[str, ...]

    def call(self, verb: str, **arguments: object) -> dict[str, Any]:
        """Raises `HelperMissing`, or `OutcomeUnknown` if a change may yet take effect."""
        seconds = SECONDS[verb] + _TRAVEL_SECONDS
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = self._start(subprocess.PIPE, output.fileno(), errors.fileno())
            try:
                process.communicate(_request(verb, arguments), seconds)
            except subprocess.TimeoutExpired:
                _abandon(process)
                raise OutcomeUnknown(f"The host's helper did not answer in {seconds} s.") from None
            output.seek(0)
            errors.seek(0)
            return _answer(output.read(), process.returncode, errors.read())

    def open_console(self, uuid: str, guest_port: int | None = None) -> socket.socket:
        request = _request("console", {"domain": uuid})
        if guest_port:
            request = _request("guest_console", {"domain": uuid, "port": guest_port})
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as errors:
            process = self._start(theirs.fileno(), theirs.fileno(), errors.fileno())
            theirs.close()
            try:
                line = _greeting(ours, request)
                status = 0 if line else process.wait(_TRAVEL_SECONDS)
                errors.seek(0)
                _answer(line, status, errors.read())
            except (TimeoutError, subprocess.TimeoutExpired, HostError) as error:
                ours.close()
                _abandon(process)
                if isinstance(error, HostError):
                    raise
                raise HostError("The host's helper did not open the console in time.") from None
        threading.Thread(target=process.wait, name="console", daemon=True).start()
        return ours

    def _start(self, source: int, output: int, errors: int) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(self.command, stdin=source, stdout=output, stderr=errors)
        except OSError as error:
            raise HostError(f"Cannot run {self.command[0]}: {error.strerror}.") from error


def helper_problem(helper: str) -> str | None:
    """Why this cannot be a node's `helper`."""
    if helper == NO_HELPER or helper.startswith("/"):
        return None
    if not helper.startswith("ssh://"):
        return 'Use "none", an ssh:// address, or the full path of a program.'
    return ssh_problem(helper)


def ssh_problem(uri: str) -> str | None:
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


def link_for(config: HostConfig) -> HelperLink | None:
    """By default the helper is reached as libvirt is. None where there is no such way."""
    if config.helper == NO_HELPER:
        return None
    if config.helper and config.helper.startswith("/"):
        return HelperLink((config.helper,))
    address = config.helper or config.uri
    if urlsplit(address).scheme in ("ssh", "qemu+ssh"):
        return HelperLink(_ssh_command(address))
    if address in (LOCAL_URI, "qemu:///system") and Path(INSTALLED_AT).exists():
        return HelperLink(("sudo", "-n", INSTALLED_AT) if os.geteuid() else (INSTALLED_AT,))
    return None


def _ssh_command(address: str) -> tuple[str, ...]:
    """`keyfile` and `command` mean what they do in a libvirt URI."""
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
    remote = f"test -e {INSTALLED_AT} || exit {_NOT_FOUND}; exec {sudo}{INSTALLED_AT}"
    return (*command, "--", parts.hostname or "", remote)


def _request(verb: str, arguments: dict[str, object]) -> bytes:
    return json.dumps({"protocol": PROTOCOL, "verb": verb, **arguments}).encode() + b"\n"


def _greeting(stream: socket.socket, request: bytes) -> bytes:
    """A byte at a time, since the display's own greeting follows it."""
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


def _answer(output: bytes, status: int, errors: bytes) -> dict[str, Any]:
    try:
        # A login script may have printed something first.
        answer = json.loads(output.strip().rpartition(b"\n")[2])
    except ValueError:
        answer = None
    if isinstance(answer, dict):
        if "error" in answer:
            raise _ERRORS.get(str(answer["error"]), HostError)(str(answer.get("text")))
        return answer
    if status == _NOT_FOUND:
        raise HelperMissing(f"The helper is not installed at {INSTALLED_AT}.")
    said = (errors + output).decode(errors="replace").strip()[-2000:]
    what = "SSH to the host failed" if status == _SSH_FAILED else "The host's helper gave no answer"
    raise HostError(f"{what}: {said or f'status {status}'}")


def _abandon(process: subprocess.Popen[bytes]) -> None:
    """One that is stuck in the kernel, or runs as root, cannot be ended from here."""
    with suppress(PermissionError):
        process.kill()
    threading.Thread(target=process.wait, daemon=True).start()
