"""The helper's protocol: a request and its answer are each one line of JSON.

The fields of the data classes here are the JSON keys, so they must not be renamed. A released site
refuses a field that it does not know, so anything new goes at the top level of an answer.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

# A helper refuses every request that has another number. Hosts keep their installed helper when
# the site is upgraded, so this number and the arguments of the released verbs never change. A
# feature that needs more from the helper adds a verb.
PROTOCOL = 1
# A helper refuses an unknown verb with this text, followed by its verbs. Every released helper
# does so, and that is how the site learns which verbs an installed helper has.
VERB_LIST_PREFIX = "The verbs are: "
INSTALL_PATH = "/usr/local/sbin/bookables-helper"
# The time-slicing policies, with the numbers that nvidia-smi uses for them.
SCHEDULERS = {"best_effort": 1, "equal_share": 2, "fixed_share": 3}
# Each verb's time limit in seconds, which includes waiting for another call to finish.
TIME_LIMITS = {
    "version": 10,
    "survey": 40,
    "check": 40,
    "health": 40,
    "create": 150,
    "remove": 150,
    "prepare": 540,
    "read_settings": 40,
    "restore_settings": 150,
    "avoid_function": 40,
    "bundle": 90,
}


def whole_profile(model: str) -> str:
    """Returns the name of the profile that passes a card of this model through."""
    return f"{re.sub(r'^(NVIDIA|Tesla|PCI device) ', '', model).replace(' ', '-')}-whole"


class HelperError(Exception):
    """An error that the helper reports. The caller acts on `code`, and an admin reads the text."""

    code = "failed"


class BadRequest(HelperError):
    """The request has the wrong protocol, an unknown verb, or a bad argument."""

    code = "invalid"


class NoRoom(HelperError):
    """The card cannot hold the device beside those that it already has."""

    code = "full"


class InUse(HelperError):
    """A process has the device open."""

    code = "in_use"


class OutOfTime(HelperError):
    """A program did not end in time, so its change may or may not have happened."""

    code = "timeout"


class Busy(HelperError):
    """Other calls held the helper's lock for too long."""

    code = "busy"


class UnexpectedOutput(HelperError):
    """A program or a file gave text that the helper cannot parse."""

    def __init__(self, source: str, text: str) -> None:
        super().__init__(f"Cannot make sense of {source}, which says: {text.strip()[:2000]!r}")


@dataclass
class VgpuType:
    """A vGPU profile of a card. The site turns it into a `ProfileOffer`."""

    # The type's number in sysfs. For a card that is its own mdev parent, it is the folder's name.
    id: str
    name: str
    vram_mib: int | None
    seats: int | None
    per_desktop: int | None = None
    # The id of the MIG profile behind this type, or None if it is time-sliced. 0 is a valid id.
    instance_profile: int | None = None
    size: int | None = None
    starts: list[int] = field(default_factory=list)
    # True if the vGPU has a display that the domain's console can show.
    display: bool = False


@dataclass
class CardDevice:
    """A device on a card, whether the helper or someone else created it."""

    id: str
    # The profile is empty for a passed-through card.
    profile: str
    slot: int | None = None
    # The PCI addresses that a domain must attach to use the device. An mdev has none.
    functions: list[str] = field(default_factory=list)
    # The site that created the device, and how long ago. Both are None for someone else's device.
    site: str | None = None
    age_seconds: float | None = None


@dataclass
class Card:
    """One card in the answer to `survey` or `check`."""

    uid: str
    address: str
    # The PCI vendor and product ids, such as 10de:2235.
    ids: str
    model: str
    vram_mib: int | None = None
    # One of mdev, mdev_vf, vendor_vfio and passthrough. An SR-IOV card has "sriov" until its
    # virtual functions have been seen, since only they show its mechanism.
    mechanism: str = "passthrough"
    # Whether MIG is on. It is None if the card does not support MIG.
    mig: bool | None = None
    passed_through: bool = False
    # Why the card cannot be passed through, or None if it can.
    not_whole: str | None = None
    # Why the card could not be read. If this is set, only the card's identity can be trusted.
    problem: str | None = None
    types: list[VgpuType] = field(default_factory=list)
    devices: list[CardDevice] = field(default_factory=list)


@dataclass
class CreateRequest:
    """The arguments of the `create` verb."""

    site: str
    id: str
    card: str
    profile: str
    slot: int | None = None
    scheduler: str | None = None
    # The addresses of virtual functions that must not be used, as other people's domains name them.
    avoid: list[str] = field(default_factory=list)


@dataclass
class CardSettings:
    """The modes of a card on NVIDIA's driver. None stands for a mode that it does not have now."""

    mig: bool | None = None
    sriov: bool = False
    mixed_sizes: bool | None = None
    scheduler: str | None = None


@dataclass
class Finding:
    """One result of a check, which `bookables doctor` prints as one line."""

    subject: str
    text: str
    # How to fix the problem, or None if there is no problem.
    fix: str | None = None


@dataclass
class GuestHealth:
    """The load and licence state of one running vGPU."""

    # The driver identifies the domain either by its UUID or by QEMU's process id.
    vm_id: str | None
    # This is a percentage of the whole card, not of the guest's share.
    utilisation_percent: int | None
    memory_used_mib: int | None
    licensed: bool | None
    driver: str | None
    # The vGPU's UUID, if it is an mdev.
    device_id: str | None


@dataclass
class Xid:
    """An error that NVIDIA's driver wrote to the kernel log."""

    code: int
    # The line from the log. Its time stamp distinguishes repeats of the same error.
    line: str


@dataclass
class CardHealth:
    """One card's load and health. A value of None means unknown, and never zero."""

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
    # The ids of the host's own processes that are computing on the card.
    processes: list[int] = field(default_factory=list)
