"""Reads a packaged x86-64 kernel, and prepares it to boot quickly under emulation."""

import gzip
import lzma
import re
import shutil
import struct
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hypervisor.errors import HostError

_PT_INTERP, _PT_NOTE = 3, 4
_PVH_ENTRY_NOTE = struct.pack("<I", 18) + b"Xen\0"
_PROGRAM_HEADER = struct.Struct("<IIQQQQQQ")
_XZ, _GZIP, _ZSTD = b"\xfd7zXZ", b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


@dataclass(frozen=True)
class Kernel:
    image: Path
    module_dir: Path

    def modules(self, names: Iterable[str]) -> dict[str, bytes]:
        """Returns the named modules and their dependencies, unpacked and in loading order.

        A module that is built into the kernel has no file, and is skipped.
        """
        paths = {_module_name(path.name): path for path in self.module_dir.rglob("*.ko*")}
        found: dict[str, bytes] = {}

        def add(name: str) -> None:
            if name in found or name not in paths:
                return
            packed = paths[name].read_bytes()
            module = packed if paths[name].suffix == ".ko" else _decompress(packed)
            if module is None:
                raise HostError(f"Cannot unpack {paths[name].name}. Install zstd.")
            if needs := re.search(rb"\0depends=([\w,-]+)\0", module):
                for need in needs[1].decode().split(","):
                    add(_module_name(need))
            found[name] = module

        for name in names:
            add(name)
        return found


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    virtual_address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int

    def read(self, elf: bytes) -> bytes:
        return elf[self.offset : self.offset + self.file_size]


def direct_boot_image(image: Path) -> bytes:
    """Returns the kernel as an ELF file for QEMU's PVH boot, or unchanged if it lacks PVH.

    An emulated processor would spend seconds unpacking the usual image at every start.
    """
    packed = image.read_bytes()
    setup_size = (packed[0x1F1] + 1) * 512
    offset, length = struct.unpack_from("<II", packed, 0x248)
    # The payload ends with its unpacked size, which is not part of an xz or zstd stream.
    payload = packed[setup_size + offset :][:length]
    elf = _decompress(payload if payload.startswith(_GZIP) else payload[:-4])
    if elf and any(s.kind == _PT_NOTE and _PVH_ENTRY_NOTE in s.read(elf) for s in _segments(elf)):
        return _without_padding(elf)
    return packed


def is_static(program: Path) -> bool:
    """Tells whether an ELF program is statically linked."""
    return all(segment.kind != _PT_INTERP for segment in _segments(program.read_bytes()))


def _segments(elf: bytes) -> Iterator[_Segment]:
    (table,) = struct.unpack_from("<Q", elf, 32)
    (count,) = struct.unpack_from("<H", elf, 56)
    for index in range(count):
        yield _Segment(*_PROGRAM_HEADER.unpack_from(elf, table + index * _PROGRAM_HEADER.size))


def _without_padding(elf: bytes) -> bytes:
    """Strips the zeros that end each segment. They are nearly half the file, and QEMU adds them."""
    segments = list(_segments(elf))
    header = bytearray(elf[:64])
    # The program headers follow the ELF header directly, and there are no sections.
    struct.pack_into("<QQ", header, 32, len(header), 0)
    struct.pack_into("<HH", header, 60, 0, 0)
    start = len(header) + len(segments) * _PROGRAM_HEADER.size
    body = bytearray()
    for segment in segments:
        data = segment.read(elf) if segment.kind == _PT_NOTE else segment.read(elf).rstrip(b"\0")
        header += _PROGRAM_HEADER.pack(
            *segment._replace(offset=start + len(body), file_size=len(data))
        )
        body += data + bytes(-len(data) % 8)
    return bytes(header + body)


def _module_name(file_name: str) -> str:
    return file_name.partition(".")[0].replace("-", "_")


def _decompress(data: bytes) -> bytes | None:
    if data.startswith(_XZ):
        return lzma.decompress(data)
    if data.startswith(_GZIP):
        return gzip.decompress(data)
    if data.startswith(_ZSTD) and shutil.which("zstd"):
        return subprocess.run(["zstd", "-dc"], input=data, capture_output=True, check=True).stdout
    return None
