"""Child processes that end with their parent."""

import ctypes
import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.process import BaseProcess

from bookables.db import close_connections

_PR_SET_PDEATHSIG = 1


def end_with_parent(by: signal.Signals = signal.SIGTERM) -> None:
    """Even a SIGKILL of the parent then leaves nothing running."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, by)


class Fork:
    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._process: BaseProcess | None = None

    def keep_running(self) -> BaseProcess:
        """Starts it, or replaces one that has ended."""
        if self._process is None or not self._process.is_alive():
            close_connections()
            self._process = multiprocessing.get_context("fork").Process(target=self._run)
            self._process.start()
        return self._process

    def close(self) -> None:
        """Asks it to stop, and waits until it has."""
        if self._process is not None:
            self._process.terminate()
            self._process.join()

    def _run(self) -> None:
        end_with_parent(signal.SIGKILL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self._work()
