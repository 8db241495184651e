"""Reads a card's modes, and switches an empty card to the ones that its first device needs.

The order of the steps matters: NVIDIA's driver refuses or undoes them in any other order.
"""

from __future__ import annotations

from contextlib import suppress

from hypervisor.helper import monitors, sriov, wedged
from hypervisor.helper.nvidia import NvidiaTools
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import Card, CardSettings, CreateRequest, HelperError, VgpuType


def read(card: Card, function: PciFunction) -> CardSettings | None:
    """Returns the card's modes, or None if NVIDIA's driver is not bound to it."""
    if function.driver != "nvidia":
        return None
    settings = CardSettings(card.mig, bool(function.virtual_functions()))
    if card.types and not card.mig:
        tools = NvidiaTools(function.host, card.address)
        settings.mixed_sizes, settings.scheduler = tools.is_mixed(), tools.scheduler()
    return settings


def apply(card: Card, function: PciFunction, wanted: CardSettings) -> None:
    """Puts an empty card into these modes. Monitors are paused only if MIG or SR-IOV changes."""
    if function.driver != "nvidia":
        return
    change_mig = must_change_mig(card, function, wanted.mig)
    if change_mig or bool(function.virtual_functions()) != wanted.sriov:
        with monitors.paused(function.host):
            if change_mig:
                set_mig(function, bool(wanted.mig))
            if function.virtual_functions() and not wanted.sriov:
                sriov.turn_off(function)
            elif wanted.sriov:
                sriov.turn_on(function)
                sriov.wait_for_all(function)
    elif wanted.sriov and card.mechanism != "mdev":
        sriov.wait_for_any(function, function.virtual_functions())
    _set_time_slicing(NvidiaTools(function.host, card.address), wanted)


def for_passthrough(card: Card, function: PciFunction) -> None:
    """Turns off MIG and SR-IOV, so that the card can be unbound from NVIDIA's driver."""
    apply(card, function, CardSettings(mig=False, sriov=False))


def for_vgpu(card: Card, function: PciFunction, kind: VgpuType, request: CreateRequest) -> None:
    """Sets MIG, SR-IOV, mixed-size mode and the scheduler as this vGPU needs them."""
    # A card that is its own mdev parent, such as the T4, needs no SR-IOV even if it has it.
    needs_sriov = card.mechanism != "mdev" or bool(function.virtual_functions())
    wanted = CardSettings(mig=kind.instance_profile is not None, sriov=needs_sriov)
    if not wanted.mig:
        wanted.mixed_sizes = request.slot is not None if kind.starts else None
        wanted.scheduler = request.scheduler
    if wanted.mixed_sizes and wanted.scheduler == "fixed_share":
        raise HelperError("The fixed_share scheduler does not work with mixed sizes.")
    _recover_wedged_functions(function, kind.seats or 1)
    apply(card, function, wanted)


def must_change_mig(card: Card, function: PciFunction, on: bool | None) -> bool:
    if card.mig is None or on is None:
        return False
    gpu = NvidiaTools(function.host, card.address).gpu()
    # A pending change must be cancelled too, or it would apply when the driver is next rebound.
    return (gpu.mig, gpu.mig_pending) != (on, on)


def set_mig(function: PciFunction, on: bool) -> None:
    """Sets MIG mode, which leaves SR-IOV off. The caller pauses the monitors."""
    if function.virtual_functions():
        sriov.turn_off(function)
    NvidiaTools(function.host, function.address).set_mig(on)


def _recover_wedged_functions(card: PciFunction, seats: int) -> None:
    """Turns SR-IOV off if the functions that are not wedged are too few for the card's seats."""
    functions = {function.address for function in card.virtual_functions()}
    usable = functions - wedged.addresses(card.host)
    if usable != functions and len(usable) < seats:
        # If something holds the card, it goes on with the functions that it has left.
        with suppress(HelperError), monitors.paused(card.host):
            sriov.turn_off(card)


def _set_time_slicing(tools: NvidiaTools, wanted: CardSettings) -> None:
    # The fixed_share scheduler and mixed sizes exclude each other, so the one that is being left
    # goes first.
    if wanted.scheduler and wanted.mixed_sizes:
        tools.set_scheduler(wanted.scheduler)
    if wanted.mixed_sizes is not None and tools.is_mixed() != wanted.mixed_sizes:
        tools.set_mixed(wanted.mixed_sizes)
    if wanted.scheduler and not wanted.mixed_sizes:
        tools.set_scheduler(wanted.scheduler)
