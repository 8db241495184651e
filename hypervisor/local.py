"""Setting up and clearing away the libvirt of this machine, for the demo and for tests."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

from hypervisor.errors import HostUnreachable
from hypervisor.locking import file_lock
from hypervisor.model import LOCAL_URI, SIMULATED_URI, HostConfig
from hypervisor.simulated.store import Store

_SOCKETS = {
    "virtlogd": Path("/run/libvirt/virtlogd-sock"),
    "libvirtd": Path("/run/libvirt/libvirt-sock"),
}
_START_SECONDS = 30
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_INSTALL = "Install libvirt and QEMU (libvirt-daemon-system and qemu-system-x86)."


def ensure_daemon() -> None:
    """Makes the local libvirt answer, or raises `HostUnreachable` with the fix."""
    from hypervisor.virt.connection import Connection

    is_root = os.geteuid() == 0
    has_systemd = Path("/run/systemd/system").is_dir()
    # An ordinary user's daemon is started by libvirt's own client.
    if is_root and not has_systemd:
        with file_lock(Path("/run/bookables-libvirt.lock")):
            for daemon, path in _SOCKETS.items():
                if not _answers(path):
                    _start(daemon, path)
    try:
        Connection(LOCAL_URI).close()
    except HostUnreachable as error:
        can_start = is_root and has_systemd and shutil.which("libvirtd", path=_SYSTEM_PATH)
        fix = "Run `systemctl start libvirtd`." if can_start else _INSTALL
        raise HostUnreachable(f"{error}. {fix}") from error


def remove_site(config: HostConfig) -> None:
    """Stops and removes the domains, disks and pool that this site created, and no others."""
    if config.uri != SIMULATED_URI:
        from hypervisor.virt.host import LibvirtHost

        with closing(LibvirtHost(config)) as host:
            host.remove_site()
        return
    with Store(config).open() as state:
        for domain in state.domains():
            if not domain.foreign:
                state.remove_domain(domain.uuid)


def _start(daemon: str, path: Path) -> None:
    program = shutil.which(daemon, path=_SYSTEM_PATH)
    if program is None:
        raise HostUnreachable(f"{daemon} was not found. {_INSTALL}")
    # The daemon outlives us, so it gets none of our environment, folder or pipes.
    subprocess.run(
        [program, "--daemon"],
        env={"PATH": _SYSTEM_PATH},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    deadline = time.monotonic() + _START_SECONDS
    while not _answers(path):
        if time.monotonic() > deadline:
            raise HostUnreachable(f"{daemon} did not start. Run `{program}` to see why.")
        time.sleep(0.1)


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0
