"""What is wrong with the host, and how to fix it. Changes nothing."""

from __future__ import annotations

from collections.abc import Iterator

from hypervisor.helper import nvidia
from hypervisor.helper.machine import NOT_INSTALLED, Machine
from hypervisor.helper.pci import Function
from hypervisor.helper.wire import Card, Finding


def run(machine: Machine, cards: list[Card]) -> Iterator[Finding]:
    if machine.entries("/sys/kernel/iommu_groups"):
        yield Finding("IOMMU", "It is on.")
    else:
        fix = "Turn on VT-d or AMD-Vi in the firmware, and boot Intel hosts with intel_iommu=on."
        yield Finding("IOMMU", "It is off.", fix)
    installed = machine.run("mdevctl", "--version")[0] != NOT_INSTALLED
    yield Finding("mdevctl", "It is installed." if installed else "Absent. The helper needs none.")
    if not cards:
        yield Finding("cards", "The host has no GPU.", "Check that `lspci` lists one.")
    gpus, _ = nvidia.list_gpus(machine)
    for card in cards:
        function = Function(machine, card.address)
        subject = f"{card.model} at {card.address}"
        if card.problem:
            fix = "Check `nvidia-smi` and `journalctl -u nvidia-vgpu-mgr` on the host."
            yield Finding(subject, card.problem, fix)
            continue
        gpu = gpus.get(card.address)
        driver = f"{function.driver or 'none'} {gpu.driver if gpu else ''}".strip()
        yield Finding(subject, f"Driver {driver}; {card.mechanism}; {_offers(card)}")
        if gpu and gpu.mig != gpu.mig_pending:
            fix = "Stop what uses the card and set the mode again, or reboot the host."
            yield Finding(subject, "A change of MIG mode is pending.", fix)
        if card.mechanism in ("sriov", "mdev_vf", "vendor_vfio") and not card.passed_through:
            count = len(function.functions())
            text = f"{count} virtual functions." if count else "Off until a booking needs it."
            yield Finding(f"SR-IOV at {card.address}", text)
        if not card.types and (card.not_whole or (gpu and _has_vgpu_driver(machine))):
            yield Finding(subject, *_why_nothing(card, function))


def _has_vgpu_driver(machine: Machine) -> bool:
    return "nvidia_vgpu_vfio" in machine.entries("/sys/module")


def _offers(card: Card) -> str:
    whole = f"not the whole card. {card.not_whole}" if card.not_whole else "the whole card."
    return f"offers {len(card.types)} vGPU profiles, and {whole}"


def _why_nothing(card: Card, function: Function) -> tuple[str, str]:
    if not function.is_nvidia or not _has_vgpu_driver(function.machine):
        return (
            "It can be neither shared nor passed through.",
            "Install its vGPU host driver, or give it an IOMMU group of its own.",
        )
    if function.most_functions and not function.functions():
        return (
            "It lists no vGPU profile while SR-IOV is off.",
            f"Run `{nvidia.SRIOV_MANAGE} -e {card.address}` once.",
        )
    return (
        "It lists no vGPU profile.",
        "Turn on SR-IOV in the firmware. Turn off a board's display outputs with "
        "NVIDIA's displaymodeselector.",
    )
