import sys
from pathlib import Path

import pytest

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
