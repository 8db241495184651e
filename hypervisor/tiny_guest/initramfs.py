"""Writes an initramfs archive. The cpio program would need root to include /dev/console."""

import stat
from collections.abc import Mapping
from pathlib import PurePosixPath


def pack(programs: Mapping[str, bytes], modules: Mapping[str, bytes]) -> bytes:
    """Returns an uncompressed cpio archive. The names in its /modules sort in loading order."""
    files = dict(programs)
    for position, (name, module) in enumerate(modules.items()):
        files[f"modules/{position:02}-{name}.ko"] = module
    folders = {"dev", "proc", "sys", "tmp"}
    folders.update(str(parent) for path in files for parent in PurePosixPath(path).parents[:-1])
    entries = [_entry(folder, stat.S_IFDIR | 0o755) for folder in sorted(folders)]
    entries.append(_entry("dev/console", stat.S_IFCHR | 0o600, device=(5, 1)))
    entries += [_entry(path, stat.S_IFREG | 0o755, data) for path, data in files.items()]
    entries.append(_entry("TRAILER!!!", 0))
    return b"".join(entries)


def _entry(path: str, mode: int, data: bytes = b"", device: tuple[int, int] = (0, 0)) -> bytes:
    name = path.encode() + b"\0"
    # The fields of a "newc" header are the inode, mode, uid, gid, link count, time, size, two pairs
    # of device numbers, length of the name, and checksum.
    fields = (0, mode, 0, 0, 1, 0, len(data), 0, 0, *device, len(name), 0)
    header = b"070701" + b"".join(b"%08x" % field for field in fields)
    return _padded(header + name) + _padded(data)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)
