"""Child processes that share their parent's memory, and end with it."""

import ctypes
import gc
import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.process import BaseProcess

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_M_ARENA_MAX = -8


def fork(name: str, work: Callable[[], object], orphaned: signal.Signals) -> BaseProcess:
    """Hold no database connection. The child gets `orphaned` even if its parent is killed."""

    def run() -> None:
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_PDEATHSIG, orphaned)
        libc.prctl(_PR_SET_NAME, name.encode())
        if hasattr(libc, "mallopt"):
            # glibc would give each thread a heap of its own, and keep them all after a burst.
            libc.mallopt(_M_ARENA_MAX, 1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        work()

    # The collector then leaves these pages alone, so they stay shared.
    gc.freeze()
    process = multiprocessing.get_context("fork").Process(target=run, name=name)
    process.start()
    return process
