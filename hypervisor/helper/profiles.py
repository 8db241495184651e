"""Works out the profiles of an SR-IOV card, with their seats and placements."""

from __future__ import annotations

import re
from dataclasses import replace

from hypervisor.helper.nvidia import NvidiaTools
from hypervisor.helper.parsing import Gpu
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import HelperError, VgpuType

Placements = dict[int, tuple[int, list[int]]]


def _placements(*rows: tuple[tuple[int, ...], int, list[int]]) -> Placements:
    return {profile: (size, starts) for profiles, size, starts in rows for profile in profiles}


# These published placements are used if a driver does not report them while MIG is off. Each row
# has the profile ids, their size, and their start slots.
_PUBLISHED_PLACEMENTS = {
    r"\b(A100|H100|H200)\b": _placements(
        ((19, 20), 1, list(range(7))),
        ((15,), 2, [0, 2, 4, 6]),
        ((14,), 2, [0, 2, 4]),
        ((9,), 4, [0, 4]),
        ((5,), 4, [0]),
        ((0,), 8, [0]),
    ),
    r"\bA30\b": _placements(((14, 21), 1, [0, 1, 2, 3]), ((5, 6), 2, [0, 2]), ((0,), 4, [0])),
    r"\bRTX PRO 6000\b": _placements(
        ((14, 21, 47, 65, 67), 3, [0, 3, 6, 9]), ((5, 35, 64, 66), 6, [0, 6]), ((0, 32), 12, [0])
    ),
}


def read(card: PciFunction, gpu: Gpu, cached: list[VgpuType]) -> list[VgpuType]:
    """Returns the card's vGPU types, including cached ones of the mode that it is not in now."""
    tools = NvidiaTools(card.host, card.address)
    listed = tools.types()
    mixes = bool(listed) and tools.state().get("Heterogeneous Time-Slice Sizes") == "Supported"
    mig_backed = any(kind.instance_profile is not None for kind in listed)
    placements = _placements_of(tools, gpu, cached) if mig_backed else {}
    types = []
    for kind in listed:
        # Each vGPU needs a virtual function, so their number also limits the seats.
        seats = min(kind.seats or 0, card.max_virtual_functions)
        if kind.instance_profile is None:
            plain = replace(kind, seats=seats)
            types.append(plain if mixes else replace(plain, size=None, starts=[]))
        elif kind.instance_profile in placements:
            size, starts = placements[kind.instance_profile]
            types.append(replace(kind, seats=min(seats, len(starts)), size=size, starts=starts))
    # A driver may list only the types of the present mode, or none until SR-IOV is on.
    shown = {kind.instance_profile is None for kind in types}
    return types + [kind for kind in cached if (kind.instance_profile is None) not in shown]


def _placements_of(tools: NvidiaTools, gpu: Gpu, cached: list[VgpuType]) -> Placements:
    try:
        return tools.placements()
    except HelperError:
        if gpu.mig:
            raise
    matching = (
        g
        for model, g in _PUBLISHED_PLACEMENTS.items()
        if re.search(model, gpu.model, re.IGNORECASE)
    )
    placements = dict(next(matching, {}))
    for kind in cached:
        if kind.instance_profile is not None and kind.size:
            placements[kind.instance_profile] = (kind.size, kind.starts)
    return placements
