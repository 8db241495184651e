"""Starts the local host's libvirt, and removes a site's domains, for the demo and for tests."""

import os
import pwd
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
_KVM = "/dev/kvm"
# The account that runs QEMU has the first name on Debian, and the second on Fedora.
_QEMU_ACCOUNTS = ("libvirt-qemu", "qemu")
# Each domain's definition names its emulator by path, so this folder must survive a reboot.
_WRAPPERS = Path("/var/lib/libvirt/bookables-emulators")
_START_SECONDS = 30
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_INSTALL_ADVICE = "Install libvirt and QEMU (libvirt-daemon-system and qemu-system-x86)."


def ensure_daemon() -> None:
    """Starts the local libvirt if it can. Raises `HostUnreachable` with advice if it is down."""
    from hypervisor.virt.connection import Connection

    is_root = os.geteuid() == 0
    has_systemd = Path("/run/systemd/system").is_dir()
    # Only root needs this. libvirt's own client starts the daemon of an ordinary user.
    if is_root and not has_systemd:
        with file_lock(Path("/run/bookables-libvirt.lock")):
            for daemon, path in _SOCKETS.items():
                if not _is_listening(path):
                    _start(daemon, path)
    try:
        Connection(LOCAL_URI).close()
    except HostUnreachable as error:
        can_start = is_root and has_systemd and shutil.which("libvirtd", path=_SYSTEM_PATH)
        fix = "Run `systemctl start libvirtd`." if can_start else _INSTALL_ADVICE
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
        raise HostUnreachable(f"{daemon} was not found. {_INSTALL_ADVICE}")
    search_path = _SYSTEM_PATH
    if daemon == "libvirtd" and _qemu_cannot_open_kvm():
        search_path = f"{_unprivileged_emulators()}:{search_path}"
    # The daemon outlives this process, so it must not inherit its environment, folder or pipes.
    subprocess.run(
        [program, "--daemon"],
        env={"PATH": search_path},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    deadline = time.monotonic() + _START_SECONDS
    while not _is_listening(path):
        if time.monotonic() > deadline:
            raise HostUnreachable(f"{daemon} did not start. Run `{program}` to see why.")
        time.sleep(0.1)


def _qemu_cannot_open_kvm() -> bool:
    """Tells whether /dev/kvm exists but is closed to QEMU's account.

    That is usual in a container, because it is udev that gives the device to the kvm group.
    """
    account = next((entry for entry in pwd.getpwall() if entry.pw_name in _QEMU_ACCOUNTS), None)
    if account is None or not Path(_KVM).exists():
        return False
    check = subprocess.run(
        ["test", "-r", _KVM, "-a", "-w", _KVM],
        user=account.pw_uid,
        group=account.pw_gid,
        extra_groups=os.getgrouplist(account.pw_name, account.pw_gid),
    )
    return check.returncode != 0


def _unprivileged_emulators() -> Path:
    """Writes scripts that run QEMU with only its account's rights, and returns their folder.

    Without them, libvirt probes QEMU with root's file access and finds KVM. It then distrusts the
    result, because QEMU's account cannot open KVM, and probes again at every step. Defining one
    domain then takes a minute.
    """
    _WRAPPERS.mkdir(parents=True, exist_ok=True)
    _WRAPPERS.chmod(0o755)
    for name in ("qemu-system-x86_64", "qemu-system-i386"):
        if emulator := shutil.which(name, path=_SYSTEM_PATH):
            wrapper = _WRAPPERS / name
            wrapper.write_text(f'#!/bin/sh\nexec setpriv --inh-caps=-all {emulator} "$@"\n')
            wrapper.chmod(0o755)
    return _WRAPPERS


def _is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0
