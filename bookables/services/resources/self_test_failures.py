"""Names the known ways in which a self-test fails. docs/selftest.md has the fix for each."""

import re

from bookables.models.self_tests import Stage

# A node's error is only text, so a failure is recognised by its words. The first match counts.
KNOWN = {
    "Settings not restored": r"settings were not restored",
    "Device not released": r"device was not released",
    "Old helper": r"helper is too old",
    "Held by nvidia-drm": r"nvidia.drm",
    "Held by a monitor": r"unbindLock|is held by|Stop DCGM",
    "MIG change pending": r"MIG mode .* pending",
    "No virtual functions": r"no virtual functions",
    "Virtual functions not bound": r"virtual functions .*\b(bind|bound|ready)",
    "No IOMMU": r"no IOMMU group|support passthrough",
    "Shared IOMMU group": r"IOMMU group also holds|group \d+ is not viable",
    "Wrong placement": r"and not at slot|another MIG instance|cannot start at slot",
    "Change not applied": r"did not (make|change)|still has (the|its|MIG)",
    "Write refused": r"kernel refused",
    "vGPU manager not ready": r"not initialized yet|Timeout occurred in event processing",
    "Driver not bound": r"driver is not bound",
    "Unreadable output": r"Cannot make sense of",
    "Helper not answering": r"helper (gave no answer|did not answer|ran out of time|is busy)"
    r"|SSH to the host failed|helper is not installed|call of the helper has not ended",
    "No room": r"seat left|no free place|is carrying|Insufficient Resources",
    "Guest did not boot": r"guest did not boot|guest stopped while|agent does not answer",
    "Not seen in the guest": r"not on its PCI bus",
    "Guest did not stop": r"guest did not shut down",
    "Out of time": r"test ran out of time",
}


def name_of(cause: str, stage: Stage | None) -> str:
    """Returns the failure's name. One that is not known is named after its stage."""
    known = (name for name, words in KNOWN.items() if re.search(words, cause, re.DOTALL))
    return next(known, f"{stage.capitalize()} failed" if stage else "Card not tested")
