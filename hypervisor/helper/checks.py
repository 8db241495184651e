"""The `check` verb, which finds problems in the host's setup without changing anything."""

from __future__ import annotations

from collections.abc import Iterator

from hypervisor.helper import nvidia, passthrough, unit_checks, wedged
from hypervisor.helper.host_os import NOT_INSTALLED, HostOS
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import Card, Finding


def run(host: HostOS, cards: list[Card]) -> Iterator[Finding]:
    if host.entries("/sys/kernel/iommu_groups"):
        yield Finding("IOMMU", "It is on.")
    else:
        fix = "Turn on VT-d or AMD-Vi in the firmware, and boot Intel hosts with intel_iommu=on."
        yield Finding("IOMMU", "It is off.", fix)
    installed = host.run("mdevctl", "--version")[0] != NOT_INSTALLED
    yield Finding("mdevctl", "It is installed." if installed else "Absent. The helper needs none.")
    if not cards:
        yield Finding("cards", "The host has no GPU.", "Check that `lspci` lists one.")
    gpus, _ = nvidia.list_gpus(host)
    for card in cards:
        function = PciFunction(host, card.address)
        subject = f"{card.model} at {card.address}"
        if card.problem:
            fix = "Check `nvidia-smi` and `journalctl -u nvidia-vgpu-mgr` on the host."
            yield Finding(subject, card.problem, fix)
            continue
        gpu = gpus.get(card.address)
        driver = f"{function.driver or 'none'} {gpu.driver if gpu else ''}".strip()
        yield Finding(subject, f"Driver {driver}; {card.mechanism}; {_describe_offers(card)}")
        if gpu and gpu.mig != gpu.mig_pending:
            fix = "Stop what uses the card and set the mode again, or reboot the host."
            yield Finding(subject, "A change of MIG mode is pending.", fix)
        if not card.not_whole and passthrough.is_held_by_drm(function):
            yield Finding(subject, passthrough.DRM_PROBLEM, passthrough.DRM_FIX)
        if _uses_sriov(card) and not card.passed_through:
            yield Finding(f"SR-IOV at {card.address}", _describe_functions(function))
        if not card.types and (card.not_whole or (gpu and nvidia.has_vgpu_driver(host))):
            yield Finding(subject, *_explain_no_profiles(card, function))
    yield from unit_checks.run(host, needs_sriov=any(map(_uses_sriov, cards)))


def _uses_sriov(card: Card) -> bool:
    return card.mechanism in ("sriov", "mdev_vf", "vendor_vfio")


def _describe_functions(card: PciFunction) -> str:
    addresses = {function.address for function in card.virtual_functions()}
    if not addresses:
        return "Off until a booking needs it."
    text = f"{len(addresses)} virtual functions."
    if unused := ", ".join(sorted(addresses & wedged.addresses(card.host))):
        text += f" These are wedged, and out of use until SR-IOV is next turned off: {unused}."
    return text


def _describe_offers(card: Card) -> str:
    whole = f"not the whole card. {card.not_whole}" if card.not_whole else "the whole card."
    return f"offers {len(card.types)} vGPU profiles, and {whole}"


def _explain_no_profiles(card: Card, function: PciFunction) -> tuple[str, str]:
    """Returns the text and the fix for a card that has no vGPU profile."""
    if not function.is_nvidia or not nvidia.has_vgpu_driver(function.host):
        return (
            "It can be neither shared nor passed through.",
            "Install its vGPU host driver, or give it an IOMMU group of its own.",
        )
    if function.max_virtual_functions and not function.virtual_functions():
        return (
            "It lists no vGPU profile while SR-IOV is off.",
            f"Run `systemctl restart {unit_checks.BOOT_UNIT}`, which turns it on.",
        )
    return (
        "It lists no vGPU profile.",
        "Turn on SR-IOV in the firmware. Turn off a board's display outputs with "
        "NVIDIA's displaymodeselector.",
    )
