"""A `HostOS` that changes nothing, and notes each answer of the host, so that tests can replay it.

Each question is put to the host only once, so that a recording never contradicts itself.
"""

from __future__ import annotations

import ctypes
import json
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any

from hypervisor.helper.host_os import HostOS
from hypervisor.helper.protocol import OutOfTime


class RecordingOS:
    def __init__(self, host: HostOS) -> None:
        self._host = host
        self._nvml: _RecordingNvml | None = None
        # The files in these folders read as missing.
        self.hidden: tuple[str, ...] = ()
        self.record: dict[str, Any] = {
            "uptime": host.uptime(),
            **{part: {} for part in ("files", "folders", "links", "commands", "users", "nvml")},
        }

    def read(self, path: str) -> str | None:
        if path.startswith(self.hidden):
            return None
        text: str | None = self._once("files", path, lambda: self._host.read(path))
        return text

    def entries(self, path: str) -> list[str]:
        return list(self._once("folders", path, lambda: self._host.entries(path)))

    def link_target(self, path: str) -> str | None:
        target: str | None = self._once("links", path, lambda: self._host.link_target(path))
        return target

    def write(self, path: str, text: str) -> None:
        raise OSError(30, "Read-only file system")

    def save(self, path: str, text: str) -> None:
        """Saves nothing, so that the helper's own files stay as they are too."""

    def run(self, *command: str) -> tuple[int, str]:
        def ask() -> dict[str, Any]:
            if command[0] == "systemctl" and "show" not in command:
                return {"status": 1, "output": "No unit is started or stopped for a bundle."}
            try:
                status, output = self._host.run(*command)
            except OutOfTime as error:
                return {"status": None, "output": str(error)}
            return {"status": status, "output": output}

        return command_result(self._once("commands", " ".join(command), ask))

    def process_using(self, paths: Collection[str]) -> str | None:
        key = " ".join(sorted(paths))
        process: str | None = self._once("users", key, lambda: self._host.process_using(paths))
        return process

    def nvml(self) -> Any:
        self._nvml = self._nvml or _RecordingNvml(self._host.nvml(), self.record["nvml"])
        return self._nvml

    def lock(self) -> AbstractContextManager[None]:
        """Takes no lock, because the `bundle` verb holds it already."""
        return nullcontext()

    def uptime(self) -> float:
        return float(self.record["uptime"])

    def sleep(self, seconds: float) -> None:
        """Does not wait, because no answer would change."""

    def _once(self, part: str, key: str, ask: Callable[[], Any]) -> Any:
        answers = self.record[part]
        if key not in answers:
            answers[key] = ask()
        return answers[key]


def command_result(recorded: dict[str, Any]) -> tuple[int, str]:
    """Returns a recorded command's status and output. One with no status had not ended in time."""
    if recorded["status"] is None:
        raise OutOfTime(recorded["output"])
    return recorded["status"], recorded["output"]


def nvml_call(name: str, arguments: list[Any], options: dict[str, Any]) -> str:
    """Returns the key under which a call of NVML is recorded."""
    return f"{name} {json.dumps([*arguments, *sorted(options.items())])}"


class _RecordingNvml:
    """Stands for the `pynvml` module, and notes its constants and the outcome of each call."""

    def __init__(self, module: Any, record: dict[str, Any]) -> None:
        self._module, self._record = module, record
        self._handles: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        if not callable(value):
            self._record[name] = {"constant": self._plain(value)}
        return (
            value if isinstance(value, type) or not callable(value) else partial(self._call, name)
        )

    def _call(self, name: str, *arguments: Any, **options: Any) -> Any:
        key = nvml_call(name, self._plain(arguments), self._plain(options))
        try:
            result = getattr(self._module, name)(*arguments, **options)
        except Exception as error:
            self._record[key] = {"error": str(error)}
            raise
        self._record[key] = {"result": self._plain(result)}
        return result

    def _plain(self, value: Any) -> Any:
        """Returns the value as JSON. A structure becomes an object, and a handle gets a name."""
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        if isinstance(value, (list, tuple, ctypes.Array)):
            return [self._plain(item) for item in value]
        if isinstance(value, dict):
            return {key: self._plain(item) for key, item in value.items()}
        if isinstance(value, (ctypes.Structure, ctypes.Union)):
            return {name: self._plain(getattr(value, name)) for name, *_ in value._fields_}
        # pynvml hands out some structures as plain objects, such as those of processes.
        if isinstance(value, SimpleNamespace) or type(value).__name__ == "nvmlFriendlyObject":
            return self._plain(vars(value))
        if not any(value is known for known in self._handles):
            self._handles.append(value)
        return f"handle {next(n for n, known in enumerate(self._handles) if value is known)}"
