"""The data classes and constants that this package shares with its callers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from hypervisor.helper.protocol import whole_profile

LOCAL_URI = "local"
SIMULATED_URI = "simulated"
# These names stand for the two pools that a site creates for itself on a host. They cannot clash
# with a real pool, because libvirt allows no slash in a pool's name.
TINY_POOL, IMAGE_POOL = "/disks", "/images"
# This name stands for a network that a site creates for itself on a host, and that leads nowhere.
PRIVATE_NETWORK = "bookables-private"
# The shutdown hook is a script that is run in a guest before the guest is asked to shut down.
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
        """Tells whether the domain is stopped or missing, and so certainly holds no device."""
        return self in (DomainState.MISSING, DomainState.STOPPED)


class Mode(StrEnum):
    """The way in which a card is divided. A card is in one mode at a time."""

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
    # The ids of the devices that Bookables put in the domain's stored definition.
    device_ids: tuple[str, ...] = ()
    # True when a display of the domain listens on an address other than loopback.
    display_exposed: bool = False
    has_agent: bool = False
    address: str | None = None


@dataclass(frozen=True)
class ProfileOffer:
    """A profile that a card supports, with its number of seats and where they can be placed."""

    name: str
    # How many devices of this profile fit on the empty card. It is None when the host cannot tell
    # at present, for example while another profile occupies the card.
    seats: int | None
    vram_mib: int | None
    mode: Mode = Mode.TIME_SLICING
    # On a card that can mix sizes, a device covers `size` slots, beginning at one of `starts`.
    size: int | None = None
    starts: tuple[int, ...] = ()
    # The most devices of this profile that one desktop can have, if the host reports it.
    per_desktop: int | None = None


def mig_slices(model: str) -> int:
    """Returns how many compute slices a card of this model has in MIG mode."""
    fewer = {r"\bA30\b|RTX PRO 6000": 4, r"RTX PRO (5000|4500)": 2}
    return next((count for name, count in fewer.items() if re.search(name, model.upper())), 7)


def whole_card(model: str, vram_mib: int | None) -> ProfileOffer:
    """Returns the profile that passes a whole card of this model through to a domain."""
    return ProfileOffer(whole_profile(model), 1, vram_mib, Mode.EXCLUSIVE)


@dataclass(frozen=True)
class Device:
    """A vGPU, MIG instance or passed-through card.

    The caller chooses `id`, a UUID, so that creating the device is safe to repeat.
    """

    id: str
    card_uid: str
    profile: str
    # The first slot that the device covers, where sizes can mix. Giving a slot for a time-sliced
    # profile puts the card in mixed-size mode.
    slot: int | None = None
    # The time-slicing policy to set if this is the card's first device. None keeps the present one.
    scheduler: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class CardInfo:
    """One card as its host reports it, with its profiles and its present devices."""

    # A lasting id within the host: the card's UUID if it has one, else its address and model.
    uid: str
    address: str
    model: str
    vram_mib: int | None
    mechanism: str
    simulated: bool
    profiles: tuple[ProfileOffer, ...]
    # Every device on the card, including those that this site did not create.
    devices: tuple[Device, ...]
    # The card's present mode, if the host reports it.
    mode: Mode | None = None
    # Why the card could not be read. If this is set, only the card's identity can be trusted.
    problem: str | None = None
    # The uid, made from its address, that the card has whenever its UUID is not known.
    slot_uid: str | None = None
    # Both are keyed by device id. `holders` names the running domain that holds a device, and
    # `ages` gives the seconds since this site created it.
    holders: Mapping[str, str] = field(default_factory=dict)
    ages: Mapping[str, float] = field(default_factory=dict)
    # The sorted uids of the cards that NVLink joins into one group with this card, its own
    # included. It is empty for a card that has no link.
    nvlink_group: tuple[str, ...] = ()


@dataclass(frozen=True)
class Inventory:
    """A host's memory, cards and domains at one moment."""

    memory_mib: int
    cards: tuple[CardInfo, ...]
    domains: tuple[DomainInfo, ...]
    # Why the cards could not be read although libvirt answers. If this is set, an empty `cards`
    # does not mean that the host has none.
    problem: str | None = None
    # True if the problem is only that the host helper was busy with other calls.
    busy: bool = False
    has_helper: bool = False
    # The processor's name, from which the site can tell whether it has a built-in GPU.
    processor: str | None = None


@dataclass(frozen=True)
class BaseImage:
    """A volume in one of the host's storage pools. Desktops' overlays on it go in the same pool."""

    pool: str
    volume: str


@dataclass(frozen=True)
class SiteAccess:
    """What a guest's services must accept, so that the site can get in on its owner's behalf."""

    ssh_public_key: str
    app_token: str = field(repr=False)
    # This lets a teacher watch the streamed desktop, but not control it.
    viewer_token: str = field(repr=False)


@dataclass(frozen=True)
class Login:
    """The host name and user account that a guest sets up from its seed disk."""

    hostname: str
    user: str
    password: str = field(repr=False)
    ssh_keys: tuple[str, ...] = ()
    site_access: SiteAccess | None = None


@dataclass(frozen=True)
class DesktopSpec:
    """Everything that a host needs to create a desktop's disks and domain."""

    uuid: str
    # The site generates this name, so it is safe as a domain name and as a file name.
    domain_name: str
    # The name that the owner chose, which can be any text.
    title: str
    memory_mib: int
    vcpus: int
    # The image behind the system disk. None stands for the built-in tiny guest.
    image: BaseImage | None = None
    # A libvirt network, PRIVATE_NETWORK, or None for no interface.
    network: str | None = None
    # The image's format. If it is None, the format that libvirt detects is used.
    image_format: str | None = None
    # True if the image was saved from the tiny guest, and so boots with that guest's kernel.
    tiny_image: bool = False
    # The pool for the disks of a desktop that has no image.
    pool: str = TINY_POOL
    # A UEFI desktop also gets a TPM.
    uefi: bool = False
    windows: bool = False
    # The system disk is never smaller than its image.
    disk_gib: int = 0
    data_gib: int = 0
    login: Login | None = None
    # True once the system disk has been created. A host that cannot find the disk then fails, and
    # does not create a blank one.
    has_disk: bool = False
    # True if the system disk rests on no image, because it was installed from a CD or imported.
    standalone: bool = False
    # `volumes` explains these numbers.
    system_serial: int = 0
    data_serial: int = 0
    secure_boot: bool = True
    # These emulated devices are slower than virtio's, but need no drivers.
    sata: bool = False
    e1000: bool = False
    # What each CD drive holds. None is an empty drive.
    discs: tuple[BaseImage | None, ...] = ()
    boot_from_disc: bool = False
    # Whether the guest is kept apart from the other guests on its network.
    isolated: bool = False

    @property
    def is_tiny(self) -> bool:
        return not self.standalone and (self.image is None or self.tiny_image)

    @property
    def pool_name(self) -> str:
        return self.image.pool if self.image else self.pool


@dataclass(frozen=True)
class HostConfig:
    """How to connect to one host, and on behalf of which site."""

    name: str
    # A libvirt URI, LOCAL_URI or SIMULATED_URI. Hosts with the same URI have the same domains.
    uri: str
    # A folder that belongs to the site: simulated state and the tiny guest's disks go under it.
    state_dir: Path
    # A short id that marks what this site creates, so that two sites can share a host.
    site_id: str
    # Simulated delays follow this clock.
    now: Callable[[], datetime]
    # The model name of each simulated card. A host that has any reports no real cards.
    simulated_cards: tuple[str, ...] = ()
    # A host with simulated cards reports this much memory in place of its real memory.
    simulated_memory_mib: int | None = None
    # How to call the host helper: "none", an ssh:// address, or a program's path. With None, it is
    # called locally or over SSH, as `uri` implies.
    helper: str | None = None
    # If true, a missing helper is an error. If false, a host without one falls back on libvirt,
    # which can create only plain mediated devices.
    needs_helper: bool = False
    # If true, the console shows the vGPU's own display wherever the vGPU has one.
    gpu_display: bool = True
    # What identifies the host's simulated cards and their state, if that is not its name.
    simulation_key: str | None = None

    @property
    def simulated_as(self) -> str:
        return self.simulation_key or self.name
