"""Tells the kind of a GPU from its name, and parses lists of Xids (NVIDIA's error codes)."""

import re
from enum import StrEnum

from bookables.core.i18n import _

_XIDS = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")


class ResourceType(StrEnum):
    """The family of hardware to which a card or a processor belongs."""

    NVIDIA = "NVIDIA"
    GB10 = "NVIDIA GB10"
    APPLE = "Apple M-series"
    STRIX_HALO = "AMD Strix Halo"
    OTHER = "Other GPU"
    CPU = "CPU"

    @property
    def is_built_in(self) -> bool:
        """Whether the GPU shares its node's memory, and so cannot be given to a desktop."""
        return self in (ResourceType.GB10, ResourceType.APPLE, ResourceType.STRIX_HALO)


_NAME_PATTERNS = {
    ResourceType.GB10: r"\bGB10\b|10de:2e12",
    ResourceType.APPLE: r"^Apple\b",
    ResourceType.STRIX_HALO: r"Strix Halo|Ryzen AI Max|Radeon 80[456]0S|1002:1586",
    ResourceType.NVIDIA: r"NVIDIA|Tesla|Quadro|GRID|\b10de:",
}


def resource_type_of(model: str) -> ResourceType:
    """Returns the type that the model name of a card or a processor indicates."""
    found = (
        kind for kind, pattern in _NAME_PATTERNS.items() if re.search(pattern, model, re.IGNORECASE)
    )
    return next(found, ResourceType.OTHER)


def parse_xids(text: str) -> set[int]:
    """Returns the codes in a text such as "48, 79, 144-150"."""
    return {n for low, high in _XIDS.findall(text) for n in range(int(low), int(high or low) + 1)}


def xid_list_problem(text: str) -> str | None:
    """Returns what is wrong with a list of Xids that someone typed, or None if it is valid."""
    parts = [_XIDS.fullmatch(part) for part in text.replace(",", " ").split()]
    if len(text) <= 500 and all(part and parse_xids(part[0]) for part in parts):
        return None
    return _("Give codes and ranges, such as: 48, 79, 144-150")
