"""The `health` verb, which reads the load and health of NVIDIA cards.

NVML is shut down after every reading, because a card's mode cannot change while NVML is open.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from hypervisor.helper import parsing
from hypervisor.helper.host_os import HostOS
from hypervisor.helper.protocol import CardHealth, GuestHealth
from hypervisor.helper.survey import Survey

_MAX_XIDS = 50


def read(host: HostOS) -> list[CardHealth]:
    cards = [card for card in Survey(host).cards() if card.ids.startswith("10de")]
    readings = [CardHealth(card.uid, card.address, card.passed_through) for card in cards]
    status, log = host.run("dmesg")
    xids = parsing.xids(log)
    for reading in readings if status == 0 else ():
        reading.xids = xids.get(reading.address.rpartition(".")[0], [])[-_MAX_XIDS:]
    if visible := [reading for reading in readings if not reading.passed_through]:
        _read_nvml(host, visible)
    return readings


def _read_nvml(host: HostOS, readings: list[CardHealth]) -> None:
    try:
        nvml = host.nvml()
        nvml.nvmlInit()
    except Exception as error:
        for reading in readings:
            reading.problem = f"Cannot use NVML: {error}"
        return
    try:
        for reading in readings:
            try:
                _read_card(nvml, nvml.nvmlDeviceGetHandleByUUID(reading.uid), reading)
            except nvml.NVMLError as error:
                reading.problem = f"NVML cannot open the card: {error}"
    finally:
        nvml.nvmlShutdown()


def _if_supported(nvml: Any, query: Callable[[], Any]) -> Any:
    """Returns the query's result, or None if the card does not report it in its present mode."""
    try:
        return query()
    except nvml.NVMLError:
        return None


def _read_card(nvml: Any, card: Any, reading: CardHealth) -> None:
    reading.utilisation_percent = _if_supported(
        nvml, lambda: nvml.nvmlDeviceGetUtilizationRates(card).gpu
    )
    # The first version of this query counts the driver's reserved memory as used. Only drivers
    # older than 510 lack the second.
    for version in (nvml.nvmlMemory_v2, None):
        if memory := _if_supported(nvml, partial(nvml.nvmlDeviceGetMemoryInfo, card, version)):
            reading.memory_used_mib = memory.used >> 20
            break
    reading.celsius = _if_supported(
        nvml, lambda: nvml.nvmlDeviceGetTemperature(card, nvml.NVML_TEMPERATURE_GPU)
    )
    reading.watts = _if_supported(nvml, lambda: nvml.nvmlDeviceGetPowerUsage(card) / 1000)
    counter = (nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC)
    reading.uncorrected_errors = _if_supported(
        nvml, lambda: nvml.nvmlDeviceGetTotalEccErrors(card, *counter)
    )
    if rows := _if_supported(nvml, lambda: nvml.nvmlDeviceGetRemappedRows(card)):
        reading.repair_pending, reading.repair_failed = bool(rows[2]), bool(rows[3])
    else:
        # Cards older than Ampere retire memory pages instead of remapping rows.
        reading.repair_pending = _if_supported(
            nvml, lambda: bool(nvml.nvmlDeviceGetRetiredPagesPendingStatus(card))
        )
    samples = _if_supported(nvml, lambda: nvml.nvmlDeviceGetVgpuUtilization(card, 0)) or []
    samples = sorted(samples, key=lambda sample: sample.timeStamp)
    load = {sample.vgpuInstance: sample.smUtil.uiVal for sample in samples}
    for instance in _if_supported(nvml, lambda: nvml.nvmlDeviceGetActiveVgpus(card)) or []:
        reading.guests.append(_guest(nvml, instance, load.get(instance)))
    # Each running vGPU is also listed as a process, so the host's own processes can be identified
    # only on a card that has no vGPU running.
    if not reading.guests:
        running = _if_supported(nvml, lambda: nvml.nvmlDeviceGetComputeRunningProcesses(card)) or []
        reading.processes = [process.pid for process in running]


def _guest(nvml: Any, vgpu: int, load: int | None) -> GuestHealth:
    return GuestHealth(
        vm_id=_if_supported(nvml, lambda: nvml.nvmlVgpuInstanceGetVmID(vgpu)[0]),
        utilisation_percent=load,
        memory_used_mib=_if_supported(nvml, lambda: nvml.nvmlVgpuInstanceGetFbUsage(vgpu) >> 20),
        licensed=_if_supported(
            nvml, lambda: bool(nvml.nvmlVgpuInstanceGetLicenseInfo(vgpu).isLicensed)
        ),
        driver=_if_supported(nvml, lambda: nvml.nvmlVgpuInstanceGetVmDriverVersion(vgpu)),
        device_id=_if_supported(nvml, lambda: nvml.nvmlVgpuInstanceGetMdevUUID(vgpu)),
    )
