"""Names the known ways in which a self-test fails. docs/selftest.md has the fix for each."""

import re

from bookables.core.i18n import N_
from bookables.models.self_tests import Stage

# A node's error is only text, so a failure is recognised by its words. The first match counts.
KNOWN = {
    N_("Settings not restored"): r"settings were not restored",
    N_("Device not released"): r"device was not released",
    N_("Old helper"): r"helper is too old",
    N_("Held by nvidia-drm"): r"nvidia.drm",
    N_("Held by a monitor"): r"unbindLock|is held by|Stop DCGM",
    N_("MIG change pending"): r"MIG mode .* pending",
    N_("No virtual functions"): r"no virtual functions",
    N_("Virtual functions not bound"): r"virtual functions .*\b(bind|bound|ready)",
    N_("No IOMMU"): r"no IOMMU group|support passthrough",
    N_("Shared IOMMU group"): r"IOMMU group also holds|group \d+ is not viable",
    N_("Wrong placement"): r"and not at slot|another MIG instance|cannot start at slot",
    N_("Change not applied"): r"did not (make|change)|still has (the|its|MIG)",
    N_("Write refused"): r"kernel refused",
    N_("vGPU manager not ready"): r"not initialized yet|Timeout occurred in event processing",
    N_("Driver not bound"): r"driver is not bound",
    N_("Unreadable output"): r"Cannot make sense of",
    N_("Helper not answering"): r"helper (gave no answer|did not answer|ran out of time|is busy)"
    r"|SSH to the host failed|helper is not installed|call of the helper has not ended",
    N_("No room"): r"seat left|no free place|is carrying|Insufficient Resources",
    N_("Guest did not boot"): r"guest did not boot|guest stopped while|agent does not answer",
    N_("Not seen in the guest"): r"not on its PCI bus",
    N_("Guest did not stop"): r"guest did not shut down",
    N_("Out of time"): r"test ran out of time",
}
_BY_STAGE = {
    Stage.PREPARE: N_("Prepare failed"),
    Stage.CREATE: N_("Create failed"),
    Stage.ATTACH: N_("Attach failed"),
    Stage.BOOT: N_("Boot failed"),
    Stage.SEEN: N_("Seen failed"),
    Stage.STOP: N_("Stop failed"),
    Stage.REMOVE: N_("Remove failed"),
    Stage.RESTORE: N_("Restore failed"),
}


def name_of(cause: str, stage: Stage | None) -> str:
    """Returns the failure's name. One that is not known is named after its stage."""
    known = (name for name, words in KNOWN.items() if re.search(words, cause, re.DOTALL))
    return next(known, _BY_STAGE[stage] if stage else N_("Card not tested"))
