"""Load and health. NVML is held only while it is read, since it blocks changes of mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hypervisor.helper import parsing
from hypervisor.helper.machine import Machine
from hypervisor.helper.survey import Survey
from hypervisor.helper.wire import CardHealth, GuestHealth

_MOST_XIDS = 50


def read(machine: Machine) -> list[CardHealth]:
    cards = [card for card in Survey(machine).cards() if card.ids.startswith("10de")]
    readings = [CardHealth(card.uid, card.address, card.passed_through) for card in cards]
    status, log = machine.run("dmesg")
    xids = parsing.xids(log)
    for reading in readings if status == 0 else ():
        reading.xids = xids.get(reading.address.rpartition(".")[0], [])[-_MOST_XIDS:]
    if visible := [reading for reading in readings if not reading.passed_through]:
        _ask_nvml(machine, visible)
    return readings


def _ask_nvml(machine: Machine, readings: list[CardHealth]) -> None:
    try:
        nvml = machine.nvml()
        nvml.nvmlInit()
    except Exception as error:
        for reading in readings:
            reading.problem = f"Cannot use NVML: {error}"
        return
    try:
        for reading in readings:
            try:
                _fill(nvml, nvml.nvmlDeviceGetHandleByUUID(reading.uid), reading)
            except nvml.NVMLError as error:
                reading.problem = f"NVML cannot open the card: {error}"
    finally:
        nvml.nvmlShutdown()


def _given(nvml: Any, ask: Callable[[], Any]) -> Any:
    """None for what this card, in this mode, does not report."""
    try:
        return ask()
    except nvml.NVMLError:
        return None


def _fill(nvml: Any, card: Any, into: CardHealth) -> None:
    into.utilisation_percent = _given(nvml, lambda: nvml.nvmlDeviceGetUtilizationRates(card).gpu)
    into.memory_used_mib = _given(nvml, lambda: nvml.nvmlDeviceGetMemoryInfo(card).used >> 20)
    into.celsius = _given(
        nvml, lambda: nvml.nvmlDeviceGetTemperature(card, nvml.NVML_TEMPERATURE_GPU)
    )
    into.watts = _given(nvml, lambda: nvml.nvmlDeviceGetPowerUsage(card) / 1000)
    counter = (nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC)
    into.uncorrected_errors = _given(nvml, lambda: nvml.nvmlDeviceGetTotalEccErrors(card, *counter))
    if rows := _given(nvml, lambda: nvml.nvmlDeviceGetRemappedRows(card)):
        into.repair_pending, into.repair_failed = bool(rows[2]), bool(rows[3])
    else:
        # Cards before Ampere retire pages instead.
        into.repair_pending = _given(
            nvml, lambda: bool(nvml.nvmlDeviceGetRetiredPagesPendingStatus(card))
        )
    samples = _given(nvml, lambda: nvml.nvmlDeviceGetVgpuUtilization(card, 0)) or []
    samples = sorted(samples, key=lambda sample: sample.timeStamp)
    load = {sample.vgpuInstance: sample.smUtil.uiVal for sample in samples}
    for instance in _given(nvml, lambda: nvml.nvmlDeviceGetActiveVgpus(card)) or []:
        into.guests.append(_guest(nvml, instance, load.get(instance)))
    # Each running vGPU is listed as a process too, so only a card with none can be judged.
    if not into.guests:
        running = _given(nvml, lambda: nvml.nvmlDeviceGetComputeRunningProcesses(card)) or []
        into.processes = [process.pid for process in running]


def _guest(nvml: Any, vgpu: int, load: int | None) -> GuestHealth:
    return GuestHealth(
        vm_id=_given(nvml, lambda: nvml.nvmlVgpuInstanceGetVmID(vgpu)[0]),
        utilisation_percent=load,
        memory_used_mib=_given(nvml, lambda: nvml.nvmlVgpuInstanceGetFbUsage(vgpu) >> 20),
        licensed=_given(nvml, lambda: bool(nvml.nvmlVgpuInstanceGetLicenseInfo(vgpu).isLicensed)),
        driver=_given(nvml, lambda: nvml.nvmlVgpuInstanceGetVmDriverVersion(vgpu)),
        device_id=_given(nvml, lambda: nvml.nvmlVgpuInstanceGetMdevUUID(vgpu)),
    )
