"""Runs NVIDIA's program `nvidia-smi`.

It often ends with status 0 after doing nothing, so every change is read back from the card.
"""

from __future__ import annotations

from hypervisor.helper import monitors, parsing
from hypervisor.helper.host_os import HostOS
from hypervisor.helper.protocol import SCHEDULERS, HelperError, NoRoom, UnexpectedOutput, VgpuType

_BAD_ARGUMENT, _UNSUPPORTED, _NOT_FOUND = 2, 3, 6
_NO_VGPU_STATUSES = (_BAD_ARGUMENT, _UNSUPPORTED, _NOT_FOUND)


def has_vgpu_driver(host: HostOS) -> bool:
    return "nvidia_vgpu_vfio" in host.entries("/sys/module")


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
        status, text = self._smi(["vgpu"], "-s", "-v", allowed=_NO_VGPU_STATUSES)
        return [] if status else parsing.supported_types(text)

    def state(self) -> dict[str, str]:
        return dict(parsing.pairs(self._smi([], "-q")[1]))

    def is_mixed(self) -> bool:
        return self.state().get("vGPU Heterogeneous Mode") == "Enabled"

    def set_mixed(self, on: bool) -> None:
        _, text = self._smi(["vgpu"], "-shm", str(int(on)))
        if self.is_mixed() != on:
            raise _unchanged(self._address, "did not change its mixed-size mode", text)

    def scheduler(self) -> str | None:
        """Returns the time-slicing policy, or None if the driver does not name one that we know."""
        said = dict(parsing.pairs(self._run(["vgpu"], "-ss")[1])).get("Scheduler Policy", "")
        policy = said.lower().replace(" ", "_")
        return policy if policy in SCHEDULERS else None

    def set_scheduler(self, policy: str) -> None:
        if self.scheduler() == policy:
            return
        _, text = self._smi(["vgpu", "set-scheduler-state"], "-p", str(SCHEDULERS[policy]))
        if (found := self.scheduler()) not in (policy, None):
            raise _unchanged(self._address, f"still has the {found} scheduler", text)

    def set_mig(self, on: bool) -> None:
        # nvidia-smi prints "All done." even if the change is only pending.
        _, text = self._smi([], "-mig", str(int(on)))
        if self.gpu().mig != on:
            raise HelperError(
                f"The change of MIG mode on the card at {self._address} is only pending. "
                f"{monitors.ADVICE} Or reboot the host. nvidia-smi said: {text.strip()}"
            )

    def placements(self) -> dict[int, tuple[int, list[int]]]:
        return parsing.placements(self._smi(["mig"], "-lgipp")[1])

    def instances(self) -> list[parsing.Instance]:
        return parsing.instances(self._smi(["mig"], "-lgi", allowed=(_NOT_FOUND,))[1])

    def create_instance(self, profile: int, start: int) -> None:
        status, text = self._run(["mig"], "-cgi", f"{profile}:{start}", "-C")
        if "Insufficient Resources" in text:
            raise NoRoom(f"The card at {self._address} has no room: {text.strip()}")
        if status or not any((i.profile, i.start) == (profile, start) for i in self.instances()):
            raise _unchanged(self._address, "did not make the MIG instance", text)

    def destroy_instance(self, instance_id: int) -> None:
        refusal = self._destroy_instance(instance_id)
        if refusal and "In use" in refusal:
            # A monitor that collects an instance's figures keeps it open.
            with monitors.paused(self._host):
                refusal = self._destroy_instance(instance_id)
        if refusal is not None:
            hint = f" {monitors.ADVICE}" if "In use" in refusal else ""
            raise _unchanged(self._address, f"still has MIG instance {instance_id}", refusal + hint)

    def _destroy_instance(self, instance_id: int) -> str | None:
        """Returns what nvidia-smi said if the instance is still there afterwards, or else None."""
        said = [self._run(["mig"], o, "-gi", str(instance_id))[1].strip() for o in ("-dci", "-dgi")]
        return " ".join(said) if any(i.id == instance_id for i in self.instances()) else None

    def _run(self, verb: list[str], *options: str) -> tuple[int, str]:
        return self._host.run("nvidia-smi", *verb, "-i", self._address, *options)

    def _smi(
        self, verb: list[str], *options: str, allowed: tuple[int, ...] = ()
    ) -> tuple[int, str]:
        """Runs nvidia-smi. Raises `HelperError` on a failing status that is not in `allowed`."""
        status, text = self._run(verb, *options)
        if status and status not in allowed:
            command = " ".join(("nvidia-smi", *verb, "-i", self._address, *options))
            raise HelperError(f"`{command}` ended with status {status}: {text.strip()[:2000]}")
        return status, text


def _unchanged(address: str, what: str, said: str) -> HelperError:
    return HelperError(f"The card at {address} {what}. nvidia-smi said: {said.strip()[:2000]}")
