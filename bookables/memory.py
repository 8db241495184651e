"""Gives the memory that a burst of work has left free back to the system."""

import ctypes
import gc
import time

CHECK_SECONDS = 15
# A burst has used at least this many seconds of CPU time.
BURST_CPU_SECONDS = 1.0
# It is over once the process uses less than this share of a core.
QUIET_SHARE = 0.03


class MemoryTrimmer:
    """Trims one process's heap after each burst. glibc would keep the free memory for good."""

    def __init__(self) -> None:
        self._checked_at = time.monotonic()
        self._cpu_at_check = self._cpu_at_trim = time.process_time()

    def trim_if_due(self) -> None:
        """Call this often. It takes some tens of milliseconds when it trims."""
        if (elapsed := time.monotonic() - self._checked_at) < CHECK_SECONDS:
            return
        cpu = time.process_time()
        is_quiet = cpu - self._cpu_at_check < QUIET_SHARE * elapsed
        self._checked_at, self._cpu_at_check = time.monotonic(), cpu
        if is_quiet and cpu - self._cpu_at_trim >= BURST_CPU_SECONDS:
            gc.collect()
            if hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
                libc.malloc_trim(0)
            self._cpu_at_trim = time.process_time()
