"""Replays a bundle from `bookables selftest --bundle`, for the helper to read its host again."""

import json
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

from hypervisor.helper import verbs
from hypervisor.helper.host_os import NOT_INSTALLED
from hypervisor.helper.protocol import HelperError
from hypervisor.helper.recording import command_result, nvml_call


class ReplayedOS:
    """A `HostOS` that gives the recorded answers. What was not recorded is missing."""

    def __init__(self, recording):
        self._recording = recording
        self._files = dict(recording["files"])

    def answer(self, verb):
        try:
            return json.loads(json.dumps(verbs.run(self, verb, {})))
        except HelperError as error:
            return verbs.refusal(error)

    def forget(self, folder):
        self._files = {path: text for path, text in self._files.items() if folder not in path}

    def read(self, path):
        return self._files.get(path)

    def entries(self, path):
        return sorted(self._recording["folders"].get(path, ()))

    def link_target(self, path):
        return self._recording["links"].get(path)

    def write(self, path, text):
        raise AssertionError(f"reading a host must not write to {path}")

    def save(self, path, text):
        pass

    def run(self, *command):
        recorded = self._recording["commands"].get(" ".join(command))
        return command_result(recorded) if recorded else (NOT_INSTALLED, "Not in the bundle.")

    def process_using(self, paths):
        return self._recording["users"].get(" ".join(sorted(paths)))

    def nvml(self):
        return _ReplayedNvml(self._recording["nvml"])

    def lock(self):
        return nullcontext()

    def uptime(self):
        return self._recording["uptime"]

    def sleep(self, seconds):
        pass


class _ReplayedNvml:
    class NVMLError(Exception):
        pass

    def __init__(self, recorded):
        self._recorded = recorded

    def __getattr__(self, name):
        if name in self._recorded:
            return self._recorded[name]["constant"]
        return partial(self._call, name) if name.startswith("nvml") else 0

    def _call(self, name, *arguments, **options):
        key = nvml_call(name, list(arguments), options)
        outcome = self._recorded.get(key, {"error": "Not in the bundle."})
        if "error" in outcome:
            raise self.NVMLError(outcome["error"])
        as_objects = json.JSONDecoder(object_hook=lambda fields: SimpleNamespace(**fields))
        return as_objects.decode(json.dumps(outcome["result"]))
