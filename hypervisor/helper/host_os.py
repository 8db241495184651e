"""The helper's access to its host's files, programs and NVML. Tests replace it with a stand-in."""

from __future__ import annotations

import fcntl
import os
import subprocess
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from hypervisor.helper import nvml
from hypervisor.helper.protocol import TIME_LIMITS, Busy, HelperError, OutOfTime

NOT_INSTALLED = 127
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
_PROGRAM_SECONDS = 90
_LOCK_FILE = Path("/run/bookables-helper.lock")


class HostOS(Protocol):
    """The operations that the helper needs from the host's operating system."""

    def read(self, path: str) -> str | None:
        """Returns a file's stripped text, or None if the file is missing or cannot be read."""

    def entries(self, path: str) -> list[str]:
        """Returns the sorted names in a folder, or an empty list if the folder is missing."""

    def link_target(self, path: str) -> str | None:
        """Returns the last part of a symbolic link's target, or None if there is no such link."""

    def write(self, path: str, text: str) -> None:
        """Writes to an existing file in /sys or /proc. Raises `OSError`."""

    def save(self, path: str, text: str) -> None:
        """Replaces one of the helper's own files in a single step."""

    def run(self, *command: str) -> tuple[int, str]:
        """Runs a program, and returns its exit status and its combined output and errors."""

    def process_using(self, paths: Collection[str]) -> str | None:
        """Returns the name and id of a process that has one of these files open, or None."""

    def nvml(self) -> Any:
        """Returns an object with the names of `pynvml`. Raises `ImportError`."""

    def lock(self) -> AbstractContextManager[None]:
        """Keeps other calls of the helper waiting, because a mode change fails during a read."""

    def uptime(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...


class RealHostOS:
    """Implements `HostOS` on the host on which the helper is running."""

    def __init__(self, lock_file: Path = _LOCK_FILE, lock_wait_seconds: float = 20) -> None:
        self._lock_file = lock_file
        self._lock_wait_seconds = lock_wait_seconds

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

    def link_target(self, path: str) -> str | None:
        try:
            return Path(path).readlink().name
        except OSError:
            return None

    def write(self, path: str, text: str) -> None:
        # The write is unbuffered, so that the kernel's refusal is raised here. A missing file is
        # never created.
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

    def process_using(self, paths: Collection[str]) -> str | None:
        for pid in filter(str.isdigit, self.entries("/proc")):
            for number in self.entries(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if str(Path(f"/proc/{pid}/fd/{number}").readlink()) in paths:
                        return f"{self.read(f'/proc/{pid}/comm')} (process {pid})"
        return None

    def nvml(self) -> Any:
        return nvml.load()

    @contextmanager
    def lock(self) -> Iterator[None]:
        deadline = time.monotonic() + self._lock_wait_seconds
        with self._lock_file.open("a") as file:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() < deadline:
                    time.sleep(0.05)
                elif time.time() - self._lock_file.stat().st_mtime <= max(TIME_LIMITS.values()):
                    raise Busy("The helper is busy with other calls.")
                else:
                    raise HelperError(
                        "An earlier call of the helper has not ended. If `ps` shows it in "
                        "state D, only a reboot of the host will end it."
                    )
            self._lock_file.touch()
            yield

    def uptime(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def write_kernel_file(host: HostOS, path: str, text: str) -> None:
    """Writes to a file in /sys or /proc, and turns the kernel's refusal into a `HelperError`."""
    try:
        host.write(path, text)
    except OSError as error:
        raise HelperError(f"The kernel refused {text!r} for {path}: {error.strerror}.") from error


def wait_until(host: HostOS, is_done: Callable[[], bool], seconds: float) -> bool:
    """Waits for something that the driver does later. Returns whether it happened in time."""
    deadline = host.uptime() + seconds
    while not is_done():
        if host.uptime() >= deadline:
            return False
        host.sleep(1)
    return True
