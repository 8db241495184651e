"""A second libvirt daemon on this machine, with a socket and state of its own."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import closing, contextmanager, suppress

import libvirt

from hypervisor import local_libvirt
from tests.support.postgres import unavailable
from tests.support.sites import eventually

# The daemon's mount namespace hides the machine's own daemon, and all that it has. A process of
# its own keeps the namespace, so that the daemon can be restarted in it.
_PRIVATE = (
    *("/run/libvirt", "/etc/libvirt/qemu", "/etc/libvirt/storage", "/var/log/libvirt"),
    *("/var/lib/libvirt/qemu", "/var/lib/libvirt/swtpm", "/var/lib/libvirt/images"),
)
_SCRIPT = """
set -e
folder=$1 && shift
for private; do mkdir -p "$private" && mount -t tmpfs -o mode=755 tmpfs "$private"; done
mount --bind "$folder/qemu.conf" /etc/libvirt/qemu.conf
mount -t tmpfs -o size=48m tmpfs "$folder/small"
echo ready
exec cat
"""


class SecondDaemon:
    def __init__(self, folder, log=None):
        if os.geteuid() or subprocess.run(["unshare", "--mount", "true"]).returncode:
            unavailable("A second libvirt daemon needs root, and mount namespaces")
        self.folder, self.small = folder, folder / "small"
        self.small.mkdir(parents=True)
        (folder / "libvirtd.conf").write_text(
            f'unix_sock_dir = "{folder}"\nauth_unix_rw = "none"\nlog_outputs = "4:stderr"\n'
        )
        (folder / "qemu.conf").write_text('stdio_handler = "file"\ncgroup_controllers = []\n')
        self.socket = folder / "libvirt-sock"
        self.uri = f"qemu+unix:///system?socket={self.socket}"
        path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
        if local_libvirt._WRAPPERS.is_dir():
            path = f"{local_libvirt._WRAPPERS}:{path}"
        command = [shutil.which("unshare"), "--mount", "sh", "-c", _SCRIPT, "sh", folder, *_PRIVATE]
        self._environment, self._log, pipe = {"PATH": path}, log, subprocess.PIPE
        self._keeper = subprocess.Popen(command, env=self._environment, stdin=pipe, stdout=pipe)
        assert self._keeper.stdout.readline() == b"ready\n"
        self._start()

    def restart(self):
        """Its guests run on, and the new daemon finds them."""
        self._stop()
        self._start()

    def hide(self, *programs):
        """Restarts the daemon on what seems to be a host without these programs."""
        self.empty_files(*(shutil.which(name, path=self._environment["PATH"]) for name in programs))
        self.restart()

    def empty_files(self, *paths):
        """Makes these files seem empty, to this daemon alone."""
        inside = ["nsenter", f"--target={self._keeper.pid}", "--mount"]
        for path in paths:
            subprocess.run([*inside, "mount", "--bind", os.devnull, path], check=True)

    def hang(self):
        """Calls are accepted, and not answered until `resume`."""
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    @contextmanager
    def cut_off(self):
        """As a broken network would: its guests run on."""
        hidden = self.socket.rename(self.folder / "hidden")
        try:
            yield
        finally:
            hidden.rename(self.socket)

    def close(self):
        with suppress(libvirt.libvirtError), closing(libvirt.open(self.uri)) as raw:
            for domain in raw.listAllDomains(libvirt.VIR_CONNECT_LIST_DOMAINS_ACTIVE):
                domain.destroy()
        self._stop()
        self._keeper.communicate()

    def _start(self):
        inside = [shutil.which("nsenter"), f"--target={self._keeper.pid}", "--mount"]
        files = ["--config", self.folder / "libvirtd.conf", "--pid-file", self.folder / "pid"]
        self.process = subprocess.Popen(
            [*inside, "libvirtd", *files], env=self._environment, stderr=self._log
        )
        eventually(self._listens)

    def _stop(self):
        self.resume()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.process.kill()
        self.process.wait()

    def _listens(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0
