"""A second libvirt daemon on this machine, with a socket and state of its own."""

import os
import shutil
import subprocess
from contextlib import closing, contextmanager, suppress

import libvirt

from hypervisor import local
from tests.support.postgres import unavailable
from tests.support.sites import eventually

# The daemon's mount namespace hides the machine's own daemon, and all that it has.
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
exec libvirtd --config "$folder/libvirtd.conf" --pid-file "$folder/pid"
"""


class SecondDaemon:
    def __init__(self, folder):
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
        if local._WRAPPERS.is_dir():
            path = f"{local._WRAPPERS}:{path}"
        command = [shutil.which("unshare"), "--mount", "sh", "-c", _SCRIPT, "sh", folder, *_PRIVATE]
        self.process = subprocess.Popen(command, env={"PATH": path})
        eventually(self.socket.exists)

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
        self.process.terminate()
        self.process.wait(30)
