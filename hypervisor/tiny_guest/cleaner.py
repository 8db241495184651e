"""Builds the disk that makes the tiny guest clean another disk, and reads its report from there.

The programs are on a disk and not in the initramfs, so that they do not slow an ordinary boot.
"""

import io
import tarfile
from dataclasses import dataclass
from pathlib import Path

from hypervisor.tiny_guest import distribution
from hypervisor.tiny_guest.kernel import Kernel

REPORT_BYTES = 512
_HERE = Path(__file__).parent
_REPORT_START = "bookables-report "


@dataclass(frozen=True)
class Report:
    is_clean: bool
    # Why the disk could not be cleaned. It can quote the disk's own text.
    cause: str


def pack(kernel: Kernel, scratch: Path) -> bytes:
    """Returns the disk, which is a tar archive that init.sh unpacks."""
    files = {
        "bin/clean": (_HERE / "clean.sh").read_bytes(),
        "lib/clean_linux.sh": (_HERE / "clean_linux.sh").read_bytes(),
        **distribution.find_file_system_tools(scratch),
    }
    for position, (name, module) in enumerate(kernel.modules(["loop", "quota_v2"]).items()):
        files[f"modules/{position:02}-{name}.ko"] = module
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path, data in files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
    return output.getvalue()


def parse_report(start_of_disk: bytes) -> Report | None:
    """Returns what init.sh wrote over the start of the disk, or None if it wrote nothing."""
    line = start_of_disk.partition(b"\0")[0].partition(b"\n")[0].decode(errors="replace")
    if not line.startswith(_REPORT_START):
        return None
    status, _, cause = line.removeprefix(_REPORT_START).partition(" ")
    return Report(status == "0", "".join(filter(str.isprintable, cause)))
