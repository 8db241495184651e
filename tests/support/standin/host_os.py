"""The stand-in's operating system: a sysfs tree built from its cards, which reacts to writes."""

import threading
from collections import defaultdict
from functools import partial

from tests.support.standin import tools
from tests.support.standin.systemd import Systemd

PCI, MDEVS = "/sys/bus/pci/devices", "/sys/bus/mdev/devices"
PAUSE_UNITS = "/etc/bookables-helper/pause-units"
_DRIVERS = ("nvidia", "vfio-pci", "snd_hda_intel")


class HostHung(BaseException):
    """The helper did something that would hang a real host."""


class StandInOS:
    def __init__(self, cards, held):
        """`held` returns the mdev UUIDs and PCI addresses that running domains hold."""
        self.cards, self._held = list(cards), held
        self.iommu = True
        self.kernel_log = ""
        self.seconds = 1000.0
        # QEMU still has the `lingering` devices open, and the driver refuses to delete the `stuck`
        # ones.
        self.lingering, self.stuck = set(), set()
        # `answers` maps a word of a command to outputs that are returned before the normal one.
        # `failing_writes` maps a part of a path to how many writes to it will fail.
        self.answers, self.failing_writes = defaultdict(list), defaultdict(int)
        self.commands = []
        self.systemd = Systemd(self.cards)
        # True if the cards are on a baseboard with an NVSwitch.
        self.nvswitch = False
        self._boots = 0
        self._nvml = tools.Nvml(self.cards)
        self._lock = threading.Lock()
        self._saved, self._overrides, self._cached_tree = {}, {}, None

    def reboot(self):
        self._saved = {k: text for k, text in self._saved.items() if not k.startswith("/run/")}
        self._boots += 1
        for name in self.systemd.units:
            self.systemd.set_state(name, "inactive")
        for card in self.cards:
            card.mig_pending = card.mig_pending and not card.forgets_mig
            card.boot()

    def link(self, *cards):
        """Joins the cards with NVLink bridges, which takes a reboot to be seen."""
        self._boots += 1
        for card in cards:
            card.links = tuple(other.address for other in cards if other is not card)

    def add_monitor(self, name="nvidia-dcgm.service", *, paused=False, **more):
        """Starts a unit that holds every card. With `paused`, the admin has named it too."""
        self.systemd.add(name, holds_cards=True, **more)
        if paused:
            self._saved[PAUSE_UNITS] = f"{self._saved.get(PAUSE_UNITS, '')}{name}\n"

    def lock(self):
        self._cached_tree = None
        return self._lock

    def read(self, path):
        return self._saved.get(path) or self._tree.files.get(path)

    def entries(self, path):
        return sorted(self._tree.children.get(path, ()))

    def link_target(self, path):
        return self._tree.links.get(path)

    def write(self, path, text):
        action = self._tree.actions.get(path)
        if action is None:
            raise OSError(2, "No such file or directory")
        for part, times in self.failing_writes.items():
            if part in path and times:
                self.failing_writes[part] -= 1
                raise OSError(5, "Input/output error")
        self._cached_tree = None
        action(text)

    def save(self, path, text):
        self._saved[path] = text

    def run(self, program, *words):
        self.commands.append(" ".join((program, *words)))
        for word in (program.rpartition("/")[2], *words):
            if self.answers.get(word):
                return self.answers[word].pop(0)
        self._cached_tree = None
        if program == "nvidia-smi":
            return tools.nvidia_smi(self.cards, list(words))
        if program == "systemctl":
            return self.systemd.systemctl(words)
        if program == "/usr/lib/nvidia/sriov-manage" and self._has_vgpu_driver:
            assert not self._nvml.is_open
            return tools.sriov_manage(
                next(c for c in self.cards if c.address == words[1]), words[0]
            )
        return (0, self.kernel_log) if program == "dmesg" else (127, "not installed")

    def process_using(self, paths):
        held = {f"/dev/vfio/{_group(name)}" for name in self._held() | self.lingering}
        if held & set(paths):
            return "qemu-system-x86 (process 4242)"
        monitored = {f"/dev/nvidia{card.bus}" for card in self.cards if card.client}
        return "nv-hostengine (process 900)" if monitored & set(paths) else None

    def nvml(self):
        return self._nvml

    def uptime(self):
        return self.seconds

    def sleep(self, seconds):
        self.seconds += seconds
        for card in self.cards:
            if 0 < card.seconds_until_bound <= seconds:
                self._cached_tree = None
            card.seconds_until_bound -= seconds

    @property
    def _has_vgpu_driver(self):
        return all(card.vgpu_driver for card in self.cards)

    @property
    def _tree(self):
        if self._cached_tree is None:
            tree = _Tree()
            for driver in _DRIVERS:
                tree.act(f"/sys/bus/pci/drivers/{driver}/bind", partial(self._bind, driver))
            tree.file("/proc/sys/kernel/random/boot_id", str(self._boots))
            if self._has_vgpu_driver:
                tree.file("/sys/module/nvidia_vgpu_vfio/version", "580.65.06")
            if any(card.drm_modeset for card in self.cards):
                tree.file("/sys/module/nvidia_drm/parameters/modeset", "Y")
            if self.nvswitch:
                switch = {"vendor": "0x10de", "device": "0x22a3", "class": "0x068000"}
                for name, text in switch.items():
                    tree.file(f"{PCI}/0000:05:00.0/{name}", text)
            if self.iommu:
                tree.file("/sys/kernel/iommu_groups/0/type", "DMA")
            for card in self.cards:
                self._add_card(tree, card)
            self._cached_tree = tree
        return self._cached_tree

    def _add_card(self, tree, card):
        for address, driver in card.drivers.items():
            kind = "0x030200" if address == card.address else "0x040300"
            path = self._add_function(tree, card, address, kind, list(card.drivers))
            tree.act(f"{path}/driver_override", partial(self._overrides.__setitem__, address))
            if driver:
                tree.link(f"{path}/driver", driver)
                tree.act(f"{path}/driver/unbind", partial(self._unbind, card))
        if not card.visible:
            return
        path, folder = f"{PCI}/{card.address}", f"/proc/driver/nvidia/gpus/{card.address}"
        tree.file(
            f"{folder}/information", f"Model: \t {card.model.name}\nDevice Minor: \t {card.bus}"
        )
        if card.vgpu_driver:
            lock = f"{folder}/unbindLock"
            tree.file(lock, str(int(card.unbind_lock)))
            tree.act(lock, lambda _: setattr(card, "unbind_lock", not card.client))
        if card.drm_modeset:
            tree.file(f"{path}/drm/card1/dev", "226:1")
        if not card.model.functions:
            self._add_mdev_types(tree, card, card.address)
            return
        tree.file(f"{path}/sriov_totalvfs", str(card.model.functions))
        for number, address in enumerate(card.functions):
            tree.link(f"{path}/virtfn{number}", address)
            self._add_function(tree, card, address, "0x030200", [address])
            tree.link(f"{PCI}/{address}/physfn", card.address)
            if card.seconds_until_bound > 0:
                continue
            tree.link(f"{PCI}/{address}/driver", "nvidia")
            (self._add_vendor_vfio if card.vendor_vfio else self._add_mdev_types)(
                tree, card, address
            )

    def _add_function(self, tree, card, address, kind, group):
        path = f"{PCI}/{address}"
        tree.file(f"{path}/vendor", "0x10de")
        tree.file(f"{path}/device", f"0x{card.model.product}")
        tree.file(f"{path}/class", kind)
        for member in group if self.iommu else ():
            tree.link(f"{path}/iommu_group", _group(group[0]))
            tree.link(f"{path}/iommu_group/devices/{member}", member)
        return path

    def _add_vendor_vfio(self, tree, card, address):
        path, vgpu = f"{PCI}/{address}/nvidia", card.vgpus.get(address)
        rows = [f"{t.id:<6}: {t.name}" for t in card.types if card.available(address, t)]
        tree.file(f"{path}/creatable_vgpu_types", "\n".join(["ID    : vGPU Name", *rows]))
        tree.file(f"{path}/current_vgpu_type", str(vgpu.type.id) if vgpu else "0")

        def set_type(text):
            if text == "0":
                return self._delete(card, address, address)
            return card.add_vgpu(address, next(t for t in card.model.types if str(t.id) == text))

        tree.act(f"{path}/current_vgpu_type", set_type)
        if vgpu:
            self._add_vgpu_files(tree, card, path, vgpu)

    def _add_mdev_types(self, tree, card, parent):
        for kind in card.model.types:
            path = f"{PCI}/{parent}/mdev_supported_types/nvidia-{kind.id}"
            about = f"num_heads=4, framebuffer={kind.gib * 1024}M, max_instance={kind.most}"
            tree.file(f"{path}/name", kind.name)
            tree.file(f"{path}/description", about)
            tree.file(f"{path}/device_api", "vfio-pci")
            tree.file(f"{path}/available_instances", str(card.available(parent, kind)))
            tree.act(f"{path}/create", partial(card.add_vgpu, parent, kind))
            for key, vgpu in card.vgpus.items():
                if vgpu.type == kind and parent in (key, card.address):
                    device = f"{MDEVS}/{vgpu.uuid}"
                    tree.link(f"{path}/devices/{vgpu.uuid}", vgpu.uuid)
                    tree.link(f"{device}/iommu_group", _group(vgpu.uuid))
                    tree.act(f"{device}/remove", partial(self._delete, card, key, vgpu.uuid))
                    self._add_vgpu_files(tree, card, f"{device}/nvidia", vgpu)

    def _add_vgpu_files(self, tree, card, path, vgpu):
        placement = "Not Applicable" if vgpu.placement is None else str(vgpu.placement)
        tree.file(f"{path}/placement_id", placement)
        tree.act(f"{path}/placement_id", partial(card.move_vgpu, vgpu))
        tree.act(f"{path}/vgpu_params", partial(setattr, vgpu, "params"))
        if vgpu.instance is not None:
            tree.file(f"{path}/gpu_instance_id", str(vgpu.instance))

    def _delete(self, card, key, name, _text=""):
        if name in self._held() | self.lingering:
            raise HostHung(f"{name} was removed while open")
        if name in self.stuck:
            raise OSError(1, "Operation not permitted")
        del card.vgpus[key]

    def _unbind(self, card, address):
        has_clients = not card.unbind_lock if card.vgpu_driver else card.client
        busy = card.sriov or card.vgpus or card.mig or card.drm_modeset or has_clients
        if card.address in self._held() or (card.visible and address == card.address and busy):
            raise HostHung(f"{address} was unbound while in use")
        card.drivers[address] = None

    def _bind(self, driver, address):
        card = next(card for card in self.cards if address in card.drivers)
        if card.drivers[address] or (driver == "vfio-pci" != self._overrides.get(address)):
            raise OSError(19, "No such device")
        card.drivers[address] = driver
        card.rebind(sriov=False)


def _group(name):
    return str(int.from_bytes(name.encode()) % 1_000_003)


class _Tree:
    def __init__(self):
        self.files, self.links, self.actions, self.children = {}, {}, {}, defaultdict(set)

    def file(self, path, text):
        self._add(self.files, path, text)

    def link(self, path, target):
        self._add(self.links, path, target)

    def act(self, path, action):
        self._add(self.actions, path, action)

    def _add(self, table, path, value):
        table[path] = value
        while path:
            path, _, name = path.rpartition("/")
            if name in self.children[path]:
                break
            self.children[path].add(name)
