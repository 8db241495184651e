"""Lets tests inject faults and outside events into one simulated host.

They are kept in the shared store, so every process of the site sees them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from hypervisor.model import SIMULATED_URI, Device, HostConfig
from hypervisor.simulated.store import Domain, Fault, State, Store


class FaultInjector:
    """Faults of cards work on any host with simulated cards. The others need simulated domains."""

    def __init__(self, config: HostConfig) -> None:
        self._config = config
        self._store = Store(config)

    def set_unreachable(self, unreachable: bool) -> None:
        with self._store.open() as state:
            state.set_fault(Fault.UNREACHABLE, self._config.simulated_as, unreachable)

    def set_hung(self, hung: bool) -> None:
        """While the host hangs, calls to it wait, and never time out."""
        with self._store.open() as state:
            state.set_fault(Fault.HUNG, self._config.simulated_as, hung)

    def fail_create(self, card_uid: str, times: int = 1) -> None:
        with self._store.open() as state:
            state.set_fault(Fault.FAIL_CREATE, card_uid, times)

    def fail_remove(self, card_uid: str, times: int = 1) -> None:
        with self._store.open() as state:
            state.set_fault(Fault.FAIL_REMOVE, card_uid, times)

    def add_foreign_device(self, card_uid: str, profile: str) -> Device:
        """Adds a device that the site did not create."""
        device = Device(str(uuid4()), card_uid, profile)
        with self._store.open() as state:
            state.add_device(self._config.simulated_as, device)
        return device

    def link(self, *card_uids: str) -> None:
        """Joins these cards into one NVLink group, and takes them out of any other."""
        self.unlink(*card_uids)
        group = dict.fromkeys(card_uids, sorted(card_uids))
        self._store.set_nvlink_groups(self._store.nvlink_groups() | group)

    def unlink(self, *card_uids: str) -> None:
        """Breaks up the NVLink groups of these cards."""
        groups = self._store.nvlink_groups().items()
        kept = {uid: group for uid, group in groups if set(group).isdisjoint(card_uids)}
        self._store.set_nvlink_groups(kept)

    def ignore_shutdown(self, uuid: str) -> None:
        with self._domains() as state:
            state.set_fault(Fault.IGNORE_SHUTDOWN, uuid, True)

    def slow_start(self, uuid: str, seconds: float) -> None:
        """Makes the next start time out, and keeps the domain in STARTING for this long."""
        with self._domains() as state:
            state.set_fault(Fault.SLOW_START, uuid, seconds)

    def fail_start(self, uuid: str, times: int = 1) -> None:
        with self._domains() as state:
            state.set_fault(Fault.FAIL_START, uuid, times)

    def power_off(self, uuid: str) -> None:
        """Simulates a guest that turns itself off."""
        with self._domains() as state:
            state.power_off(state.require_domain(uuid))

    def power_on(self, uuid: str) -> None:
        """Simulates someone starting the domain by hand."""
        with self._domains() as state:
            domain = state.require_domain(uuid)
            if domain.node is None:
                state.power_on(domain, self._config.simulated_as)

    def undefine(self, uuid: str) -> None:
        """Simulates someone stopping and deleting the domain by hand."""
        with self._domains() as state:
            state.remove_domain(uuid)

    def add_foreign_domain(self, name: str, uuid: str | None = None) -> str:
        """Defines a powered-off domain that the site did not create, and returns its UUID."""
        domain = Domain(uuid or str(uuid4()), name, memory_mib=4096, vcpus=2, foreign=True)
        with self._domains() as state:
            state.add_domain(domain)
        return domain.uuid

    def hold_device(self, name: str, device: Device) -> str:
        """Starts a domain that the site did not create on the device, and returns its UUID."""
        domain = Domain(str(uuid4()), name, 4096, 2, foreign=True, device_ids=[device.id])
        with self._domains() as state:
            state.add_domain(domain)
            state.power_on(domain, self._config.simulated_as)
        return domain.uuid

    def reboot(self) -> None:
        """Simulates a reboot, which removes the host's devices and turns off its domains."""
        with self._domains() as state:
            lost = state.remove_devices_of(self._config.simulated_as)
            for domain in state.domains():
                if domain.node == self._config.simulated_as or lost.intersection(domain.device_ids):
                    state.power_off(domain)

    def start_count(self, uuid: str) -> int:
        """Returns how often the domain was started, whether by the site or by someone else."""
        with self._domains() as state:
            return state.start_count(uuid)

    @contextmanager
    def _domains(self) -> Iterator[State]:
        if self._config.uri != SIMULATED_URI:
            raise ValueError(f"The domains of {self._config.name} are real, not simulated.")
        with self._store.open() as state:
            yield state
