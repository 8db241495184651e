"""Pauses a job at a chosen step of a booking, so that a fault is injected exactly there.

Run as a program, this is `bookables` that checks for traps before and after each step. A trap is
a file in the folder FAULT_TRAPS. The job that reaches it renames it, and waits until it is gone.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from itertools import count
from pathlib import Path

# What each step asks of its host. A warning is only a notice, written under the lock.
HOST_CALLS = {
    "prepare": "create_device",
    "attach": "attach",
    "start": "start",
    "stop": "request_shutdown",
    "detach": "detach",
    "release": "remove_device",
}
STEPS = ("prepare", "attach", "start", "warn", "stop", "detach", "release")
# What a resize, a restore or a move, and a purge ask of a simulated host.
DISK_CALLS = {"resize": "resize_desktop", "purge": "delete_desktop"}
VOLUME_CALLS = {"copy": "write", "erase": "delete"}
SIDES = ("before", "after")
LONGEST_HOLD_SECONDS = 120


@dataclass(frozen=True)
class Trap:
    fault: str
    side: str
    step: str
    # If this is set, only a call to the real libvirt triggers the trap.
    on_libvirt: bool = False

    def __str__(self):
        return f"{self.fault} {self.side} {self.step}"


@dataclass(frozen=True)
class Catch:
    trap: Trap
    worker: str
    job_pid: int
    file: Path

    def let_go(self):
        self.file.unlink()


class Traps:
    def __init__(self, folder):
        self.folder, self._numbers, self._armed = folder, count(), {}
        folder.mkdir()

    def arm(self, trap):
        self._armed[number := str(next(self._numbers))] = trap
        where = "libvirt" if trap.on_libvirt else "any"
        (self.folder / f"{trap.side}.{trap.step}.{where}.{number}").touch()

    def catches(self):
        found = ((file, *file.name.split(".")[1:]) for file in self.folder.glob("caught.*"))
        return [Catch(self._armed[n], worker, int(pid), file) for file, n, worker, pid in found]

    def clear(self):
        # This is done twice, because a job can rename a file in the meantime.
        for _ in range(2):
            for file in list(self.folder.iterdir()):
                file.unlink(missing_ok=True)


def _pass(side, step, places):
    folder, me = Path(os.environ["FAULT_TRAPS"]), f"{os.environ['FAULT_PART']}.{os.getpid()}"
    for armed in (file for place in places for file in folder.glob(f"{side}.{step}.{place}.*")):
        # Another job may be first.
        with suppress(FileNotFoundError):
            caught = armed.rename(folder / f"caught{armed.suffix}.{me}")
            deadline = time.monotonic() + LONGEST_HOLD_SECONDS
            while caught.exists() and time.monotonic() < deadline:
                time.sleep(0.02)
            return


def _trapped(deed, step, *places):
    @wraps(deed)
    def call(*arguments, **options):
        _pass("before", step, places)
        result = deed(*arguments, **options)
        _pass("after", step, places)
        return result

    return call


def _main():
    from bookables.cli import main
    from bookables.services.base import events
    from hypervisor.simulated.host import SimulatedHost
    from hypervisor.simulated.images import SimulatedImages
    from hypervisor.virt.host import LibvirtHost
    from tests.support import system_clock

    system_clock.install(Path(os.environ["BOOKABLES_HOME"]))
    for step, name in HOST_CALLS.items():
        setattr(SimulatedHost, name, _trapped(getattr(SimulatedHost, name), step, "any"))
        setattr(LibvirtHost, name, _trapped(getattr(LibvirtHost, name), step, "libvirt", "any"))
    for kind, calls in ((SimulatedHost, DISK_CALLS), (SimulatedImages, VOLUME_CALLS)):
        for step, name in calls.items():
            setattr(kind, name, _trapped(getattr(kind, name), step, "any"))
    notify, warn = events.notify, _trapped(events.notify, "warn", "any")
    events.notify = lambda user, kind, *rest, **options: (warn if kind == "ending" else notify)(
        user, kind, *rest, **options
    )
    main()


if __name__ == "__main__":
    _main()
