"""What the helper and its callers say to each other, as one line of JSON each way."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

PROTOCOL = 1
INSTALLED_AT = "/usr/local/sbin/bookables-helper"
# The numbers by which nvidia-smi knows them.
SCHEDULERS = {"best_effort": 1, "equal_share": 2, "fixed_share": 3}
# Each verb's time limit, which includes waiting for another call to finish.
SECONDS = {"version": 10, "survey": 40, "check": 40, "health": 40, "create": 150, "remove": 150}


def whole_profile(model: str) -> str:
    """The name of the profile that passes a card of this model through."""
    return f"{re.sub(r'^(NVIDIA|Tesla|PCI device) ', '', model).replace(' ', '-')}-whole"


class Failure(Exception):
    """Its text is for an admin."""

    code = "failed"


class BadRequest(Failure):
    code = "invalid"


class NoRoom(Failure):
    code = "full"


class InUse(Failure):
    code = "in_use"


class OutOfTime(Failure):
    code = "timeout"


class Busy(Failure):
    code = "busy"


class Unreadable(Failure):
    def __init__(self, source: str, text: str) -> None:
        super().__init__(f"Cannot make sense of {source}, which says: {text.strip()[:2000]!r}")


@dataclass
class VgpuType:
    # The number that sysfs uses. For a card that is its own mdev parent, the type's folder.
    id: str
    name: str
    vram_mib: int | None
    seats: int | None
    per_desktop: int | None = None
    # The MIG profile that backs it. 0 is a real one.
    instance_profile: int | None = None
    size: int | None = None
    starts: list[int] = field(default_factory=list)
    # Whether it can draw the domain's console.
    display: bool = False


@dataclass
class Placed:
    """A device on a card, whoever made it."""

    id: str
    # Empty for the whole card.
    profile: str
    slot: int | None = None
    # The PCI functions that a domain names. Empty for an mdev.
    functions: list[str] = field(default_factory=list)
    # The site that made it, and how long ago.
    site: str | None = None
    age_seconds: float | None = None


@dataclass
class Card:
    uid: str
    address: str
    # Vendor and product, as in 10de:2235.
    ids: str
    model: str
    vram_mib: int | None = None
    # mdev, mdev_vf, vendor_vfio, passthrough, or sriov until its virtual functions were seen.
    mechanism: str = "passthrough"
    # None for a card without MIG.
    mig: bool | None = None
    passed_through: bool = False
    # Why it cannot be passed through; None if it can.
    not_whole: str | None = None
    # Why nothing above can be trusted just now.
    problem: str | None = None
    types: list[VgpuType] = field(default_factory=list)
    devices: list[Placed] = field(default_factory=list)


@dataclass
class Order:
    site: str
    id: str
    card: str
    profile: str
    slot: int | None = None
    scheduler: str | None = None
    # PCI functions that other people's domains name.
    avoid: list[str] = field(default_factory=list)


@dataclass
class Finding:
    subject: str
    text: str
    # None when all is well.
    fix: str | None = None


@dataclass
class GuestHealth:
    # As the driver gives it: the domain's UUID, or QEMU's process id.
    vm_id: str | None
    # Of the whole card, not of the guest's share.
    utilisation_percent: int | None
    memory_used_mib: int | None
    licensed: bool | None
    driver: str | None
    # The mdev's UUID, where it is one.
    device_id: str | None


@dataclass
class Xid:
    code: int
    # The kernel's line, whose time stamp tells one occurrence from the next.
    line: str


@dataclass
class CardHealth:
    """None is unknown, never zero."""

    uid: str
    address: str
    passed_through: bool = False
    problem: str | None = None
    utilisation_percent: int | None = None
    memory_used_mib: int | None = None
    celsius: int | None = None
    watts: float | None = None
    uncorrected_errors: int | None = None
    repair_pending: bool | None = None
    repair_failed: bool | None = None
    guests: list[GuestHealth] = field(default_factory=list)
    xids: list[Xid] | None = None
    # Ids of the host's own processes that compute on it.
    processes: list[int] = field(default_factory=list)
