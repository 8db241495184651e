"""The `bundle` verb, which records what the host's tools and sysfs say, and changes nothing."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from hypervisor.helper import pci, verbs, version
from hypervisor.helper.host_os import HostOS
from hypervisor.helper.protocol import OutOfTime
from hypervisor.helper.recording import RecordingOS
from hypervisor.helper.redaction import Redactor

VERBS = ("survey", "check", "health")
CACHE_FOLDER = "/var/lib/bookables-helper/"
# The helper does not need the following on every host. They may explain a fault, or serve its fix.
_FILES = (
    "/etc/os-release",
    "/proc/cmdline",
    "/proc/driver/nvidia/version",
    "/proc/sys/kernel/osrelease",
)
_CARD_FILES = ("sriov_numvfs", "sriov_totalvfs", "subsystem_device", "revision", "reset_method")
_SMI_QUERIES = ("-q", "vgpu -s -v", "vgpu -ss", "mig -lgip", "mig -lgipp", "mig -lgi")
_ABOUT_CARDS = re.compile(r"nvrm|nvidia|vfio|iommu|mdev|dmar|amd-vi|\bpci=", re.IGNORECASE)
_MAX_LOG_LINES = 1000


def collect(host: HostOS) -> dict[str, Any]:
    """Returns the recording of the host, and the answers that this helper made of it."""
    recorder = RecordingOS(host)
    answers = {verb: _answer(recorder, verb) for verb in VERBS}
    # With its cache, the helper leaves out the slow questions, such as each card's profiles.
    recorder.hidden = (CACHE_FOLDER,)
    _answer(recorder, "survey")
    with suppress(OutOfTime):
        _ask_more(recorder)
    found = {"helper": version.build_id(), "answers": answers, "recording": _trim(recorder.record)}
    name = host.read("/proc/sys/kernel/hostname") or ""
    redacted: dict[str, Any] = Redactor([name, name.partition(".")[0]]).redact(found)
    return redacted


def _answer(host: HostOS, verb: str) -> dict[str, Any]:
    try:
        return verbs.run(host, verb, {})
    except Exception as error:
        # A host on which the helper crashes is the one whose bundle is needed most.
        return verbs.refusal(error) | {"type": type(error).__name__}


def _ask_more(host: HostOS) -> None:
    for path in _FILES:
        host.read(path)
    host.run("dmesg")
    for card in pci.cards(host):
        for name in _CARD_FILES:
            card.read(name)
        for query in _SMI_QUERIES if card.driver == "nvidia" else ():
            words = query.split()
            verb = [word for word in words if not word.startswith("-")]
            host.run("nvidia-smi", *verb, "-i", card.address, *words[len(verb) :])


def _trim(record: dict[str, Any]) -> dict[str, Any]:
    """Drops the empty answers, and the parts of long ones that are not about the cards."""
    for part in ("files", "folders", "links", "users"):
        record[part] = {key: each for key, each in record[part].items() if each not in (None, [])}
    files = record["files"]
    if log := record["commands"].get("dmesg"):
        entries = [*filter(_ABOUT_CARDS.search, log["output"].splitlines())]
        log["output"] = "\n".join(entries[-_MAX_LOG_LINES:])
    if "/proc/cmdline" in files:
        options = filter(_ABOUT_CARDS.search, files["/proc/cmdline"].split())
        files["/proc/cmdline"] = " ".join(options)
    ids = {text[2:] for path, text in files.items() if path.endswith(("/vendor", "/device"))}
    for path in [path for path in files if path.endswith("pci.ids")]:
        rows = re.findall(r"(?m)^[0-9a-f]{4}  .*\n(?:[\t#].*\n)*", files[path] + "\n")
        lines = (line for row in rows if row[:4] in ids for line in row.splitlines())
        kept = (line for line in lines if line.removeprefix("\t")[:4] in ids)
        files[path] = "\n".join([*kept, "# The other devices are left out."])
    return record
