"""The child processes of `bookables worker`."""

import os
import signal
import sys
from pathlib import Path

import pytest
from rq import Worker

from tests.support import hanging_worker
from tests.support.live import BOOKABLES
from tests.support.sites import campus, eventually

pytestmark = pytest.mark.slow


def test_a_hanging_call_ends_with_its_process_and_no_child_outlives_the_worker(live):
    live.apply(campus())
    live.start_redis()
    live.start("scheduler", *BOOKABLES, "scheduler")
    live.start("worker", sys.executable, "-P", hanging_worker.__file__, "worker")
    live.start_web(processes=1)
    worker = live.processes["worker"]

    def children():
        return set(Path(f"/proc/{worker.pid}/task/{worker.pid}/children").read_text().split())

    def is_running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    eventually(lambda: live.desktop(1)["state"] == "stopped")
    first = children()
    live.api("u1", "POST", "/desktops/d1/start", minutes=30)
    eventually(lambda: live.desktop(1)["state"] == "running")
    eventually(lambda: len(children() - first) == 1 == len(first - children()))

    last = children()
    worker.kill()
    eventually(lambda: not any(map(is_running, last)))


def test_a_child_that_is_asked_to_stop_ends_instead_of_starting_another_rq_worker(live):
    live.apply(campus())
    live.start_redis()
    live.start("worker", *BOOKABLES, "worker")

    def idle_pids():
        return [worker.pid for worker in Worker.all(live.redis) if worker.get_state() == "idle"]

    eventually(idle_pids)
    (child,) = idle_pids()
    os.kill(child, signal.SIGTERM)

    eventually(lambda: not Path(f"/proc/{child}").exists() and idle_pids())
