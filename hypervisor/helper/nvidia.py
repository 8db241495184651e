"""Runs NVIDIA's programs `nvidia-smi` and `sriov-manage`."""

from __future__ import annotations

from hypervisor.helper import parsing
from hypervisor.helper.host_os import HostOS
from hypervisor.helper.protocol import SCHEDULERS, HelperError, NoRoom, UnexpectedOutput, VgpuType

SRIOV_MANAGE = "/usr/lib/nvidia/sriov-manage"
_BAD_ARGUMENT, _UNSUPPORTED, _NOT_FOUND = 2, 3, 6
_BUSY_PHRASES = ("unbindLock", "not initialized yet", "Timeout occurred in event processing")
_MAX_ATTEMPTS = 4


def list_gpus(host: HostOS) -> tuple[dict[str, parsing.Gpu], str]:
    """Returns the GPUs by address, and nvidia-smi's output, which says why a card is missing."""
    query = f"--query-gpu={parsing.GPU_FIELDS}"
    _, text = host.run("nvidia-smi", query, "--format=csv,noheader,nounits")
    return parsing.gpus(text), text


class NvidiaTools:
    """Runs the programs for one card. Without a card's address they would change every card."""

    def __init__(self, host: HostOS, address: str) -> None:
        self._host = host
        self._address = address

    def gpu(self) -> parsing.Gpu:
        found, text = list_gpus(self._host)
        if self._address not in found:
            raise UnexpectedOutput("nvidia-smi", text)
        return found[self._address]

    def types(self) -> list[VgpuType]:
        """Returns the card's vGPU types. There are none if the card or its driver lacks vGPU."""
        no_vgpu_statuses = (_BAD_ARGUMENT, _UNSUPPORTED, _NOT_FOUND)
        status, text = self._smi(["vgpu"], "-s", "-v", allowed=no_vgpu_statuses)
        return [] if status else parsing.supported_types(text)

    def state(self) -> dict[str, str]:
        return dict(parsing.pairs(self._smi([], "-q")[1]))

    def is_mixed(self) -> bool:
        return self.state().get("vGPU Heterogeneous Mode") == "Enabled"

    def set_mixed(self, on: bool) -> None:
        self._smi(["vgpu"], "-shm", str(int(on)))
        if self.is_mixed() != on:
            raise HelperError(f"The card at {self._address} did not change its mixed-size mode.")

    def set_scheduler(self, policy: str) -> None:
        self._smi(["vgpu", "set-scheduler-state"], "-p", str(SCHEDULERS[policy]))

    def set_mig(self, on: bool) -> None:
        # nvidia-smi prints "All done." even if the change is only pending, so the mode is read
        # back.
        _, text = self._smi([], "-mig", str(int(on)))
        if self.gpu().mig != on:
            raise HelperError(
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
        except HelperError as error:
            if "Insufficient Resources" in str(error):
                raise NoRoom(str(error)) from error
            raise

    def destroy_instance(self, instance_id: int) -> None:
        for option in ("-dci", "-dgi"):
            self._smi(["mig"], option, "-gi", str(instance_id), allowed=(_NOT_FOUND,))

    def set_sriov(self, on: bool) -> None:
        """Turns SR-IOV on or off, which erases the MIG instances, mixed-size mode and scheduler."""
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            status, text = self._host.run(SRIOV_MANAGE, "-e" if on else "-d", self._address)
            busy = any(phrase in text for phrase in _BUSY_PHRASES)
            if not status and not busy:
                return
            if not busy or attempt == _MAX_ATTEMPTS:
                break
            self._host.sleep(2)
        hint = " Stop DCGM and other monitoring of the card." if "unbindLock" in text else ""
        raise HelperError(f"sriov-manage failed on {self._address}: {text.strip()}{hint}")

    def _smi(
        self, verb: list[str], *options: str, allowed: tuple[int, ...] = ()
    ) -> tuple[int, str]:
        """Runs nvidia-smi. Raises `HelperError` on a failing status that is not in `allowed`."""
        command = ("nvidia-smi", *verb, "-i", self._address, *options)
        status, text = self._host.run(*command)
        if status and status not in allowed:
            raise HelperError(
                f"`{' '.join(command)}` ended with status {status}: {text.strip()[:2000]}"
            )
        return status, text
