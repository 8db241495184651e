"""The checks of the boot unit, the monitors and Fabric Manager, for the `check` verb."""

from __future__ import annotations

from collections.abc import Iterator

from hypervisor.helper import monitors, pci, systemd
from hypervisor.helper.host_os import HostOS
from hypervisor.helper.protocol import Finding

BOOT_UNIT = "bookables-cards.service"
_DCGM_UNITS = ("nvidia-dcgm", "dcgm", "dcgm-exporter", "nvidia-dcgm-exporter")


def run(host: HostOS, *, needs_sriov: bool) -> Iterator[Finding]:
    """`needs_sriov` says whether a card makes its vGPUs on virtual functions."""
    for word in monitors.listed(host):
        if not monitors.is_unit_name(word):
            yield Finding(word, "It is not a unit's name.", f"Correct {monitors.PAUSE_UNITS}.")
    for name in monitors.left_paused(host):
        text = "It was paused for a change of mode, and has not been started again."
        yield Finding(name, text, f"Run `systemctl start {name}`, and read why it fails.")
    named = {unit.name: unit for unit in monitors.named_units(host)}
    dcgm = {u.name: u for u in systemd.units(host, _DCGM_UNITS) if u.running or u.enabled}
    in_use = [unit for unit in {**dcgm, **named}.values() if unit.exists]
    boot_unit = next(iter(systemd.units(host, [BOOT_UNIT])), None)
    for unit in named.values():
        if not unit.exists:
            yield Finding(unit.name, "There is no such unit.", f"Correct {monitors.PAUSE_UNITS}.")
    for unit in in_use:
        if unit.name in named:
            yield Finding(unit.name, "It is paused while a card changes its mode.")
        else:
            text = "While it runs, no card can change between vGPU, MIG and passthrough."
            yield Finding(unit.name, text, f"Add its name to {monitors.PAUSE_UNITS}.")
        if needs_sriov and boot_unit and boot_unit.enabled and BOOT_UNIT not in unit.after:
            fix = f"Run `systemctl edit {unit.name}`, and add After={BOOT_UNIT} under [Unit]."
            yield Finding(unit.name, "It can start before the cards are prepared.", fix)
    if needs_sriov:
        yield _boot_unit(boot_unit, [unit.name for unit in in_use if unit.name not in named])
    if pci.has_nvswitch(host):
        yield _fabric_manager(host)


def _boot_unit(unit: systemd.Unit | None, never_paused: list[str]) -> Finding:
    if unit and unit.failed:
        fix = f"Read `journalctl -u {BOOT_UNIT}`, mend the cause, and restart the unit."
        return Finding("boot unit", "It failed to prepare the cards.", fix)
    if unit and unit.enabled:
        return Finding("boot unit", "It prepares the cards at each boot.")
    fix = f"Install the node's files as docs/hosts.md says, which enables {BOOT_UNIT}."
    if never_paused:
        text = f"It is off and {never_paused[0]} is on, so no vGPU can start after a reboot."
        return Finding("boot unit", text, fix)
    return Finding("boot unit", "It is off, so a card's first booking after a reboot may be late.")


def _fabric_manager(host: HostOS) -> Finding:
    if any(unit.running for unit in systemd.units(host, ["nvidia-fabricmanager"])):
        text = "Fabric Manager is running. Bookables activates none of its partitions."
        return Finding("NVSwitch", text)
    return Finding(
        "NVSwitch",
        "Fabric Manager is not running, so CUDA will not start on these cards outside MIG mode.",
        "Install it in the driver's version, and run `systemctl enable --now "
        "nvidia-fabricmanager`. See “NVLink” in docs/nvidia.md.",
    )
