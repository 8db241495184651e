"""Boots the lab. Every boot starts from the same disk, and its changes are thrown away."""

import base64
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

_BOOT_SECONDS = 600
_COMMAND_SECONDS = 120
_READY = "The lab is ready."
_LIBVIRT_PORT, _COMMAND_PORT, _SSH_PORT = 16509, 7000, 22
_KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 net.ifnames=0 intel_iommu=on iommu=pt "
    "mitigations=off cryptomgr.notests nowatchdog no_timer_check tsc=reliable init_on_alloc=0"
)


class LabError(Exception):
    """The lab did not boot, or a command in it failed."""


@dataclass(frozen=True)
class Machine:
    """A computer of the lab, whose root runs commands that arrive at a loopback port."""

    command_port: int
    process: subprocess.Popen[bytes]
    console: Path

    def run(self, command: str, seconds: float = _COMMAND_SECONDS) -> str:
        """Runs a shell command as the lab's root, and returns all that it printed."""
        with socket.create_connection(("127.0.0.1", self.command_port), seconds) as stream:
            stream.sendall(base64.b64encode(command.encode()) + b"\n")
            answer = b"".join(iter(lambda: stream.recv(65536), b""))
        output, _, status = answer.decode(errors="replace").rpartition("\n")
        if status != "0":
            raise LabError(f"{command!r} ended with status {status or 'unknown'}:\n{output}")
        return output

    def boots(self) -> int:
        return self.console.read_text(errors="replace").count(_READY)

    def wait_until_ready(self, boots: int = 1) -> None:
        """Waits until the lab has booted this many times."""
        deadline = time.monotonic() + _BOOT_SECONDS
        while self.boots() < boots:
            if self.process.poll() is not None or time.monotonic() > deadline:
                console = self.console.read_text(errors="replace")
                raise LabError(f"The lab did not boot. Its console ends:\n{console[-3000:]}")
            time.sleep(0.2)


@dataclass(frozen=True)
class Lab(Machine):
    uri: str
    # Forwarded to the lab's sshd, which runs only once a test starts it.
    ssh_port: int


@contextmanager
def running_lab(folder: Path) -> Iterator[Lab]:
    with booting(folder, ["-m", "2048", "-no-reboot"]) as lab:
        lab.wait_until_ready()
        yield lab


@contextmanager
def booting(folder: Path, options: Sequence[str]) -> Iterator[Lab]:
    """Starts the lab's hardware on the folder's kernel and disk, with more options for QEMU."""
    ports = _free_ports([_LIBVIRT_PORT, _COMMAND_PORT, _SSH_PORT])
    with (
        tempfile.NamedTemporaryFile(prefix="vfio-lab-", suffix=".log") as log,
        subprocess.Popen(
            [*_qemu_command(ports), *options],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        ) as qemu,
    ):
        try:
            uri = f"qemu+tcp://127.0.0.1:{ports[_LIBVIRT_PORT]}/system"
            yield Lab(ports[_COMMAND_PORT], qemu, Path(log.name), uri, ports[_SSH_PORT])
        finally:
            qemu.kill()


def _qemu_command(ports: dict[int, int]) -> list[str]:
    forwards = ",".join(f"hostfwd=tcp:127.0.0.1:{out}-:{inner}" for inner, out in ports.items())
    options = [
        ("-accel", "tcg"),
        ("-cpu", "max"),
        ("-machine", "q35,kernel-irqchip=split"),
        ("-smp", "2"),
        ("-display", "none"),
        ("-serial", "stdio"),
        ("-kernel", "kernel"),
        ("-initrd", "initrd"),
        ("-append", _KERNEL_OPTIONS),
        ("-device", "intel-iommu,intremap=on,caching-mode=on"),
        ("-drive", "file=disk,format=raw,if=virtio,snapshot=on"),
        ("-netdev", f"user,id=net,restrict=on,{forwards}"),
        ("-device", "virtio-net-pci,netdev=net,romfile="),
        # The parent of the mediated devices.
        ("-device", "pci-testdev,addr=0x10"),
        # A card to pass through, with a second function that has a driver, as HDMI audio would.
        ("-device", "pcie-root-port,id=riser,chassis=1,addr=0x11"),
        ("-device", "bochs-display,bus=riser,addr=0.0,multifunction=on,romfile="),
        ("-device", "virtio-rng-pci,bus=riser,addr=0.1"),
    ]
    # setpriv ends the lab with its owner, even if that is killed outright.
    qemu = ["setpriv", "--pdeathsig=KILL", "qemu-system-x86_64", "-nodefaults"]
    return qemu + [word for option in options for word in option]


def _free_ports(inner_ports: list[int]) -> dict[int, int]:
    with ExitStack() as held:
        return {
            inner: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for inner in inner_ports
        }
