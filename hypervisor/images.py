"""The interface to a host's disk images, and the check that an image is safe to boot."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from hypervisor.errors import BadImage
from hypervisor.model import BaseImage, DesktopSpec

# This many bytes hold a qcow2 file's first cluster, and so its whole header, even at the largest
# cluster size.
HEADER_BYTES = 2 * 2**20
_QCOW = b"QFI\xfb"
_DATA_FILE_EXTENSION = 0x44415441
_CORRUPT, _DATA_FILE = 1 << 1, 1 << 2
_CONVERT = "Convert it first: qemu-img convert -O qcow2 OLD NEW.qcow2"
_UNPACK = "Unpack it first."
# Each row has an offset, the magic bytes found there, the format's name, and advice for the user.
_OTHER_FORMATS = (
    (0, b"KDMV", "a VMDK disk", _CONVERT),
    (0, b"COWD", "a VMDK disk", _CONVERT),
    (0, b"# Disk DescriptorFile", "a VMDK descriptor", _CONVERT),
    (0, b"vhdxfile", "a VHDX disk", _CONVERT),
    (0, b"conectix", "a VHD disk", _CONVERT),
    (64, b"\x7f\x10\xda\xbe", "a VDI disk", _CONVERT),
    (0, b"QED\0", "a QED disk", _CONVERT),
    (0, b"LUKS\xba\xbe", "an encrypted disk", _CONVERT),
    (0, b"\x1f\x8b", "a gzip archive", _UNPACK),
    (0, b"\xfd7zXZ", "an xz archive", _UNPACK),
    (0, b"\x28\xb5\x2f\xfd", "a zstd archive", _UNPACK),
    (0, b"PK\3\4", "a zip archive", _UNPACK),
    (257, b"ustar", "a tar or OVA archive", _UNPACK),
    (0x8001, b"CD001", "an installer ISO", "Add it under ISOs, and install from it."),
)


@dataclass(frozen=True)
class ImageInfo:
    format: str
    # The size of the disk that a guest sees.
    capacity: int
    backing_file: str | None = None


@dataclass(frozen=True)
class PoolInfo:
    capacity: int
    available: int
    # The names of the volumes that no Bookables site created.
    volumes: Sequence[str]


class Images(Protocol):
    """The image volumes in one host's storage pools. Every change is safe to repeat."""

    def pool(self, name: str) -> PoolInfo: ...

    def size(self, image: BaseImage) -> int | None:
        """Returns the length of the image's file, or None if the pool has no such volume."""

    def read(self, image: BaseImage, offset: int, length: int) -> bytes: ...

    def begin(self, image: BaseImage, size: int) -> None:
        """Creates a volume of zeros, replacing any with the same name. Raises `PoolFull`."""

    def write(self, image: BaseImage, offset: int, data: bytes) -> None:
        """Writes into a volume that `begin` created. Raises `PoolFull`."""

    def capture(self, spec: DesktopSpec, image: BaseImage, *, clean: bool = False) -> None:
        """Copies a powered-off desktop's system disk into a standalone volume in the same pool.

        With `clean`, the copy loses its accounts and its identity, or `BadImage` says why it
        cannot. Raises `OutcomeUnknown` while the work goes on.
        """

    def flatten(self, source: BaseImage, image: BaseImage) -> None:
        """Copies a disk with its backing files into a standalone qcow2 volume in the same pool.

        Raises `BadImage` if one of them is unsafe, or is not in that pool.
        """

    def delete(self, image: BaseImage) -> None: ...


def inspect_image(
    header: bytes, size: int, *, must_boot: bool = False, may_be_overlay: bool = False
) -> ImageInfo:
    """Returns an image's format and capacity, or raises `BadImage` if it is not safe to use.

    The header is parsed here, because a tool that opens an image also opens the paths named in it.
    """
    if header.startswith(_QCOW):
        return _examine_qcow(header, size, may_be_overlay)
    for offset, magic, kind, remedy in _OTHER_FORMATS:
        if header.startswith(magic, offset):
            raise BadImage(f"This is {kind}, not a qcow2 or raw disk. {remedy}")
    if not size or size % 512 or (must_boot and header[510:512] != b"\x55\xaa"):
        raise BadImage("This is neither a qcow2 image nor a raw disk with a boot sector.")
    return ImageInfo("raw", size)


def check_iso(header: bytes) -> None:
    """Raises `BadImage` unless these first bytes are those of a CD's or a DVD's image."""
    if header[0x8001:0x8006] not in (b"CD001", b"BEA01") or header.startswith(_QCOW):
        archives = (row for row in _OTHER_FORMATS if row[3] is _UNPACK)
        kind = next((row[2] for row in archives if header.startswith(row[1], row[0])), None)
        raise BadImage(f"This is {kind}. {_UNPACK}" if kind else "This is not an ISO image.")


def with_backing_file(header: bytes, path: str) -> bytes:
    """Returns the first bytes of a qcow2 overlay, changed to name another backing file.

    This is what `qemu-img rebase -u` does, for which libvirt has no call.
    """
    offset, length = struct.unpack_from(">QI", header, 8)
    name, changed = path.encode(), bytearray(header)
    if not header.startswith(_QCOW) or not 0 < offset < len(header) - max(length, len(name)):
        raise BadImage("The disk is not an overlay on its template's image.")
    struct.pack_into(">I", changed, 16, len(name))
    changed[offset : offset + max(length, len(name))] = name.ljust(length, b"\0")
    return bytes(changed)


def _examine_qcow(header: bytes, size: int, may_be_overlay: bool) -> ImageInfo:
    damaged = BadImage("This qcow2 image is damaged or cut short.")
    if len(header) < 104:
        raise damaged
    version, backing, backing_size, _, capacity, encrypted, _, table = struct.unpack_from(
        ">IQIIQIIQ", header, 4
    )
    if version not in (2, 3):
        raise BadImage(f"This is version {version} of the qcow format. {_CONVERT}")
    if (backing or backing_size) and not may_be_overlay:
        raise BadImage(f"This image names a backing file, which is not allowed. {_CONVERT}")
    features, length = struct.unpack_from(">Q20xI", header, 72) if version == 3 else (0, 72)
    if features & _DATA_FILE or _DATA_FILE_EXTENSION in _extensions(header, length):
        raise BadImage(f"This image names an outside data file, which is not allowed. {_CONVERT}")
    if encrypted:
        raise BadImage(f"This image is encrypted. {_CONVERT}")
    if features & _CORRUPT or table >= size or not 0 < capacity < 2**60:
        raise damaged
    if backing + backing_size > len(header):
        raise damaged
    name = header[backing : backing + backing_size].decode(errors="replace")
    return ImageInfo("qcow2", capacity, name or None)


def _extensions(header: bytes, offset: int) -> set[int]:
    """Returns the types of the qcow2 header extensions that start at `offset`."""
    kinds = set()
    while offset + 8 <= len(header):
        kind, length = struct.unpack_from(">II", header, offset)
        if kind == 0:
            break
        kinds.add(kind)
        offset += 8 + length + -length % 8
    return kinds
