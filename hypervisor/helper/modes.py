"""Switches an empty card to the mode that its first device needs.

The order of the steps matters: NVIDIA's driver refuses or undoes them in any other order.
"""

from __future__ import annotations

from hypervisor.helper.nvidia import NvidiaTools
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import Card, CreateRequest, HelperError, VgpuType


def for_passthrough(card: Card, function: PciFunction) -> None:
    """Turns off MIG and SR-IOV, so that the card can be unbound from NVIDIA's driver."""
    if function.driver == "nvidia":
        tools = NvidiaTools(function.host, card.address)
        _set_mig(card, function, tools, False)
        if function.virtual_functions():
            tools.set_sriov(False)


def for_vgpu(card: Card, function: PciFunction, kind: VgpuType, request: CreateRequest) -> None:
    """Sets MIG, SR-IOV, mixed-size mode and the scheduler as this vGPU needs them."""
    if function.driver != "nvidia":
        return
    tools = NvidiaTools(function.host, card.address)
    mig_backed = kind.instance_profile is not None
    _set_mig(card, function, tools, mig_backed)
    # A card that is its own mdev parent, such as the T4, needs no SR-IOV even if it has it.
    if card.mechanism != "mdev" and not function.virtual_functions():
        tools.set_sriov(True)
        if not function.virtual_functions():
            raise HelperError(
                f"The card at {card.address} got no virtual functions. "
                "Turn on SR-IOV and ARI in the host's firmware."
            )
    if mig_backed:
        return
    mixed = request.slot is not None
    if mixed and request.scheduler == "fixed_share":
        raise HelperError("The fixed_share scheduler does not work with mixed sizes.")
    # For mixed sizes the scheduler is set first, because a fixed_share scheduler from earlier would
    # keep the card out of mixed-size mode.
    if request.scheduler and mixed:
        tools.set_scheduler(request.scheduler)
    if kind.starts and tools.is_mixed() != mixed:
        tools.set_mixed(mixed)
    if request.scheduler and not mixed:
        tools.set_scheduler(request.scheduler)


def _set_mig(card: Card, function: PciFunction, tools: NvidiaTools, on: bool) -> None:
    if card.mig is None:
        return
    gpu = tools.gpu()
    # A pending change must be cancelled too, or it would apply when the driver is next rebound.
    if (gpu.mig, gpu.mig_pending) != (on, on):
        if function.virtual_functions():
            tools.set_sriov(False)
        tools.set_mig(on)
