"""Puts an empty card in the mode that its first device needs, in the one order that works."""

from __future__ import annotations

from hypervisor.helper.nvidia import Tools
from hypervisor.helper.pci import Function
from hypervisor.helper.wire import Card, Failure, Order, VgpuType


def for_passthrough(card: Card, function: Function) -> None:
    if function.driver == "nvidia":
        tools = Tools(function.machine, card.address)
        _set_mig(card, function, tools, False)
        if function.functions():
            tools.set_functions(False)


def for_vgpu(card: Card, function: Function, kind: VgpuType, order: Order) -> None:
    if function.driver != "nvidia":
        return
    tools = Tools(function.machine, card.address)
    backed = kind.instance_profile is not None
    _set_mig(card, function, tools, backed)
    # A T4 has SR-IOV too, but does not use it for vGPUs.
    if card.mechanism != "mdev" and not function.functions():
        tools.set_functions(True)
        if not function.functions():
            raise Failure(
                f"The card at {card.address} got no virtual functions. "
                "Turn on SR-IOV and ARI in the host's firmware."
            )
    if backed:
        return
    mixed = order.slot is not None
    if mixed and order.scheduler == "fixed_share":
        raise Failure("The fixed_share scheduler does not work with mixed sizes.")
    # A fixed share left from before would keep the card out of mixed-size mode.
    if order.scheduler and mixed:
        tools.set_scheduler(order.scheduler)
    if kind.starts and tools.is_mixed() != mixed:
        tools.set_mixed(mixed)
    if order.scheduler and not mixed:
        tools.set_scheduler(order.scheduler)


def _set_mig(card: Card, function: Function, tools: Tools, on: bool) -> None:
    if card.mig is None:
        return
    gpu = tools.gpu()
    # A pending change would strike at the next rebinding of the driver.
    if (gpu.mig, gpu.mig_pending) != (on, on):
        if function.functions():
            tools.set_functions(False)
        tools.set_mig(on)
