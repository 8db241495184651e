"""The names of a desktop's volumes.

All of a desktop's volumes are in one pool, so any host that has the pool can run the desktop. Each
of its disks has a serial number. A copy of a disk gets a new one, and so never overwrites anything.
"""

import secrets
from enum import StrEnum


class VolumeKind(StrEnum):
    """The volumes that a desktop can have, each with the suffix of its file name."""

    SYSTEM = "qcow2"
    DATA = "data.qcow2"
    SEED = "seed.iso"
    NVRAM = "nvram"
    TPM = "tpm"
    EXPORT = "export.qcow2"


# These share the system disk's serial number, and are of no use without it.
SYSTEM_KINDS = (VolumeKind.SYSTEM, VolumeKind.NVRAM, VolumeKind.TPM, VolumeKind.SEED)


def new_serial() -> int:
    """Returns a random serial number. A counter would repeat itself after a backup is restored."""
    return 1 + secrets.randbelow(2**31 - 1)


def name_prefix(site_id: str, uuid: str) -> str:
    return f"bookables-{site_id}-{uuid}"


def volume_name(site_id: str, uuid: str, kind: VolumeKind, serial: int) -> str:
    return f"{name_prefix(site_id, uuid)}{f'-{serial}' if serial else ''}.{kind}"
