"""Boots the lab. Every boot starts from the same disk, and its changes are thrown away."""

import base64
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

_BOOT_SECONDS = 300
_COMMAND_SECONDS = 120
_LIBVIRT_PORT, _COMMAND_PORT, _SSH_PORT = 16509, 7000, 22
_KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 net.ifnames=0 intel_iommu=on iommu=pt "
    "mitigations=off cryptomgr.notests nowatchdog no_timer_check tsc=reliable init_on_alloc=0"
)


class LabError(Exception):
    """The lab did not boot, or a command in it failed."""


@dataclass(frozen=True)
class Lab:
    uri: str
    command_port: int
    # Forwarded to the lab's sshd, which runs only once a test starts it.
    ssh_port: int

    def run(self, command: str) -> str:
        """Runs a shell command as the lab's root, and returns all that it printed."""
        with socket.create_connection(("127.0.0.1", self.command_port), _COMMAND_SECONDS) as stream:
            stream.sendall(base64.b64encode(command.encode()) + b"\n")
            answer = b"".join(iter(lambda: stream.recv(65536), b""))
        output, _, status = answer.decode(errors="replace").rpartition("\n")
        if status != "0":
            raise LabError(f"{command!r} ended with status {status or 'unknown'}:\n{output}")
        return output


@contextmanager
def running_lab(folder: Path) -> Iterator[Lab]:
    ports = _free_ports([_LIBVIRT_PORT, _COMMAND_PORT, _SSH_PORT])
    with (
        tempfile.NamedTemporaryFile(prefix="vfio-lab-", suffix=".log") as log,
        subprocess.Popen(
            _qemu_command(ports), cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as qemu,
    ):
        try:
            _wait_until_ready(qemu, Path(log.name))
            uri = f"qemu+tcp://127.0.0.1:{ports[_LIBVIRT_PORT]}/system"
            yield Lab(uri, ports[_COMMAND_PORT], ports[_SSH_PORT])
        finally:
            qemu.kill()


def _qemu_command(ports: dict[int, int]) -> list[str]:
    forwards = ",".join(f"hostfwd=tcp:127.0.0.1:{out}-:{inner}" for inner, out in ports.items())
    options = [
        ("-accel", "tcg"),
        ("-cpu", "max"),
        ("-machine", "q35,kernel-irqchip=split"),
        ("-smp", "2"),
        ("-m", "2048"),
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
    qemu = ["setpriv", "--pdeathsig=KILL", "qemu-system-x86_64", "-nodefaults", "-no-reboot"]
    return qemu + [word for option in options for word in option]


def _free_ports(inner_ports: list[int]) -> dict[int, int]:
    with ExitStack() as held:
        return {
            inner: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for inner in inner_ports
        }


def _wait_until_ready(qemu: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _BOOT_SECONDS
    while "The lab is ready." not in (console := log.read_text(errors="replace")):
        if qemu.poll() is not None or time.monotonic() > deadline:
            raise LabError(f"The lab did not boot. Its console ends:\n{console[-3000:]}")
        time.sleep(0.2)
