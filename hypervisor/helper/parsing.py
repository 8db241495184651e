"""Parses the output of NVIDIA's programs and files. Bad input raises `UnexpectedOutput`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from hypervisor.helper.protocol import UnexpectedOutput, VgpuType, Xid

GPU_FIELDS = "uuid,pci.bus_id,memory.total,mig.mode.current,mig.mode.pending,driver_version,name"
_NUMBER = "[0-9]{1,9}"
_NOT_GIVEN = ("N/A", "[N/A]", "[Not Supported]")
_GPU_ROW = re.compile(
    rf"(GPU-[0-9a-f-]{{36}}), ([0-9A-Fa-f]{{4,8}}):([0-9A-Fa-f]{{2}}:[0-9A-Fa-f]{{2}}\.[0-7]), "
    rf"({_NUMBER}|\[?N/A\]?), ([^,]+), ([^,]+), ([^,]+), ([ -~]{{1,200}})"
)
_SLOT = "[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}"
# The brackets may also name a MIG instance, as in "Xid (PCI:0000:01:00 GPU-I:05): 94".
_XID_LINE = re.compile(rf"NVRM: Xid \((?:PCI:)?({_SLOT})[^)]*\): ({_NUMBER})")
# The driver can report a lost card without its Xid, in one line or in three.
_FALLEN_OFF = re.compile(
    rf"NVRM: (?:The NVIDIA )?GPU (?:at )?({_SLOT})\.[0-7]"
    r"(?:(?!NVRM: (?:The NVIDIA )?GPU |NVRM: Xid).){0,200}?fallen off the bus",
    re.DOTALL,
)
_FALLEN_OFF_XID = 79


@dataclass(frozen=True)
class Gpu:
    uuid: str
    address: str
    vram_mib: int | None
    mig: bool | None
    mig_pending: bool | None
    driver: str
    model: str


@dataclass(frozen=True)
class Instance:
    """A MIG GPU instance, which covers `size` slots beginning at `start`."""

    id: int
    profile: int
    start: int
    size: int


def number(text: str | None) -> int | None:
    """Returns the text as a whole number of at most nine digits, or None if it is not one."""
    return int(text) if text and re.fullmatch(_NUMBER, text) else None


def profile_name(name: str) -> str:
    return re.sub(r"^(NVIDIA|GRID) ", "", name.strip())


def series(name: str) -> str | None:
    """Returns a vGPU profile's series. Its letter is not always last, as in 1B4 and 5CME."""
    found = re.search(r"-[0-9]+([ABCQ])(?:[0-9]+|ME)?$", name)
    return found[1] if found else None


def has_graphics(name: str) -> bool:
    """Tells whether a vGPU profile is of a series that has a display."""
    return series(name) in ("A", "B", "Q")


def gpus(text: str) -> dict[str, Gpu]:
    """Parses `nvidia-smi --query-gpu`, and returns the GPUs by their sysfs address.

    Other lines are skipped, so that an error about one card does not hide the others.
    """
    found = {}
    states = {"Enabled": True, "Disabled": False, **dict.fromkeys(_NOT_GIVEN)}
    for line in text.splitlines():
        row = _GPU_ROW.fullmatch(line.strip())
        if row and row[5] in states and row[6] in states:
            address = _sysfs_address(row[2], row[3])
            found[address] = Gpu(
                row[1], address, number(row[4]), states[row[5]], states[row[6]], row[7], row[8]
            )
    return found


def pairs(text: str) -> list[tuple[str, str]]:
    """Returns the key and value of every line of the form `key : value`."""
    split = (f"{line} ".partition(" : ") for line in text.splitlines())
    return [(key.strip(), value.strip()) for key, colon, value in split if colon]


def supported_types(text: str) -> list[VgpuType]:
    """Parses the output of `nvidia-smi vgpu -s -v` for one card."""
    blocks: list[dict[str, str]] = []
    for key, value in pairs(text):
        if key == "vGPU Type ID":
            blocks.append({})
        if blocks:
            blocks[-1][key] = value
    # A card with no types prints only its heading, and the ordinary driver prints one sentence.
    no_types = r"GPU [0-9A-Fa-f:.]+|No supported devices in vGPU mode\.?"
    if not blocks and not re.fullmatch(no_types, text.strip()):
        raise UnexpectedOutput("`nvidia-smi vgpu -s -v`", text)
    # Types that put several vGPUs in one MIG instance are left out, because the driver, and not the
    # helper, would choose the instance.
    return [_type(b) for b in blocks if (number(b.get("Max Instances Per GI")) or 1) == 1]


def _type(block: dict[str, str]) -> VgpuType:
    type_id = re.fullmatch(r"0x[0-9a-fA-F]{1,8}", block["vGPU Type ID"])
    memory = re.fullmatch(rf"({_NUMBER}) MiB", block.get("FB Memory", ""))
    name, seats = profile_name(block.get("Name", "")), number(block.get("Max Instances"))
    backing = block.get("GPU Instance Profile ID", "N/A")
    places = block.get("Heterogeneous Placement IDs", block.get("Supported Placement IDs", "N/A"))
    words = [] if places in _NOT_GIVEN else places.replace(",", " ").split()
    numbers = words if backing in _NOT_GIVEN else [*words, backing]
    named = re.fullmatch(r"[ -~]{1,120}", name)
    if not (type_id and memory and named and seats) or None in map(number, numbers):
        listing = "\n".join(f"{key} : {value}" for key, value in block.items())
        raise UnexpectedOutput("`nvidia-smi vgpu -s -v`", listing)
    size = number(block.get("Placement Size")) if words else None
    return VgpuType(
        id=str(int(type_id[0], 16)),
        name=name,
        vram_mib=int(memory[1]),
        seats=seats,
        per_desktop=number(block.get("Max Instances Per VM")),
        instance_profile=number(backing),
        size=size,
        starts=[int(word) for word in words] if size else [],
        display=backing in _NOT_GIVEN and has_graphics(name),
    )


def creatable_ids(text: str) -> set[str]:
    """Returns the type ids in a `creatable_vgpu_types` file, whose columns come in either order."""
    found = set()
    for line in filter(None, map(str.strip, text.splitlines())):
        row = re.fullmatch(rf"({_NUMBER})\s*:\s*\S.*|[^:]*\S\s+({_NUMBER})", line)
        if row:
            found.add(row[1] or row[2])
        elif not re.match(r"id\b", line, re.IGNORECASE):
            raise UnexpectedOutput("creatable_vgpu_types", text)
    return found


def placements(text: str) -> dict[int, tuple[int, list[int]]]:
    """Parses `nvidia-smi mig -lgipp` into the size and start slots of each MIG profile id."""
    row = rf"Profile ID +({_NUMBER}) Placements? ?: \{{({_NUMBER}(?:,{_NUMBER})*)\}}:({_NUMBER})"
    rows = re.findall(row, text)
    if not rows or len(rows) != text.count("Profile ID"):
        raise UnexpectedOutput("`nvidia-smi mig -lgipp`", text)
    return {int(key): (int(size), [int(s) for s in at.split(",")]) for key, at, size in rows}


def instances(text: str) -> list[Instance]:
    """Parses the list of MIG instances that `nvidia-smi mig -lgi` prints."""
    if "No GPU instances found" in text or "No MIG-enabled devices found" in text:
        return []
    row = rf"MIG +\S+ +({_NUMBER}) +({_NUMBER}) +({_NUMBER}):({_NUMBER}) "
    rows = re.findall(row, text)
    if not rows or len(rows) != text.count("MIG "):
        raise UnexpectedOutput("`nvidia-smi mig -lgi`", text)
    return [Instance(int(key), int(profile), int(at), int(size)) for profile, key, at, size in rows]


def nvlinks(text: str) -> dict[str, set[str]]:
    """Parses `nvidia-smi nvlink -R` into the addresses that each GPU's links lead to, by UUID."""
    _, *parts = re.split(r"\(UUID: (GPU-[0-9a-f-]{36})\)", text)
    far_end = r"Remote Device ([0-9A-Fa-f]{4,8}):([0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7])"
    return {
        parts[at]: {_sysfs_address(*found) for found in re.findall(far_end, parts[at + 1])}
        for at in range(0, len(parts), 2)
    }


def xids(kernel_log: str) -> dict[str, list[Xid]]:
    """Returns the Xid errors in the kernel log, by PCI address without the function number."""
    found: dict[str, list[Xid]] = {}
    lines = kernel_log.splitlines()
    for at, line in enumerate(lines):
        if row := _XID_LINE.search(line):
            found.setdefault(row[1].lower(), []).append(Xid(int(row[2]), line.strip()))
        elif "NVRM: " in line:
            message = "\n".join([line[line.index("NVRM: ") :], *lines[at + 1 : at + 3]])
            if row := _FALLEN_OFF.match(message):
                found.setdefault(row[1].lower(), []).append(Xid(_FALLEN_OFF_XID, line.strip()))
    return found


def _sysfs_address(domain: str, rest: str) -> str:
    """Turns NVIDIA's form of a PCI address, such as 00000000:3B:00.0, into that of sysfs."""
    return f"{int(domain, 16):04x}:{rest.lower()}"
