"""OpenSSH's server, for stand-in guests and for a host that is reached over SSH."""

import shlex
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from hypervisor import helper_build
from tests.support.live import free_port, stop
from tests.support.sites import eventually


def new_key(path):
    """Makes a key pair at the path, and returns its public line."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text().strip()


def sshd_command(folder, *options):
    """Returns a command that runs sshd with the folder's `host_key` and `authorized_keys`."""
    if not (folder / "host_key").exists():
        new_key(folder / "host_key")
    settings = (
        f"HostKey={folder}/host_key",
        f"AuthorizedKeysFile={folder}/authorized_keys",
        *("StrictModes=no", "UsePAM=no", "PidFile=none", "PasswordAuthentication=no"),
        *options,
    )
    program = shutil.which("sshd") or "/usr/sbin/sshd"
    return [program, "-D", "-f", "/dev/null", *(f"-o{setting}" for setting in settings)]


class HelperOverSsh:
    """This computer's helper behind a real sshd on loopback. A node with `address` as its helper
    is treated as remote.
    """

    def __init__(self, folder):
        folder.mkdir()
        Path("/run/sshd").mkdir(exist_ok=True)
        helper, ssh, port = folder / "helper", folder / "ssh", free_port()
        helper.write_bytes(helper_build.build())
        key = new_key(folder / "key")
        (folder / "authorized_keys").write_text(f'restrict,command="{helper}" {key}\n')
        self.log = folder / "log"
        command = sshd_command(folder, f"ListenAddress=127.0.0.1:{port}")
        known = folder / "known_hosts"
        known.write_text(f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}")
        options = shlex.join(["-F", "/dev/null", "-o", f"UserKnownHostsFile={known}"])
        ssh.write_text(f'#!/bin/sh\nexec ssh {options} "$@"\n')
        for program in (helper, ssh):
            program.chmod(0o755)
        self.address = f"ssh://root@127.0.0.1:{port}?keyfile={folder}/key&command={ssh}"
        self.process = subprocess.Popen([*command, "-E", self.log])
        eventually(lambda: _accepts(port))

    def logins(self):
        return self.log.read_text().count("Accepted publickey")

    def close(self):
        stop(self.process)


def _accepts(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
