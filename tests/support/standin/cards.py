"""The stand-in's cards, and the rules that their driver enforces."""

from dataclasses import dataclass, field
from uuid import uuid4

# Each MIG profile id has a name, the number of slots that it covers, and its legal start slots.
MIG_PROFILES = {
    19: ("1g.5gb", 1, range(7)),
    14: ("2g.10gb", 2, (0, 2, 4)),
    9: ("3g.20gb", 4, (0, 4)),
    0: ("7g.40gb", 8, (0,)),
}


@dataclass(frozen=True)
class Type:
    id: int
    name: str
    gib: int
    most: int
    starts: tuple = ()
    backing: int | None = None


@dataclass(frozen=True)
class Model:
    name: str
    product: str
    vram_mib: int
    functions: int
    types: tuple
    has_mig: bool = False


T4 = Model(
    "Tesla T4", "1eb8", 15360, 0, (Type(232, "GRID T4-4Q", 4, 4), Type(233, "GRID T4-8Q", 8, 2))
)
L40S = Model(
    "NVIDIA L40S",
    "26b9",
    46068,
    32,
    (
        Type(1146, "NVIDIA L40S-2B", 2, 24, tuple(s for s in range(48) if s % 6 in (0, 4))),
        Type(1150, "NVIDIA L40S-4Q", 4, 12, (0, 8, 12, 20, 24, 32, 36, 44)),
        Type(1155, "NVIDIA L40S-24Q", 24, 2, (0, 24)),
    ),
)
A100 = Model(
    "NVIDIA A100-PCIE-40GB",
    "20f1",
    40960,
    16,
    (
        Type(472, "GRID A100-20C", 20, 2),
        Type(474, "GRID A100-1-5C", 5, 7, backing=19),
        Type(475, "GRID A100-2-10C", 10, 3, backing=14),
        Type(476, "GRID A100-3-20C", 20, 2, backing=9),
        Type(478, "GRID A100-7-40C", 40, 1, backing=0),
    ),
    has_mig=True,
)
H200 = Model("NVIDIA H200", "2335", 143771, 32, (), has_mig=True)
RTX_PRO = Model(
    "NVIDIA RTX PRO 6000 Blackwell Server Edition",
    "2bb5",
    97887,
    48,
    (Type(1528, "NVIDIA RTX Pro 6000 Blackwell DC-48Q", 48, 2),),
)


@dataclass
class Vgpu:
    type: Type
    uuid: str | None
    instance: int | None
    params: str = ""
    # The first slot that it covers on a card with mixed sizes.
    placement: int | None = None


@dataclass
class Card:
    model: Model
    bus: int = 0x3B
    # How its virtual functions carry a vGPU, which on a real host depends on the kernel.
    vendor_vfio: bool = True
    audio: bool = False
    uuid: str = field(default_factory=lambda: f"GPU-{uuid4()}")
    mig: bool = False
    mig_pending: bool = False
    # True while a program such as DCGM has the card open.
    client: bool = False
    # False for NVIDIA's ordinary driver, which has no vGPU, no sriov-manage and no unbind lock.
    vgpu_driver: bool = True
    # From 570.86.15 a vGPU is placed when it is created. Before, that happened when it booted.
    driver_version: str = "580.65.06"
    # How long its virtual functions take to be bound after sriov-manage has returned.
    bind_seconds: float = 0
    # True if `nvidia-drm modeset=1` holds the card inside the kernel.
    drm_modeset: bool = False
    # True for Hopper and later, which forget MIG mode at a reboot.
    forgets_mig: bool = False
    # The addresses at the far ends of its NVLinks.
    links: tuple = ()

    def __post_init__(self):
        self.boot()

    def boot(self):
        self.mig = self.mig_pending
        self.drivers = {self.address: "nvidia"}
        if self.audio:
            self.drivers[f"0000:{self.bus:02x}:00.1"] = "snd_hda_intel"
        self.rebind(sriov=False)

    def rebind(self, *, sriov):
        self.sriov, self.mixed, self.scheduler, self.unbind_lock = sriov, False, 1, False
        # `vgpus` is keyed by virtual function, or by UUID on a card that has none. `instances` maps
        # each MIG instance's id to its profile and start slot.
        self.vgpus, self.instances, self.compute = {}, {}, set()
        # A `wedged` virtual function refuses every vGPU, until SR-IOV is turned off and on.
        self.wedged, self.seconds_until_bound = set(), self.bind_seconds if sriov else 0

    @property
    def address(self):
        return f"0000:{self.bus:02x}:00.0"

    @property
    def visible(self):
        return self.drivers[self.address] == "nvidia"

    @property
    def functions(self):
        numbers = range(4, 4 + self.model.functions) if self.sriov else ()
        return [f"0000:{self.bus:02x}:{n // 8:02x}.{n % 8}" for n in numbers]

    @property
    def types(self):
        """The vGPU types that the card lists in its present mode."""
        return [kind for kind in self.model.types if (kind.backing is not None) == self.mig]

    @property
    def places_at_creation(self):
        return self.driver_version >= "570.86.15"

    def free_placements(self, kind, moving=None):
        others = [v for v in self.vgpus.values() if v is not moving and v.placement is not None]
        taken = {v.placement + n for v in others for n in range(v.type.gib)}
        return [at for at in kind.starts if taken.isdisjoint(range(at, at + kind.gib))]

    def move_vgpu(self, vgpu, text):
        if not self.places_at_creation or int(text) not in self.free_placements(vgpu.type, vgpu):
            raise OSError(22, "Invalid argument")
        vgpu.placement = int(text)

    def free_instance(self, kind):
        used = {vgpu.instance for vgpu in self.vgpus.values()}
        fitting = (i for i, (profile, _) in self.instances.items() if profile == kind.backing)
        return next((i for i in fitting if i not in used), None)

    def room_for(self, kind):
        present = [vgpu.type for vgpu in self.vgpus.values()]
        if kind not in self.types:
            return 0
        if self.mig:
            return int(self.free_instance(kind) is not None)
        if self.mixed and self.places_at_creation:
            return len(self.free_placements(kind))
        if self.mixed:
            free = 48 - sum(other.gib for other in present)
            return min(free // kind.gib, len(kind.starts) - present.count(kind))
        return kind.most - len(present) if all(o.gib == kind.gib for o in present) else 0

    def available(self, parent, kind):
        if parent == self.address:
            return self.room_for(kind)
        return int(parent not in self.vgpus and self.room_for(kind) > 0)

    def add_vgpu(self, parent, kind, uuid=None):
        if parent in self.wedged or not self.available(parent, kind):
            raise OSError(5, "Input/output error")
        key = uuid if parent == self.address else parent
        vgpu = Vgpu(kind, uuid, self.free_instance(kind) if self.mig else None)
        if self.mixed and self.places_at_creation:
            vgpu.placement = self.free_placements(kind)[0]
        self.vgpus[key] = vgpu

    def add_instance(self, profile, start):
        """Adds a MIG instance and returns its id, or None if it does not fit.

        As on a real card, the ids are not sequential, and say nothing about the instance's slot.
        """
        _, size, starts = MIG_PROFILES[profile]
        taken = {at + n for p, at in self.instances.values() for n in range(MIG_PROFILES[p][1])}
        if start not in starts or taken & set(range(start, start + size)):
            return None
        instance = next(i for i in (13, 11, 12, 7, 8, 9, 10) if i not in self.instances)
        self.instances[instance] = (profile, start)
        return instance
