"""A job's connection to its node."""

import threading

from hypervisor.connect import open_host
from hypervisor.errors import HostError
from hypervisor.interface import Host
from hypervisor.model import HostConfig


class HostConnection:
    """The one connection that a job's threads share. It opens when a step first needs it."""

    def __init__(self, config: HostConfig | None) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._opened: Host | HostError | None = None

    def get(self) -> Host:
        """Returns the open `Host`. If opening failed, every call raises the same error."""
        assert self._config is not None, "this task names no node"
        with self._lock:
            if self._opened is None:
                try:
                    self._opened = open_host(self._config)
                except HostError as error:
                    self._opened = error
        if isinstance(self._opened, HostError):
            raise self._opened
        return self._opened

    def close(self) -> None:
        if self._opened is not None and not isinstance(self._opened, HostError):
            self._opened.close()
