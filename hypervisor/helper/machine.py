"""All that the helper does to its host goes through here."""

from __future__ import annotations

import fcntl
import importlib
import os
import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from hypervisor.helper.wire import SECONDS, Busy, Failure, OutOfTime

NOT_INSTALLED = 127
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
_PROGRAM_SECONDS = 90
_LOCK_FILE = Path("/run/bookables-helper.lock")


class Machine(Protocol):
    def read(self, path: str) -> str | None:
        """None if it is missing or cannot be read."""

    def entries(self, path: str) -> list[str]:
        """Empty if it is missing."""

    def target(self, path: str) -> str | None:
        """The last part of where a link points."""

    def write(self, path: str, text: str) -> None:
        """To a file of the kernel's. Raises `OSError`."""

    def save(self, path: str, text: str) -> None:
        """Replaces a file of our own, all at once."""

    def run(self, *command: str) -> tuple[int, str]:
        """The exit status, and all that it printed."""

    def opener(self, paths: Collection[str]) -> str | None:
        """A process that has one of these files open."""

    def nvml(self) -> Any:
        """The `pynvml` module. Raises `ImportError`."""

    def lock(self) -> AbstractContextManager[None]:
        """One call at a time, since even reading a GPU makes a change of its mode fail."""

    def uptime(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...


class ThisMachine:
    def __init__(self, lock_file: Path = _LOCK_FILE, patience: float = 20) -> None:
        self._lock_file = lock_file
        self._patience = patience

    def read(self, path: str) -> str | None:
        try:
            return Path(path).read_text(errors="replace").strip()
        except OSError:
            return None

    def entries(self, path: str) -> list[str]:
        try:
            return sorted(entry.name for entry in Path(path).iterdir())
        except OSError:
            return []

    def target(self, path: str) -> str | None:
        try:
            return Path(path).readlink().name
        except OSError:
            return None

    def write(self, path: str, text: str) -> None:
        # Unbuffered, so that the kernel's refusal is raised here, and never creating.
        descriptor = os.open(path, os.O_WRONLY)
        try:
            os.write(descriptor, f"{text}\n".encode())
        finally:
            os.close(descriptor)

    def save(self, path: str, text: str) -> None:
        draft = Path(f"{path}.new")
        draft.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_text(text)
        draft.replace(path)

    def run(self, *command: str) -> tuple[int, str]:
        try:
            done = subprocess.run(
                command,
                env=_ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_PROGRAM_SECONDS,
            )
        except FileNotFoundError:
            return NOT_INSTALLED, f"{command[0]} is not installed."
        except subprocess.TimeoutExpired:
            raise OutOfTime(f"{command[0]} did not end in {_PROGRAM_SECONDS} s.") from None
        return done.returncode, done.stdout.decode(errors="replace")

    def opener(self, paths: Collection[str]) -> str | None:
        for pid in filter(str.isdigit, self.entries("/proc")):
            for number in self.entries(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if str(Path(f"/proc/{pid}/fd/{number}").readlink()) in paths:
                        return f"{self.read(f'/proc/{pid}/comm')} (process {pid})"
        return None

    def nvml(self) -> Any:
        return importlib.import_module("pynvml")

    @contextmanager
    def lock(self) -> Iterator[None]:
        deadline = time.monotonic() + self._patience
        with self._lock_file.open("a") as file:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() < deadline:
                    time.sleep(0.05)
                elif time.time() - self._lock_file.stat().st_mtime <= max(SECONDS.values()):
                    raise Busy("The helper is busy with other calls.")
                else:
                    raise Failure(
                        "An earlier call of the helper has not ended. If `ps` shows it in "
                        "state D, only a reboot of the host will end it."
                    )
            self._lock_file.touch()
            yield

    def uptime(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def put(machine: Machine, path: str, text: str) -> None:
    try:
        machine.write(path, text)
    except OSError as error:
        raise Failure(f"The kernel refused {text!r} for {path}: {error.strerror}.") from error
