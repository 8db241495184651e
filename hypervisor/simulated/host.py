"""A host whose domains and cards are both simulated."""

import socket
from collections.abc import Mapping, Sequence
from typing import Any

from hypervisor.errors import DomainActive, HostError, OutcomeUnknown
from hypervisor.gpu.simulated import SimulatedCards
from hypervisor.helper.guest_address import Endpoint
from hypervisor.helper.protocol import CardHealth, CardSettings, Finding
from hypervisor.model import (
    BaseImage,
    DesktopSpec,
    Device,
    DomainInfo,
    DomainState,
    HostConfig,
    Inventory,
)
from hypervisor.needs import HostNeeds
from hypervisor.simulated.images import SimulatedImages
from hypervisor.simulated.store import Domain, Fault, Store
from hypervisor.volumes import VolumeKind, name_prefix, volume_name

DEFAULT_MEMORY_MIB = 1024 * 1024


class SimulatedHost:
    """Implements `Host` on the shared store. All simulated hosts of a site see the same domains."""

    def __init__(self, config: HostConfig) -> None:
        self._config = config
        self._store = Store(config)
        self._store.require_reachable()
        self._cards = SimulatedCards(config, self._holder_of)
        self.images = SimulatedImages(config)

    def inventory(self) -> Inventory:
        now = self._now()
        with self._store.open_if_reachable() as state:
            domains = state.infos(now)
        return Inventory(
            memory_mib=self._config.simulated_memory_mib or DEFAULT_MEMORY_MIB,
            cards=tuple(self._cards.cards()),
            domains=domains,
        )

    def health(self) -> Sequence[CardHealth]:
        return ()

    def check(self, needs: HostNeeds | None = None) -> Sequence[Finding]:
        return [Finding("cards", f"{len(self._cards.cards())} simulated, as are the desktops.")]

    def bundle(self) -> dict[str, Any]:
        return {}

    def card_settings(self, uid: str) -> CardSettings | None:
        """Returns None, because a simulated card's mode follows from its devices."""
        return None

    def restore_card_settings(self, uid: str, settings: CardSettings) -> None:
        """Does nothing, because a simulated card has no settings."""

    def avoid_function(self, device_id: str) -> None:
        """Does nothing, because a simulated card has no virtual functions."""

    def create_device(self, device: Device) -> None:
        self._cards.create(device)

    def remove_device(self, device: Device) -> None:
        self._cards.remove(device)

    def missing_disks(self, uuid: str) -> Sequence[str]:
        """Returns nothing, because a simulated domain has no disk files that it could lose."""
        with self._store.open_if_reachable() as state:
            state.require_domain(uuid)
        return ()

    def domain(self, uuid: str) -> DomainInfo:
        with self._store.open_if_reachable() as state:
            domain = state.domain(uuid)
        return domain.info(self._now()) if domain else DomainInfo(uuid, "", DomainState.MISSING)

    def create_desktop(self, spec: DesktopSpec) -> None:
        with self._store.open_if_reachable() as state:
            if existing := state.domain(spec.uuid):
                _require_ours(existing)
            else:
                state.add_domain(Domain(spec.uuid, spec.domain_name, spec.memory_mib, spec.vcpus))
        self._ensure_disks(spec)

    def resize_desktop(self, spec: DesktopSpec) -> None:
        with self._store.open_if_reachable() as state:
            domain = state.require_domain(spec.uuid)
            _require_ours(domain)
            domain.memory_mib, domain.vcpus = spec.memory_mib, spec.vcpus
            state.save(domain)
        self._ensure_disks(spec)

    def backing_path(self, spec: DesktopSpec) -> str | None:
        """Returns None, because a simulated disk rests on no other file."""
        return None

    def save_tpm(self, uuid: str) -> None:
        """Does nothing, because a simulated domain has no TPM."""

    def delete_desktop(self, spec: DesktopSpec, *, keep_data: bool = False) -> None:
        self.release_desktop(spec.uuid)
        if keep_data:
            self.images.delete(self._volume(spec, VolumeKind.SYSTEM, spec.system_serial))
        else:
            self.images.delete_all(spec.pool_name, name_prefix(self._config.site_id, spec.uuid))

    def release_desktop(self, uuid: str, *, stale: bool = False) -> None:
        with self._store.open_if_reachable() as state:
            if domain := state.domain(uuid):
                _require_ours(domain)
                _require_off(domain)
                state.remove_domain(uuid)

    def attach(self, uuid: str, devices: Sequence[Device]) -> None:
        wanted = [device.id for device in devices]
        with self._store.open_if_reachable() as state:
            domain = state.require_domain(uuid)
            if sorted(domain.device_ids) == sorted(wanted):
                return
            _require_off(domain)
            self._cards.guest_devices(devices)
            domain.device_ids = wanted
            state.save(domain)

    def detach(self, uuid: str) -> None:
        with self._store.open_if_reachable() as state:
            domain = state.domain(uuid)
            if domain and domain.device_ids:
                _require_off(domain)
                domain.device_ids = []
                state.save(domain)

    def start(self, uuid: str) -> None:
        now = self._now()
        with self._store.open_if_reachable() as state:
            domain = state.require_domain(uuid)
            if domain.node is None:
                if state.consume_fault(Fault.FAIL_START, uuid):
                    raise HostError(f"Domain {domain.name} failed to start (simulated).")
                delay = state.fault(Fault.SLOW_START, uuid)
                state.power_on(domain, self._config.simulated_as, now + delay if delay else None)
                state.set_fault(Fault.SLOW_START, uuid, 0)
        if domain.state(now) is DomainState.STARTING:
            raise OutcomeUnknown(f"Domain {domain.name} has not finished starting.")

    def request_shutdown(self, uuid: str) -> None:
        now = self._now()
        with self._store.open_if_reachable() as state:
            domain = state.domain(uuid)
            # A guest that is still starting would not receive the request.
            if (
                domain
                and domain.state(now) is DomainState.RUNNING
                and not state.fault(Fault.IGNORE_SHUTDOWN, uuid)
            ):
                state.power_off(domain)

    def force_off(self, uuid: str) -> None:
        with self._store.open_if_reachable() as state:
            if domain := state.domain(uuid):
                state.power_off(domain)

    def open_console(self, uuid: str) -> socket.socket:
        raise HostError("This desktop is simulated, so it has no display.")

    def open_guest_vnc(self, uuid: str, port: int) -> socket.socket:
        return self.open_console(uuid)

    def guest_endpoint(self, uuid: str, port: int) -> Endpoint:
        raise HostError("This desktop is simulated, so there is no guest to connect to.")

    def show_message(self, uuid: str, text: str) -> bool:
        """Returns False, because a simulated desktop has no guest agent."""
        return False

    def start_hook(self, uuid: str, seconds: int) -> int | None:
        return None

    def hook_is_running(self, uuid: str, pid: int) -> bool:
        return False

    def devices_in_guest(self, uuid: str) -> Mapping[str, str]:
        raise HostError("This desktop is simulated, so there is no guest to ask.")

    def close(self) -> None:
        """Does nothing, because no connection stays open between calls."""

    def _ensure_disks(self, spec: DesktopSpec) -> None:
        self.images.ensure(self._volume(spec, VolumeKind.SYSTEM, spec.system_serial))
        if spec.data_gib:
            self.images.ensure(self._volume(spec, VolumeKind.DATA, spec.data_serial))

    def _volume(self, spec: DesktopSpec, kind: VolumeKind, serial: int) -> BaseImage:
        return BaseImage(spec.pool_name, volume_name(self._config.site_id, spec.uuid, kind, serial))

    def _holder_of(self, device_id: str) -> str | None:
        with self._store.open_if_reachable() as state:
            return state.holder_of(device_id)

    def _now(self) -> float:
        return self._config.now().timestamp()


def _require_ours(domain: Domain) -> None:
    if domain.foreign:
        raise HostError(f"Domain {domain.name} was not created by this site.")


def _require_off(domain: Domain) -> None:
    if domain.node is not None:
        raise DomainActive(f"Domain {domain.name} must be powered off first.")
