"""The stand-in's nvidia-smi, sriov-manage and NVML."""

from types import SimpleNamespace

from tests.support.standin.cards import MIG_PROFILES

IN_USE = (19, "In use by another client")


def sriov_manage(card, option):
    if card.client or (card.vgpus and option == "-d"):
        return 1, f"Cannot obtain unbindLock for {card.address}"
    if card.sriov != (option == "-e"):
        card.rebind(sriov=option == "-e")
    return 0, f"{'Enabling' if card.sriov else 'Disabling'} VFs on {card.address}"


def nvidia_smi(cards, words):
    visible = [card for card in cards if card.visible]
    if words[0].startswith("--query-gpu="):
        fields = words[0].partition("=")[2].split(",")
        rows = [", ".join(_fields(card)[name] for name in fields) for card in visible]
        return (0, "\n".join(rows) + "\n") if rows else (6, "No devices were found")
    if words == ["nvlink", "-R"]:
        return 0, "".join(_links(card, visible) for card in visible)
    assert "-i" in words, "without -i it would change every card"
    at = words.index("-i")
    card = next((card for card in visible if card.address == words[at + 1]), None)
    if card is None:
        return 6, "No devices were found"
    match words[:at] + words[at + 2 :]:
        case ["-q"]:
            mixes = any(kind.starts for kind in card.model.types)
            host_mode = "SR-IOV" if card.model.functions else "Non SR-IOV"
            return 0, _block(
                card,
                ("Host VGPU Mode", host_mode if card.vgpu_driver else "N/A"),
                ("Heterogeneous Time-Slice Sizes", "Supported" if mixes else "Not Supported"),
                ("vGPU Heterogeneous Mode", "Enabled" if card.mixed else "Disabled"),
            )
        case ["vgpu", *_] if not card.vgpu_driver:
            return 0, "No supported devices in vGPU mode\n"
        case ["vgpu", "-ss"]:
            policy = {1: "Best Effort", 2: "Equal Share", 3: "Fixed Share"}[card.scheduler]
            return 0, _block(card, ("Scheduler Policy", policy))
        case ["vgpu", "-s", "-v"]:
            return 0, _block(card, *(pair for kind in card.types for pair in _about(kind)))
        case ["vgpu", "-shm", value]:
            if card.vgpus or not card.sriov or (value == "1" and card.scheduler == 3):
                return IN_USE
            card.mixed = value == "1"
        case ["vgpu", "set-scheduler-state", "-p", value]:
            if card.vgpus or (value == "3" and card.mixed):
                return IN_USE
            card.scheduler = int(value)
        case ["-mig", value]:
            if card.sriov or card.instances:
                return IN_USE
            card.mig_pending = value == "1"
            if card.client:
                return 0, "Warning: MIG mode is in pending enable state\nAll done."
            card.mig = card.mig_pending
        case ["mig", *options] if card.mig or (options == ["-lgipp"] and card.model.has_mig):
            return _mig(card, options)
        case ["mig", *_]:
            return 0, "No MIG-enabled devices found.\n"
        case other:
            raise AssertionError(f"nvidia-smi was not expected to get {other}")
    return 0, "All done."


def _links(card, visible):
    """A link is down while a card at either end is in MIG mode, or is passed through."""
    ready = {other.address for other in visible if not other.mig}
    far_ends = [address for address in card.links if {address, card.address} <= ready]
    lines = [
        f"\t Link {n}: Remote Device 0000{address.upper()}: Link {n}\n"
        for n, address in enumerate(far_ends)
    ]
    return f"GPU {visible.index(card)}: {card.model.name} (UUID: {card.uuid})\n{''.join(lines)}"


def _fields(card):
    def state(on):
        return ("Enabled" if on else "Disabled") if card.model.has_mig else "[N/A]"

    return {
        "uuid": card.uuid,
        "pci.bus_id": f"0000{card.address.upper()}",
        "name": card.model.name,
        "memory.total": str(card.model.vram_mib),
        "mig.mode.current": state(card.mig),
        "mig.mode.pending": state(card.mig_pending),
        "driver_version": card.driver_version,
    }


def _block(card, *pairs):
    lines = [f"        {key:<34}: {value}" for key, value in pairs]
    return "\n".join([f"GPU 0000{card.address.upper()}", *lines, ""])


def _about(kind):
    return [
        ("vGPU Type ID", hex(kind.id)),
        ("Name", kind.name),
        ("GPU Instance Profile ID", "N/A" if kind.backing is None else kind.backing),
        ("Max Instances", kind.most),
        ("Max Instances Per VM", 1 if kind.name[-1] == "B" or kind.backing is not None else 16),
        ("FB Memory", f"{kind.gib * 1024} MiB"),
        ("Placement Size", kind.gib if kind.starts else "N/A"),
        ("Heterogeneous Placement IDs", " ".join(map(str, kind.starts)) or "N/A"),
    ]


def _mig(card, options):
    match options:
        case ["-lgipp"]:
            return 0, "\n".join(
                f"GPU  0 Profile ID {key:>2} Placement{'s' if len(at) > 1 else ' '}: "
                f"{{{','.join(map(str, at))}}}:{size}"
                for key, (_, size, at) in MIG_PROFILES.items()
            )
        case ["-lgi"] if card.instances:
            rows = [
                f"|   0  MIG {MIG_PROFILES[p][0]:<12}{p:>3}{key:>9}{at:>11}:{MIG_PROFILES[p][1]}  |"
                for key, (p, at) in card.instances.items()
            ]
            return 0, "\n".join(["| GPU   Name          Profile  Instance   Placement  |", *rows])
        case ["-cgi", place, "-C"]:
            profile, start = map(int, place.split(":"))
            if (key := card.add_instance(profile, start)) is None:
                return 255, "Unable to create a GPU instance on GPU  0: Insufficient Resources"
            card.compute.add(key)
            return 0, f"Successfully created GPU instance ID {key:>2} on GPU  0"
        case ["-dci" | "-dgi" as option, "-gi", text] if int(text) in card.instances:
            key = int(text)
            if card.client or any(vgpu.instance == key for vgpu in card.vgpus.values()):
                return IN_USE
            if option == "-dci":
                found = key in card.compute
                card.compute.discard(key)
                return (0, "Destroyed") if found else (6, "No compute instances found: Not Found")
            if key in card.compute:
                return IN_USE
            del card.instances[key]
            return 0, "Destroyed"
    return 6, "No GPU instances found: Not Found"


class Nvml:
    """Implements a few NVML queries. The rest raise "Not Supported", as many do on real cards."""

    NVML_TEMPERATURE_GPU = NVML_VOLATILE_ECC = 0
    NVML_MEMORY_ERROR_TYPE_UNCORRECTED = 1
    nvmlMemory_v2 = 0x02000028

    class NVMLError(Exception):
        pass

    def __init__(self, cards):
        self.cards = cards
        self.is_open = False
        # Each entry has a vGPU's domain UUID, and the MiB of VRAM that the vGPU uses.
        self.guests = []
        # What every guest reports. NVML says "Not Available" until a guest's driver has loaded.
        self.guest_driver, self.licensed = "580.65.06", False

    def nvmlInit(self):
        self.is_open = True

    def nvmlShutdown(self):
        self.is_open = False

    def nvmlDeviceGetHandleByUUID(self, uuid):
        return next(card for card in self.cards if card.uuid == uuid and card.visible)

    def nvmlDeviceGetUtilizationRates(self, card):
        if card.mig:
            raise self.NVMLError("Not Supported")
        return SimpleNamespace(gpu=10 * len(card.vgpus))

    def nvmlDeviceGetActiveVgpus(self, card):
        return list(range(len(card.vgpus)))

    def nvmlVgpuInstanceGetLicenseInfo(self, _vgpu):
        return SimpleNamespace(isLicensed=int(self.licensed))

    def nvmlVgpuInstanceGetVmDriverVersion(self, _vgpu):
        return self.guest_driver

    def nvmlDeviceGetMemoryInfo(self, card, version=None):
        """The first version counts the memory that the driver reserves for itself as used."""
        used = sum(vgpu.type.gib for vgpu in card.vgpus.values()) << 30
        return SimpleNamespace(used=used if version else used + (615 << 20))

    def nvmlVgpuInstanceGetVmID(self, vgpu):
        return self._guest(vgpu)[0], 1

    def nvmlVgpuInstanceGetFbUsage(self, vgpu):
        return self._guest(vgpu)[1] << 20

    def nvmlDeviceGetVgpuUtilization(self, _card, _since):
        load = SimpleNamespace(uiVal=20)
        numbers = range(len(self.guests))
        return [SimpleNamespace(timeStamp=1, vgpuInstance=n, smUtil=load) for n in numbers]

    def _guest(self, vgpu):
        if vgpu >= len(self.guests):
            raise self.NVMLError("Not Supported")
        return self.guests[vgpu]

    def __getattr__(self, name):
        if name.startswith("__"):
            # pickle asks for its optional hooks.
            raise AttributeError(name)
        import pynvml

        assert hasattr(pynvml, name), f"pynvml has no {name}"

        def unsupported(*_arguments):
            raise self.NVMLError("Not Supported")

        return unsupported
