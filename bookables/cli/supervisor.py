"""Runs the parts of a site as child processes, and restarts any that dies."""

import fcntl
import http.client
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

import click

from bookables.cli.common import print_to_stderr
from bookables.errors import SetupError
from bookables.jobs.forks import fork
from bookables.jobs.stopping import stop_on
from bookables.settings import Settings

RESTART_SECONDS = 2
STOP_SECONDS = 6


@dataclass
class Child:
    """One part of the site, such as the scheduler, and the process that runs it."""

    name: str
    work: Callable[[], object]
    process: BaseProcess | None = None
    started_at: float = 0

    def start(self, settings: Settings) -> None:
        def run() -> None:
            os.environ["BOOKABLES_HOME"] = str(settings.home)
            # In a process group of its own, the child does not get Ctrl+C. Only the supervisor
            # does, and it stops the parts in order.
            os.setpgid(0, 0)
            self.work()

        self.started_at = time.monotonic()
        self.process = fork(self.name, run, on_parent_death=signal.SIGTERM)

    def restart_if_dead(self, settings: Settings) -> None:
        assert self.process is not None
        if not self.process.is_alive() and time.monotonic() - self.started_at > RESTART_SECONDS:
            print_to_stderr(
                f"Restarting {self.name}, which ended with status {self.process.exitcode}."
            )
            self.kill()
            self.start(settings)

    def kill(self) -> None:
        """Kills the child, and every process that it forked."""
        if self.process and self.process.pid:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()


@contextmanager
def hold_home(settings: Settings) -> Iterator[None]:
    """Locks the home folder, so that only one `serve` or `demo` runs from it."""
    settings.make_home()
    with (settings.home / "serve.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"A site is already running from {settings.home}. "
                "For a second one, set BOOKABLES_HOME to another folder."
            ) from None
        os.register_at_fork(after_in_child=lock.close)
        yield


def supervise(
    settings: Settings,
    redis: Child | None,
    parts: Sequence[Child],
    address: tuple[str, int],
    greeting: str,
) -> None:
    """Runs Redis and the parts, and prints the greeting once the site answers.

    It stops them all and returns after SIGTERM, SIGHUP or Ctrl+C.
    """
    # Under `nohup`, SIGHUP is ignored, and must stay so.
    hang_up = () if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else (signal.SIGHUP,)
    stopping = stop_on(signal.SIGTERM, signal.SIGINT, *hang_up)
    servers = [redis] if redis else []
    try:
        if redis:
            redis.start(settings)
            _wait_for_redis(settings, redis)
        for part in parts:
            part.start(settings)
        greeted = False
        while not stopping.wait(1 if greeted else 0.1):
            for child in (*servers, *parts):
                child.restart_if_dead(settings)
            if not greeted and (greeted := _is_serving(address)):
                click.echo(greeting)
    finally:
        _stop(parts)
        _stop(servers)


def _wait_for_redis(settings: Settings, redis: Child) -> None:
    while redis.process and redis.process.is_alive():
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(settings.redis_socket)) == 0:
                return
        time.sleep(0.02)
    raise SetupError(f"Redis did not start. See {settings.home / 'redis.log'}.")


def _is_serving(address: tuple[str, int]) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection(*address, timeout=1)) as connection:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    return False


def _stop(children: Sequence[Child]) -> None:
    running = [child.process for child in children if child.process]
    for process in running:
        process.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    for process in running:
        process.join(max(0, deadline - time.monotonic()))
    for child in children:
        child.kill()
