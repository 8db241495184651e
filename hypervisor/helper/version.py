"""The `version` verb, by which the site notices an outdated helper or a wrong clock."""

from __future__ import annotations

import hashlib
import time
from importlib.resources import files
from typing import Any

from hypervisor.helper.protocol import PROTOCOL


def describe() -> dict[str, Any]:
    return {"protocol": PROTOCOL, "build": build_id(), "time": time.time()}


def build_id() -> str:
    """Returns a hash of the helper's source, which is the same in the site and on a host."""
    return hashlib.sha256(b"".join(helper_sources().values())).hexdigest()[:12]


def helper_sources() -> dict[str, bytes]:
    """Returns the helper's modules by file name, from their folder or from the installed file."""
    modules = (entry for entry in files("hypervisor.helper").iterdir() if entry.is_file())
    found = {entry.name: entry.read_bytes() for entry in modules if entry.name.endswith(".py")}
    return dict(sorted(found.items()))
