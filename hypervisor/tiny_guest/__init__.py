"""Builds the tiny guest, a Linux kernel with busybox, for desktops that have no image."""

import base64
import platform
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hypervisor.cache import cached_build
from hypervisor.errors import HostError
from hypervisor.tiny_guest import cleaner, distribution, initramfs
from hypervisor.tiny_guest.kernel import direct_boot_image

_HERE = Path(__file__).parent
_TITLE_WIDTH = 72
_DISK_MODULES = (
    "virtio_pci",
    "virtio_blk",
    "crc32c_generic",
    "ext4",
    "virtio_console",
    "virtio_net",
    "virtio_rng",
)
_KERNEL_OPTIONS = (
    "console=ttyS0 quiet loglevel=1 panic=-1 consoleblank=0",
    "video=1280x800 fbcon=font:TER16x32",
    # Each of these options saves boot time under emulation. Some of them weaken the guest's
    # security, but it holds nothing worth protecting.
    "mitigations=off cryptomgr.notests nowatchdog no_timer_check tsc=reliable audit=0",
    "init_on_alloc=0 rodata=off lsm=capability",
    "initcall_blacklist=tracer_init_tracefs,init_kprobe_trace,ftrace_check_for_weak_functions",
)


@dataclass(frozen=True)
class TinyGuest:
    # The version changes whenever a source file of this package does.
    version: str
    kernel: Path
    initrd: Path
    # The disk with the programs that clean a copy of a desktop's disk.
    cleaner: Path


def ensure_built(log: Callable[[str], None] = lambda _: None) -> TinyGuest:
    """Builds the guest unless it is cached, and reports progress to `log`. Raises `HostError`."""
    sources = [*_HERE.glob("*.py"), *_HERE.glob("*.sh"), *_HERE.glob("*.html")]
    try:
        folder = cached_build("tiny-guest", sources, lambda output: _build(output, log))
    except OSError as error:
        raise HostError(f"Cannot build the tiny guest: {error}") from error
    return TinyGuest(folder.name, folder / "kernel", folder / "initrd", folder / "cleaner")


def command_line(title: str) -> str:
    """Returns the kernel command line, which passes the desktop's title to the guest.

    The title is in base64, so that neither the kernel nor the guest's shell can interpret it.
    """
    encoded = base64.b64encode(title[:_TITLE_WIDTH].encode()).decode()
    return " ".join([*_KERNEL_OPTIONS, f"bookables.title={encoded}"])


def cleaning_command_line(*, tiny: bool) -> str:
    """Returns the command line with which the guest cleans its first disk, and powers off.

    The second disk must be a copy of `TinyGuest.cleaner`. `tiny` says that the first is the tiny
    guest's own /home, and not a whole system.
    """
    # The kernel passes an option that it does not know to init.sh, as a variable.
    return " ".join([*_KERNEL_OPTIONS, f"bookables_clean={'tiny' if tiny else 'linux'}"])


def _build(output: Path, log: Callable[[str], None]) -> None:
    if platform.machine() != "x86_64":
        raise HostError("The tiny guest can be built only on an x86-64 computer.")
    log("Building the tiny guest from the distribution's kernel and busybox (once)...")
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        kernel = distribution.find_kernel(Path(scratch, "kernel"))
        busybox = distribution.find_busybox(Path(scratch, "busybox"))
        modules = kernel.modules(["evdev", "button", "bochs", *_DISK_MODULES])
        files = {
            "bin/busybox": busybox.read_bytes(),
            "init": (_HERE / "init.sh").read_bytes(),
            "bin/screen": (_HERE / "screen.sh").read_bytes(),
            "bin/lease": (_HERE / "lease.sh").read_bytes(),
            "bin/servers": (_HERE / "servers.sh").read_bytes(),
            "lib/facts.sh": (_HERE / "facts.sh").read_bytes(),
            "www/index.html": (_HERE / "status.html").read_bytes(),
            "www/cgi-bin/status": (_HERE / "status.sh").read_bytes(),
            **distribution.find_agent(Path(scratch, "agent")),
            **distribution.find_ssh_server(Path(scratch, "ssh")),
        }
        (output / "initrd").write_bytes(initramfs.pack(files, modules))
        (output / "cleaner").write_bytes(cleaner.pack(kernel, Path(scratch, "cleaner")))
        # A direct boot skips the BIOS text console, so it shows nothing without the bochs driver.
        if "bochs" in modules:
            (output / "kernel").write_bytes(direct_boot_image(kernel.image))
        else:
            shutil.copyfile(kernel.image, output / "kernel")
