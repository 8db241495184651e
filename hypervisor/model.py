"""The values that cross the boundary of this package."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from hypervisor.helper.wire import whole_profile

LOCAL_URI = "local"
SIMULATED_URI = "simulated"
# Stand for the pools that a site makes for itself on a host. libvirt's names have no slash.
TINY_POOL, IMAGE_POOL = "/disks", "/images"
# Run in a guest before it is asked to shut down.
LINUX_HOOK = "/etc/bookables/before-shutdown"
WINDOWS_HOOK = r"C:\ProgramData\Bookables\before-shutdown.cmd"
GUEST_VNC_PORTS = range(5900, 6000)


class DomainState(StrEnum):
    MISSING = "missing"
    STOPPED = "stopped"
    STARTING = "starting"
    RUNNING = "running"
    PAUSED = "paused"
    STOPPING = "stopping"

    @property
    def is_off(self) -> bool:
        """Whether the domain certainly holds no device."""
        return self in (DomainState.MISSING, DomainState.STOPPED)


class Mode(StrEnum):
    EXCLUSIVE = "exclusive"
    TIME_SLICING = "time_slicing"
    MEMORY_SLICING = "memory_slicing"
    MIG = "mig"


@dataclass(frozen=True)
class DomainInfo:
    uuid: str
    name: str
    state: DomainState
    memory_mib: int = 0
    vcpus: int = 0
    # Ids of our devices in the domain's stored definition.
    device_ids: tuple[str, ...] = ()
    # True when a display of the domain listens on an address other than loopback.
    display_exposed: bool = False
    has_agent: bool = False
    address: str | None = None


@dataclass(frozen=True)
class ProfileOffer:
    name: str
    # How many fit on the empty card. None when the host cannot tell just now,
    # as when another profile occupies the card.
    seats: int | None
    vram_mib: int | None
    mode: Mode = Mode.TIME_SLICING
    # Where sizes can mix, a seat covers `size` slots from one of `starts`.
    size: int | None = None
    starts: tuple[int, ...] = ()
    # The most that one desktop can have, if the host tells.
    per_desktop: int | None = None


def whole_card(model: str, vram_mib: int | None) -> ProfileOffer:
    return ProfileOffer(whole_profile(model), 1, vram_mib, Mode.EXCLUSIVE)


@dataclass(frozen=True)
class Device:
    """One seat on a card. The caller chooses `id`, a UUID, so that creation can be repeated."""

    id: str
    card_uid: str
    profile: str
    # Its first slot, where sizes mix. On a time-sliced profile it asks for mixed-size mode.
    slot: int | None = None
    # The time-slicing policy to set if it is the card's first device. None leaves the host's.
    scheduler: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class CardInfo:
    # Stable within the host: the card's UUID where it has one, else its address and model.
    uid: str
    address: str
    model: str
    vram_mib: int | None
    mechanism: str
    simulated: bool
    profiles: tuple[ProfileOffer, ...]
    # Every device on the card, whoever made it.
    devices: tuple[Device, ...]
    # The mode that it is in, if the host tells.
    mode: Mode | None = None
    # Why it could not be read. Then only its identity can be trusted.
    problem: str | None = None
    # The uid that it had while its UUID was not known.
    slot_uid: str | None = None
    # By device id: the running domain that holds it, and the seconds since this site made it.
    holders: Mapping[str, str] = field(default_factory=dict)
    ages: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Inventory:
    memory_mib: int
    cards: tuple[CardInfo, ...]
    domains: tuple[DomainInfo, ...]
    # Why no card could be read, though libvirt answers. Then `cards` says nothing.
    problem: str | None = None
    # Whether that is only because the helper was at other work.
    busy: bool = False
    has_helper: bool = False
    # Its name tells whether it has a GPU built in.
    processor: str | None = None


@dataclass(frozen=True)
class BaseImage:
    """A volume in one of the host's storage pools. Overlays go into the same pool."""

    pool: str
    volume: str


@dataclass(frozen=True)
class Login:
    """What cloud-init sets up in a Linux guest."""

    hostname: str
    user: str
    password: str = field(repr=False)
    ssh_keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class DesktopSpec:
    uuid: str
    # Safe as a domain and file name; made by the caller, never by a user.
    domain_name: str
    # What the owner calls it. Any text.
    title: str
    memory_mib: int
    vcpus: int
    # None stands for the built-in tiny guest.
    image: BaseImage | None = None
    # A libvirt network, or None for no interface.
    network: str | None = None
    # None asks libvirt.
    image_format: str | None = None
    # Whether the tiny guest's kernel boots the image, as when it was made from that guest.
    tiny_image: bool = False
    # Where the disks go if there is no image.
    pool: str = TINY_POOL
    # With a TPM and Secure Boot.
    uefi: bool = False
    windows: bool = False
    # The system disk is never smaller than its image.
    disk_gib: int = 0
    data_gib: int = 0
    login: Login | None = None
    # True once the disk was made, so that a node that cannot see it does not make a blank one.
    has_disk: bool = False

    @property
    def pool_name(self) -> str:
        return self.image.pool if self.image else self.pool


@dataclass(frozen=True)
class HostConfig:
    name: str
    # A libvirt URI, LOCAL_URI or SIMULATED_URI. Hosts with one URI share their domains.
    uri: str
    # A folder that belongs to the site: simulated state and the tiny guest's disks go under it.
    state_dir: Path
    # Short and unique to the site, so that two sites can share a host.
    site_id: str
    # Simulated delays follow this clock.
    now: Callable[[], datetime]
    # One model name a card. A host with simulated cards reports only those.
    simulated_cards: tuple[str, ...] = ()
    # Reported in place of the machine's memory, on a host with simulated cards.
    simulated_memory_mib: int | None = None
    # "none", an ssh:// address or a program. None reaches the helper as libvirt is reached.
    helper: str | None = None
    # Whether a missing helper is a fault. If not, libvirt alone serves plain mediated devices.
    needs_helper: bool = False
    # Whether a vGPU that can draw the console does.
    gpu_display: bool = True
