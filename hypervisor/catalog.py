"""The card models that can be simulated, with their equal-size vGPU profiles."""

from collections.abc import Mapping
from dataclasses import dataclass

from hypervisor.model import ProfileOffer


@dataclass(frozen=True)
class CardModel:
    vram_mib: int
    profiles: tuple[ProfileOffer, ...]


def _model(board: str, seats_by_gib: Mapping[int, int]) -> CardModel:
    sizes_by_series = {
        "Q": list(seats_by_gib),
        "B": [gib for gib in seats_by_gib if gib <= 2],
        "C": [gib for gib in seats_by_gib if gib >= 4],
    }
    return CardModel(
        vram_mib=max(seats_by_gib) * 1024,
        profiles=tuple(
            ProfileOffer(f"{board}-{gib}{series}", seats_by_gib[gib], gib * 1024)
            for series, sizes in sizes_by_series.items()
            for gib in sizes
        ),
    )


_SEATS_16_GIB = {1: 16, 2: 8, 4: 4, 8: 2, 16: 1}
_SEATS_24_GIB = {1: 24, 2: 12, 3: 8, 4: 6, 6: 4, 8: 3, 12: 2, 24: 1}
# The driver stops at 32 vGPUs a card, whatever memory is left.
_SEATS_48_GIB = {1: 32, 2: 24, 3: 16, 4: 12, 6: 8, 8: 6, 12: 4, 16: 3, 24: 2, 48: 1}

CARD_MODELS: Mapping[str, CardModel] = {
    "NVIDIA A40": _model("A40", _SEATS_48_GIB),
    "NVIDIA L40S": _model("L40S", _SEATS_48_GIB),
    "NVIDIA A10": _model("A10", _SEATS_24_GIB),
    "NVIDIA L4": _model("L4", _SEATS_24_GIB),
    # One of the four GPUs on an A16 board.
    "NVIDIA A16": _model("A16", _SEATS_16_GIB),
    "Tesla T4": _model("T4", _SEATS_16_GIB),
}
