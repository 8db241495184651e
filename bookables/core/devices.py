"""Kinds of accelerator, lists of Xids, and a node's memory at a launch."""

import re
from enum import StrEnum

from bookables.core.ledger import NodeMemory as NodeMemory

_XIDS = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")


class ResourceType(StrEnum):
    NVIDIA = "NVIDIA"
    GB10 = "NVIDIA GB10"
    APPLE = "Apple M-series"
    STRIX_HALO = "AMD Strix Halo"
    OTHER = "Other GPU"
    CPU = "CPU"

    @property
    def is_built_in(self) -> bool:
        """Such a GPU shares its machine's memory, and cannot be given to a VM."""
        return self in (ResourceType.GB10, ResourceType.APPLE, ResourceType.STRIX_HALO)


_MARKS = {
    ResourceType.GB10: r"\bGB10\b|10de:2e12",
    ResourceType.APPLE: r"^Apple\b",
    ResourceType.STRIX_HALO: r"Strix Halo|Ryzen AI Max|Radeon 80[456]0S|1002:1586",
    ResourceType.NVIDIA: r"NVIDIA|Tesla|Quadro|GRID|\b10de:",
}


def type_of(model: str) -> ResourceType:
    """From the name of a card or of a processor."""
    found = (kind for kind, mark in _MARKS.items() if re.search(mark, model, re.IGNORECASE))
    return next(found, ResourceType.OTHER)


def xid_list(text: str) -> set[int]:
    return {n for low, high in _XIDS.findall(text) for n in range(int(low), int(high or low) + 1)}


def xid_list_problem(text: str) -> str | None:
    parts = [_XIDS.fullmatch(part) for part in text.replace(",", " ").split()]
    if len(text) <= 500 and all(part and xid_list(part[0]) for part in parts):
        return None
    return "Give codes and ranges, such as: 48, 79, 144-150"
