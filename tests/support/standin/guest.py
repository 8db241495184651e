"""A stand-in for a guest's operating system, since booting a real one takes minutes without KVM.

The desktop is a real domain, which only paints its screen. Beside it on its network is a set of
namespaces with the domain's MAC address, so libvirt leases the desktop's address to them. Real
servers run in there, and can reach nothing but the host's end of that isolated network.
"""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from hypervisor import tiny_guest
from tests.support.openssh import sshd_command
from tests.support.sites import eventually

# scripts/setup installs Selkies and JupyterLab here, in the versions that the Linux image has.
GUEST_PROGRAMS = Path(sys.prefix, "guest", "bin")
UID = 61000
_SET_UP = """
mount --bind passwd /etc/passwd && mount --bind group /etc/group
touch resolv.conf && mount --bind resolv.conf /etc/resolv.conf
mount -t tmpfs none /run && mkdir /run/sshd
mkdir -p /tmp/.X11-unix && mount -t tmpfs none /tmp/.X11-unix
ip link set lo up && ip link set eth0 up
busybox udhcpc -f -n -q -T 1 -t 30 -s ./lease >/dev/null 2>&1
ip -o -4 address show eth0
"""


class StandInGuest:
    """Its programs run as root, except for what sshd starts, which runs as `account`."""

    def __init__(self, folder, bridge, mac, account, secrets):
        self.folder, self.account, self.secrets = folder, account, secrets
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        os.chown(self.home, UID, UID)
        self.environment = {
            "PATH": f"{GUEST_PROGRAMS}:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
        }
        entries = {
            "passwd": f"{account}:*:{UID}:{UID}::{self.home}:/bin/bash\n",
            "group": f"{account}:x:{UID}:\n",
        }
        for name, entry in entries.items():
            (folder / name).write_text(entry + Path("/etc", name).read_text())
        lease = (Path(tiny_guest.__file__).parent / "lease.sh").read_text()
        (folder / "lease").write_text(lease.replace("ifconfig", "busybox ifconfig"))
        (folder / "lease").chmod(0o755)
        # When the namespaces' first process ends, the kernel ends all the others in them. It reads
        # from a pipe, so that it also ends if the tests are killed.
        namespaces = ["--net", "--mount", "--ipc", "--pid", "--fork", "--mount-proc"]
        first = ["sh", "-c", "echo; cat; :"]
        self._first = subprocess.Popen(
            ["unshare", *namespaces, *first], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._first.stdout.readline()
        self._started = []
        parent = self._first.pid
        self._pid = Path(f"/proc/{parent}/task/{parent}/children").read_text().strip()
        veth = f"bk{uuid4().hex[:8]}"
        pair = f"type veth peer name eth0 address {mac} netns {self._pid}"
        subprocess.run(f"ip link add {veth} master {bridge} up {pair}".split(), check=True)
        self.address = self.run("sh", "-ec", _SET_UP).split()[3].partition("/")[0]

    def run(self, *command, **options):
        """Runs a command in the guest, and returns its output."""
        options = {"check": True, "text": True, "stdout": subprocess.PIPE} | options
        return subprocess.run(self._enter(command), env=self.environment, **options).stdout

    def start(self, *command, port=None):
        """Starts a server, and waits until it listens on the port. Its output goes to a log."""
        log = self.folder / f"{Path(command[0]).name}.log"
        with log.open("a") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(self._enter(command), env=self.environment, **streams)
        self._started.append(process)
        if port:
            eventually(lambda: self.listens(port) or process.poll() is not None, 120)
            assert process.poll() is None, log.read_text()
        return process

    def start_sshd(self, *keys):
        """Lets in the site's key, as cloud-init would, and these public keys."""
        lines = [self.secrets.ssh_public_key, *keys]
        (self.folder / "authorized_keys").write_text("\n".join(lines) + "\n")
        as_in_debian = ("Subsystem=sftp internal-sftp", "AcceptEnv=LANG LC_*")
        return self.start(*sshd_command(self.folder, *as_in_debian), "-e", port=22)

    def start_display(self, size="1280x720"):
        self.environment["DISPLAY"] = ":1"
        self.start("Xvfb", ":1", "-nolock", "-noreset", "-screen", "0", f"{size}x24")
        eventually(lambda: self.run("xdpyinfo", check=False, stderr=subprocess.DEVNULL))

    def listens(self, port):
        with suppress(OSError), socket.create_connection((self.address, port), 5):
            return True
        return False

    def close(self):
        self._first.communicate()
        for process in self._started:
            process.wait()
        shutil.rmtree(self.folder)

    def _enter(self, command):
        return ["nsenter", "--all", f"--target={self._pid}", f"--wdns={self.folder}", *command]
