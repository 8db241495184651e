"""The profiles of an SR-IOV card, with their seats and placements."""

from __future__ import annotations

import re
from dataclasses import replace

from hypervisor.helper.nvidia import Tools
from hypervisor.helper.parsing import Gpu
from hypervisor.helper.pci import Function
from hypervisor.helper.wire import VgpuType

Grid = dict[int, tuple[int, list[int]]]


def _grid(*rows: tuple[tuple[int, ...], int, list[int]]) -> Grid:
    return {profile: (size, starts) for profiles, size, starts in rows for profile in profiles}


# A card tells its MIG placements only while MIG is on. Until it has, these stand in.
_PUBLISHED = {
    r"\b(A100|H100|H200)\b": _grid(
        ((19, 20), 1, list(range(7))),
        ((15,), 2, [0, 2, 4, 6]),
        ((14,), 2, [0, 2, 4]),
        ((9,), 4, [0, 4]),
        ((5,), 4, [0]),
        ((0,), 8, [0]),
    ),
    r"\bA30\b": _grid(((14, 21), 1, [0, 1, 2, 3]), ((5, 6), 2, [0, 2]), ((0,), 4, [0])),
    r"\bRTX PRO 6000\b": _grid(
        ((14, 21, 47, 65, 67), 3, [0, 3, 6, 9]), ((5, 35, 64, 66), 6, [0, 6]), ((0, 32), 12, [0])
    ),
}


def read(card: Function, gpu: Gpu, earlier: list[VgpuType]) -> list[VgpuType]:
    tools = Tools(card.machine, card.address)
    listed = tools.types()
    mixes = bool(listed) and tools.state().get("Heterogeneous Time-Slice Sizes") == "Supported"
    grid = tools.placements() if gpu.mig else _grid_while_off(gpu, earlier)
    types = []
    for kind in listed:
        # Each vGPU needs a virtual function, but a free function is not a seat.
        seats = min(kind.seats or 0, card.most_functions)
        if kind.instance_profile is None:
            plain = replace(kind, seats=seats)
            types.append(plain if mixes else replace(plain, size=None, starts=[]))
        elif kind.instance_profile in grid:
            size, starts = grid[kind.instance_profile]
            types.append(replace(kind, seats=min(seats, len(starts)), size=size, starts=starts))
    # A driver may list only the types of the present mode, or none until SR-IOV is on.
    shown = {kind.instance_profile is None for kind in types}
    return types + [kind for kind in earlier if (kind.instance_profile is None) not in shown]


def _grid_while_off(gpu: Gpu, earlier: list[VgpuType]) -> Grid:
    matching = (g for model, g in _PUBLISHED.items() if re.search(model, gpu.model, re.IGNORECASE))
    grid = dict(next(matching, {}))
    for kind in earlier:
        if kind.instance_profile is not None and kind.size:
            grid[kind.instance_profile] = (kind.size, kind.starts)
    return grid
