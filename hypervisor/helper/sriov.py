"""Turns a card's virtual functions on and off with NVIDIA's `sriov-manage`.

Either change erases the card's MIG instances, mixed-size mode and scheduler.
"""

from __future__ import annotations

from collections.abc import Sequence

from hypervisor.helper import monitors, wedged
from hypervisor.helper.host_os import wait_until
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import HelperError

SRIOV_MANAGE = "/usr/lib/nvidia/sriov-manage"
# The driver binds the functions after `sriov-manage` has returned, which can take over 78 seconds.
BIND_SECONDS = 100
# With these words, the program asks to be run again, whatever its exit status is.
_BUSY_PHRASES = ("unbindLock", "not initialized yet", "Timeout occurred in event processing")


def turn_on(card: PciFunction, attempts: int = 4) -> None:
    """Creates the virtual functions. They can carry a vGPU only once they are bound."""
    _manage(card, "-e", attempts)
    if not card.virtual_functions():
        raise HelperError(
            f"The card at {card.address} got no virtual functions. "
            "Turn on SR-IOV and ARI in the host's firmware."
        )


def turn_off(card: PciFunction) -> None:
    before = [function.address for function in card.virtual_functions()]
    _manage(card, "-d", 4)
    if card.virtual_functions():
        raise HelperError(f"The card at {card.address} still has its virtual functions.")
    wedged.forget(card.host, before)


def wait_for_all(card: PciFunction, seconds: float = BIND_SECONDS) -> None:
    """Waits for every function to be bound. It is enough if some are when the time is up."""
    functions = card.virtual_functions()
    wait_until(card.host, lambda: all(map(_is_bound, functions)), seconds)
    wait_for_any(card, functions, 0)


def wait_for_any(
    card: PciFunction, functions: Sequence[PciFunction], seconds: float = BIND_SECONDS
) -> None:
    """Waits for one of these functions to be bound, and raises `HelperError` if none is."""
    if not wait_until(card.host, lambda: any(map(_is_bound, functions)), seconds):
        raise HelperError(
            f"The free virtual functions of the card at {card.address} are not bound to NVIDIA's "
            "driver yet. If that lasts, read `journalctl -u nvidia-vgpu-mgr` on the host."
        )


def _is_bound(function: PciFunction) -> bool:
    return not {"nvidia", "mdev_supported_types"}.isdisjoint(function.host.entries(function.path))


def _manage(card: PciFunction, option: str, attempts: int) -> None:
    for attempt in range(1, attempts + 1):
        status, text = card.host.run(SRIOV_MANAGE, option, card.address)
        busy = any(phrase in text for phrase in _BUSY_PHRASES)
        if not status and not busy:
            return
        if not busy or attempt == attempts:
            break
        card.host.sleep(2)
    hint = f" {monitors.ADVICE}" if "unbindLock" in text else ""
    raise HelperError(f"sriov-manage failed on {card.address}: {text.strip()}{hint}")
