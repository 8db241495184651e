"""Sets the lab up as a remote host, in the way that docs/hosts.md describes."""

import base64
from dataclasses import dataclass
from pathlib import Path

from hypervisor import helper_build
from hypervisor.helper.protocol import INSTALL_PATH

from .commands import run
from .machine import Lab

_DEPLOY = Path(__file__).parents[2] / "deploy"


@dataclass(frozen=True)
class Remote:
    uri: str
    # Reached with a key that can run nothing else.
    helper: str
    known_hosts: Path


def set_up(lab: Lab, folder: Path) -> Remote:
    keys = {}
    for name in ("host", "libvirt", "helper"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
        keys[name] = (folder / f"{name}.pub").read_text().strip()
    forced = (_DEPLOY / "bookables-helper.authorized_keys").read_text()
    authorized = f"{keys['libvirt']}\n{forced.replace('PUBLIC-KEY', keys['helper'])}"
    lab.run("useradd -m -G libvirt -p '*' bookables && mkdir /home/bookables/.ssh /run/sshd")
    for path, data, mode in (
        (
            "/etc/sudoers.d/bookables-helper",
            (_DEPLOY / "bookables-helper.sudoers").read_bytes(),
            "440",
        ),
        ("/home/bookables/.ssh/authorized_keys", authorized.encode(), "644"),
        ("/etc/ssh/lab_key", (folder / "host").read_bytes(), "600"),
    ):
        lab.run(f"echo {base64.b64encode(data).decode()} | base64 -d >{path}; chmod {mode} {path}")
    lab.run(
        "/usr/sbin/sshd -E /run/sshd.log -f /dev/null -h /etc/ssh/lab_key && "
        "until grep -q listening /run/sshd.log; do sleep 0.1; done"
    )

    known_hosts, ssh = folder / "known_hosts", folder / "ssh"
    known_hosts.write_text(f"[127.0.0.1]:{lab.ssh_port} {keys['host']}\n")
    # Keeps the user's own SSH settings out of it. The default key exchange is slow to emulate.
    options = f"-o UserKnownHostsFile={known_hosts} -o KexAlgorithms=curve25519-sha256"
    ssh.write_text(f'#!/bin/sh\nexec ssh -F /dev/null -o IdentitiesOnly=yes {options} "$@"\n')
    ssh.chmod(0o755)
    login = ("-i", folder / "libvirt", "-p", str(lab.ssh_port), "bookables@127.0.0.1")
    run(ssh, *login, "base64 -d >helper", stdin=base64.b64encode(helper_build.build()).decode())
    lab.run(f"install -m 755 /home/bookables/helper {INSTALL_PATH}")
    address = f"bookables@127.0.0.1:{lab.ssh_port}"
    return Remote(
        uri=f"qemu+ssh://{address}/system?command={ssh}&keyfile={folder}/libvirt&proxy=netcat",
        helper=f"ssh://{address}?command={ssh}&keyfile={folder}/helper",
        known_hosts=known_hosts,
    )
