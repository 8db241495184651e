"""Runs a helper file that the release built, with the stand-in in place of the real host.

Usage: python -I -S run_released_helper.py HELPER SOCKET

The file runs from its own `__main__`, as it does on a host. Only the class through which it
reads sysfs and runs programs is replaced, by one that forwards each call to the test's process.
"""

import runpy
import sys
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from multiprocessing.connection import Client
from pathlib import Path

# The methods that have been renamed since the release, with their present names.
RENAMED = {"target": "link_target", "opener": "process_using"}


class ForwardingOS:
    def __init__(self, socket_path):
        self._connection = Client(socket_path)

    def lock(self):
        """The test's process holds the stand-in's lock for as long as this one is connected."""
        return nullcontext()

    def __getattr__(self, method):
        return partial(self._forward, RENAMED.get(method, method))

    def _forward(self, method, *arguments):
        self._connection.send((method, arguments))
        result = self._connection.recv()
        if isinstance(result, OSError):
            raise result
        return result


if __name__ == "__main__":
    helper, socket_path = sys.argv[1:]
    # The repository comes last. It supplies only the stand-in's NVML, which arrives pickled.
    sys.path = [helper, *sys.path, str(Path(__file__).parents[3])]
    released = import_module("hypervisor.helper.machine")
    assert released.__file__.startswith(helper)
    released.ThisMachine = partial(ForwardingOS, socket_path)
    sys.argv = [helper]
    runpy.run_path(helper, run_name="__main__")
