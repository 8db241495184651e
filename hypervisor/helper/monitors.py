"""Pauses the monitors that the admin has named, such as DCGM, while a card changes its mode.

NVIDIA's driver refuses such a change while any program has the card open.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hypervisor.helper import systemd
from hypervisor.helper.host_os import HostOS
from hypervisor.helper.protocol import HelperError

PAUSE_UNITS = "/etc/bookables-helper/pause-units"
ADVICE = f"Name DCGM's unit, and any other that keeps the card open, in {PAUSE_UNITS}."
# The units are written here before they are stopped. If the helper is killed, its next call finds
# them and starts them again.
_PAUSED = "/run/bookables-helper/paused"


def listed(host: HostOS) -> list[str]:
    """Returns the words of the admin's file, without its comments."""
    return re.sub(r"#.*", "", host.read(PAUSE_UNITS) or "").split()


def is_unit_name(word: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9:_.@\\-]{0,254}", word))


def named_units(host: HostOS) -> list[systemd.Unit]:
    return systemd.units(host, [word for word in listed(host) if is_unit_name(word)])


def left_paused(host: HostOS) -> list[str]:
    return (host.read(_PAUSED) or "").split()


@contextmanager
def paused(host: HostOS, *, wait_for_start: bool = True) -> Iterator[None]:
    """Stops the named units that are running, and starts them again however the block ends."""
    running = [unit.name for unit in named_units(host) if unit.running]
    if not running:
        yield
        return
    host.save(_PAUSED, "\n".join([*left_paused(host), *running]))
    try:
        status, text = host.run("systemctl", "stop", "--", *running)
        if status:
            raise HelperError(f"Cannot pause {', '.join(running)}: {text.strip()}")
        yield
    finally:
        resume(host, wait_for_start=wait_for_start)


def resume(host: HostOS, *, wait_for_start: bool) -> None:
    """Starts the paused units. If that fails, they stay on record for the next call."""
    if names := left_paused(host):
        options = () if wait_for_start else ("--no-block",)
        if host.run("systemctl", "start", *options, "--", *names)[0] == 0:
            host.save(_PAUSED, "")
