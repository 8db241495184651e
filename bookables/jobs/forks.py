"""Forks child processes that share their parent's memory, and end when it does."""

import ctypes
import gc
import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.process import BaseProcess

# These are constants of Linux's `prctl` and of glibc's `mallopt`.
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_M_ARENA_MAX = -8


def fork(name: str, work: Callable[[], object], on_parent_death: signal.Signals) -> BaseProcess:
    """Runs `work` in a child process. The caller must have no database connection open.

    The kernel sends the child `on_parent_death` when its parent ends, even if the parent is killed.
    """

    def run() -> None:
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_PDEATHSIG, on_parent_death)
        libc.prctl(_PR_SET_NAME, name.encode())
        if hasattr(libc, "mallopt"):
            # By default glibc gives each thread a heap of its own, and keeps them all after a burst
            # of work.
            libc.mallopt(_M_ARENA_MAX, 1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        work()

    # The garbage collector then writes to no existing object, so their memory stays shared.
    gc.freeze()
    process = multiprocessing.get_context("fork").Process(target=run, name=name)
    process.start()
    return process
