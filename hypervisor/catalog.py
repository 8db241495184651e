"""The card models that can be simulated, with their profiles and legal placements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hypervisor.model import Mode, ProfileOffer, whole_card

Starts = Mapping[int, Sequence[int]]


@dataclass(frozen=True)
class CardModel:
    vram_mib: int
    profiles: tuple[ProfileOffer, ...]


def _time_sliced_model(prefix: str, seats_by_gib: Mapping[int, int], starts: Starts) -> CardModel:
    """Describes a time-sliced card, with its Q, B and C profiles and its whole-card profile.

    `starts` gives the slots at which each size may start. It is empty if the card cannot mix sizes.
    """
    sizes_by_series = {
        "Q": list(seats_by_gib),
        "B": [gib for gib in seats_by_gib if gib <= 2],
        "C": [gib for gib in seats_by_gib if gib >= 4],
    }
    vram_mib = max(seats_by_gib) * 1024
    offers = [
        ProfileOffer(
            f"{prefix}-{gib}{series}",
            seats_by_gib[gib],
            gib * 1024,
            size=gib if starts else None,
            starts=tuple(starts.get(gib, ())),
            per_desktop=1 if series == "B" else 16,
        )
        for series, sizes in sizes_by_series.items()
        for gib in sizes
    ]
    return CardModel(vram_mib, (*offers, whole_card(prefix, vram_mib)))


def _mixed_starts(total: int, one_gib_starts: Sequence[int]) -> Starts:
    """Returns the slots at which each size in GiB may start, on a card of `total` GiB."""
    halves = range(0, total, 24)
    return {
        **{gib: range(0, total, gib) for gib in (3, 6, 12, 24, 48) if gib <= total},
        1: one_gib_starts,
        2: [slot for slot in range(total) if slot % 6 in (0, 4)],
        4: [half + slot for half in halves for slot in (0, 8, 12, 20)],
        8: [half + slot for half in halves for slot in (0, 16)],
        16: (0, 32),
    }


def _a100() -> CardModel:
    # Each row is a MIG profile: its compute slices, its GiB, the number of slots that it covers,
    # and the slots at which it may start.
    instances = (
        (1, 5, 1, range(7)),
        (1, 10, 2, (0, 2, 4, 6)),
        (2, 10, 2, (0, 2, 4)),
        (3, 20, 4, (0, 4)),
        (4, 20, 4, (0,)),
        (7, 40, 8, (0,)),
    )
    backed = [
        ProfileOffer(f"A100-{slices}-{gib}C", len(at), gib * 1024, Mode.MIG, size, tuple(at), 1)
        for slices, gib, size, at in instances
    ]
    sliced = [ProfileOffer(f"A100-{gib}C", 40 // gib, gib * 1024) for gib in (4, 5, 8, 10, 20, 40)]
    return CardModel(40960, (*backed, *sliced, whole_card("A100-PCIE-40GB", 40960)))


_SEATS_16_GIB = {1: 16, 2: 8, 4: 4, 8: 2, 16: 1}
_SEATS_24_GIB = {1: 24, 2: 12, 3: 8, 4: 6, 6: 4, 8: 3, 12: 2, 24: 1}
# The driver allows at most 32 vGPUs on a card, however much memory is left.
_SEATS_48_GIB = {1: 32, 2: 24, 3: 16, 4: 12, 6: 8, 8: 6, 12: 4, 16: 3, 24: 2, 48: 1}
_STARTS_24_GIB = _mixed_starts(24, [slot for slot in range(24) if slot % 3 != 1])
_STARTS_A40 = _mixed_starts(48, [s for s in range(48) if s % 3 != 1 and s not in (8, 32)])
_STARTS_L40S = _mixed_starts(48, [slot for slot in range(48) if slot % 6 in (0, 5)])

CARD_MODELS: Mapping[str, CardModel] = {
    "NVIDIA A40": _time_sliced_model("A40", _SEATS_48_GIB, _STARTS_A40),
    "NVIDIA L40S": _time_sliced_model("L40S", _SEATS_48_GIB, _STARTS_L40S),
    "NVIDIA A10": _time_sliced_model("A10", _SEATS_24_GIB, _STARTS_24_GIB),
    "NVIDIA L4": _time_sliced_model("L4", _SEATS_24_GIB, _STARTS_24_GIB),
    # An A16 has four GPUs, and each of them counts as a card.
    "NVIDIA A16": _time_sliced_model(
        "A16", _SEATS_16_GIB, {g: range(0, 16, g) for g in _SEATS_16_GIB}
    ),
    "Tesla T4": _time_sliced_model("T4", _SEATS_16_GIB, {}),
    "NVIDIA A100-PCIE-40GB": _a100(),
    # These GPUs share their host's memory, and cannot be given to a domain.
    "NVIDIA GB10": CardModel(128 * 1024, ()),
    "Apple M4 Max": CardModel(64 * 1024, ()),
    "AMD Radeon 8060S": CardModel(96 * 1024, ()),
}
