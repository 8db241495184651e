"""Loads `pynvml`, with a correction to the one query that it reads at the wrong width."""

from __future__ import annotations

import ctypes
import importlib
from types import SimpleNamespace
from typing import Any


def load() -> Any:
    """Returns an object with the names of `pynvml`. Raises `ImportError`."""
    pynvml = importlib.import_module("pynvml")

    def framebuffer_usage(vgpu: int) -> int:
        # `nvml.h` gives the bytes in 64 bits and pynvml takes 32, so 6,000 MiB would read as 1,904.
        used = ctypes.c_ulonglong()
        query = ctypes.CDLL("libnvidia-ml.so.1").nvmlVgpuInstanceGetFbUsage
        if status := query(ctypes.c_uint(vgpu), ctypes.byref(used)):
            raise pynvml.NVMLError(status)
        return used.value

    return SimpleNamespace(**{**vars(pynvml), "nvmlVgpuInstanceGetFbUsage": framebuffer_usage})
