"""NVIDIA's tools. Each change names its card, since without one they change every card."""

from __future__ import annotations

from hypervisor.helper import parsing
from hypervisor.helper.machine import Machine
from hypervisor.helper.wire import SCHEDULERS, Failure, NoRoom, Unreadable, VgpuType

SRIOV_MANAGE = "/usr/lib/nvidia/sriov-manage"
_BAD_ARGUMENT, _UNSUPPORTED, _NOT_FOUND = 2, 3, 6
_BUSY = ("unbindLock", "not initialized yet", "Timeout occurred in event processing")
_TRIES = 4


def list_gpus(machine: Machine) -> tuple[dict[str, parsing.Gpu], str]:
    """With the whole output, which says why a card is missing from it."""
    query = f"--query-gpu={parsing.GPU_FIELDS}"
    _, text = machine.run("nvidia-smi", query, "--format=csv,noheader,nounits")
    return parsing.gpus(text), text


class Tools:
    def __init__(self, machine: Machine, address: str) -> None:
        self._machine = machine
        self._address = address

    def gpu(self) -> parsing.Gpu:
        found, text = list_gpus(self._machine)
        if self._address not in found:
            raise Unreadable("nvidia-smi", text)
        return found[self._address]

    def types(self) -> list[VgpuType]:
        """Empty with a driver, or a card, that has no vGPU."""
        lacking = (_BAD_ARGUMENT, _UNSUPPORTED, _NOT_FOUND)
        status, text = self._smi(["vgpu"], "-s", "-v", allowed=lacking)
        return [] if status else parsing.supported_types(text)

    def state(self) -> dict[str, str]:
        return dict(parsing.pairs(self._smi([], "-q")[1]))

    def is_mixed(self) -> bool:
        return self.state().get("vGPU Heterogeneous Mode") == "Enabled"

    def set_mixed(self, on: bool) -> None:
        self._smi(["vgpu"], "-shm", str(int(on)))
        if self.is_mixed() != on:
            raise Failure(f"The card at {self._address} did not change its mixed-size mode.")

    def set_scheduler(self, policy: str) -> None:
        self._smi(["vgpu", "set-scheduler-state"], "-p", str(SCHEDULERS[policy]))

    def set_mig(self, on: bool) -> None:
        # It prints "All done." even when the change is only pending.
        _, text = self._smi([], "-mig", str(int(on)))
        if self.gpu().mig != on:
            raise Failure(
                f"The change of MIG mode on the card at {self._address} is only pending. Stop "
                f"what uses the card, or reboot the host. nvidia-smi said: {text.strip()}"
            )

    def placements(self) -> dict[int, tuple[int, list[int]]]:
        return parsing.placements(self._smi(["mig"], "-lgipp")[1])

    def instances(self) -> list[parsing.Instance]:
        return parsing.instances(self._smi(["mig"], "-lgi", allowed=(_NOT_FOUND,))[1])

    def create_instance(self, profile: int, start: int) -> None:
        try:
            self._smi(["mig"], "-cgi", f"{profile}:{start}", "-C")
        except Failure as error:
            if "Insufficient Resources" in str(error):
                raise NoRoom(str(error)) from error
            raise

    def destroy_instance(self, instance_id: int) -> None:
        for option in ("-dci", "-dgi"):
            self._smi(["mig"], option, "-gi", str(instance_id), allowed=(_NOT_FOUND,))

    def set_functions(self, on: bool) -> None:
        """Erases the card's MIG instances, mixed-size mode and scheduler."""
        for attempt in range(1, _TRIES + 1):
            status, text = self._machine.run(SRIOV_MANAGE, "-e" if on else "-d", self._address)
            busy = any(phrase in text for phrase in _BUSY)
            if not status and not busy:
                return
            if not busy or attempt == _TRIES:
                break
            self._machine.sleep(2)
        hint = " Stop DCGM and other monitoring of the card." if "unbindLock" in text else ""
        raise Failure(f"sriov-manage failed on {self._address}: {text.strip()}{hint}")

    def _smi(
        self, verb: list[str], *options: str, allowed: tuple[int, ...] = ()
    ) -> tuple[int, str]:
        command = ("nvidia-smi", *verb, "-i", self._address, *options)
        status, text = self._machine.run(*command)
        if status and status not in allowed:
            raise Failure(
                f"`{' '.join(command)}` ended with status {status}: {text.strip()[:2000]}"
            )
        return status, text
