"""Runs a site's schedulers and workers as systemd would, and injects the faults."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.support.faults import traps
from tests.support.faults.world import SIMULATED_NODES

# This is as many as `bookables serve` has.
WORKERS = 3
OUTAGE_SECONDS = 2


class Strikes:
    def __init__(self, site, postgres, daemon, dice, schedulers, log):
        self.site, self.postgres, self.daemon, self.dice = site, postgres, daemon, dice
        self.traps = traps.Traps(site.settings.home / "traps")
        self.landed, self.calm_since = [], time.monotonic()
        self.hung_since, self._cut_off_since, self._log = None, {}, log
        # These parts ended by themselves, as one does that starts while the database is down.
        self.exits = []
        self._schedulers = [f"scheduler {n}" for n in range(schedulers)]
        self._parts = [*self._schedulers, *(f"worker {n}" for n in range(WORKERS))]
        site.start_redis()
        for name in self._parts:
            self._start(name)

    def close(self):
        self.traps.clear()
        self.daemon.resume()
        for name in self._parts:
            self.site.processes[name].terminate()
        for name in self._parts:
            with suppress(subprocess.TimeoutExpired):
                self.site.processes[name].wait(15)
            self._kill(name)

    def attend(self):
        """Injects the faults that are due. Returns whether none is under way, except a hang."""
        catches, dead = self.traps.catches(), set()
        for catch in catches:
            if catch.worker in dead:
                self.traps.arm(catch.trap)
            else:
                getattr(self, catch.trap.fault)(catch)
                self.landed.append(catch.trap)
                self.calm_since = time.monotonic()
                if catch.trap.fault in ("kill_worker", "kill_job"):
                    dead.add(catch.worker)
            catch.let_go()
        for node, since in list(self._cut_off_since.items()):
            if time.monotonic() > since + OUTAGE_SECONDS:
                self.site.controls(node).set_unreachable(False)
                del self._cut_off_since[node]
                self.calm_since = time.monotonic()
        for name in self._parts:
            if self.site.processes[name].poll() is not None:
                self.exits.append(name)
                self._start(name)
        return not (catches or self._cut_off_since)

    def end_hang(self):
        if time.monotonic() > self.hung_since + OUTAGE_SECONDS:
            self.daemon.resume()
            self.hung_since, self.calm_since = None, time.monotonic()

    def kill_job(self, catch):
        """Kills only the worker's child, as the kernel does when memory runs out."""
        # An earlier fault may have ended it.
        with suppress(ProcessLookupError):
            os.kill(catch.job_pid, signal.SIGKILL)

    def kill_worker(self, catch):
        self._kill(catch.worker)
        self._start(catch.worker)

    def kill_schedulers(self, _catch):
        for name in self._schedulers:
            self._kill(name)
            self._start(name)

    def empty_redis(self, _catch):
        self.site.redis.flushall()

    def restart_redis(self, _catch):
        self.site.processes["redis"].kill()
        self.site.processes["redis"].wait()
        self.site.start_redis()

    def restart_postgresql(self, _catch):
        self.postgres.restart()

    def reboot_host(self, _catch):
        self.site.controls(self.dice.choice(SIMULATED_NODES)).reboot()

    def cut_off_host(self, _catch):
        self.site.controls(node := self.dice.choice(SIMULATED_NODES)).set_unreachable(True)
        self._cut_off_since[node] = time.monotonic()

    def restart_libvirtd(self, _catch):
        self.daemon.restart()
        self.hung_since = None

    def hang_libvirtd(self, _catch):
        self.daemon.hang()
        self.hung_since = time.monotonic()

    def _start(self, name):
        role = name.split()[0]
        program = [sys.executable, "-m", traps.__name__]
        trapping = {"FAULT_TRAPS": str(self.traps.folder), "FAULT_PART": name}
        self.site.processes[name] = subprocess.Popen(
            [*program, role],
            env=self.site.environment | trapping,
            stderr=self._log,
            cwd=Path(__file__).parents[3],
            process_group=0,
        )

    def _kill(self, name):
        with suppress(ProcessLookupError):
            os.killpg(self.site.processes[name].pid, signal.SIGKILL)
        self.site.processes[name].wait()
