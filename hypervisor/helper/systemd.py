"""Reads the state of systemd's units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hypervisor.helper.host_os import HostOS

_PROPERTIES = "Id,LoadState,ActiveState,UnitFileState,After"


@dataclass(frozen=True)
class Unit:
    name: str
    exists: bool
    running: bool
    failed: bool
    enabled: bool
    # The units that this one waits for, whichever of the two asked for that order.
    after: list[str]


def units(host: HostOS, names: Sequence[str]) -> list[Unit]:
    """Returns the units in the order of their names, or none if the host does not run systemd."""
    if not names:
        return []
    status, text = host.run("systemctl", "show", f"--property={_PROPERTIES}", "--", *names)
    found = []
    for block in text.strip().split("\n\n") if status == 0 else ():
        values = dict(line.partition("=")[::2] for line in block.splitlines())
        if "Id" in values:
            state = values.get("ActiveState")
            found.append(
                Unit(
                    name=values["Id"],
                    exists=values.get("LoadState") == "loaded",
                    running=state in ("active", "activating", "reloading"),
                    failed=state == "failed",
                    enabled=values.get("UnitFileState", "").startswith("enabled"),
                    after=values.get("After", "").split(),
                )
            )
    return found
