"""Two fresh Debian machines, a server and a node, which reach each other and nothing else."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..commands import run
from ..machine import Machine, booting
from .container import Container, running_container
from .packages import make_disk

# These are the names that the manual uses. The addresses exist only on the cable between the two.
SERVER, NODE = "gpu.example.edu", "gpu-1"
_ADDRESSES = {SERVER: "192.0.2.1", NODE: "192.0.2.2"}


@contextmanager
def running_pair(
    folder: Path, packages: Path, scratch: Path
) -> Iterator[tuple[Container, Machine]]:
    """Yields the server and the node. The server's root can log in to the node as root."""
    make_disk(packages, scratch / "packages.disk")
    cable = f"bklab{os.getpid()}"
    options = [
        *("-m", "4096"),
        *("-drive", f"file={scratch / 'packages.disk'},format=raw,if=virtio,readonly=on"),
        *("-netdev", f"tap,id=cable,ifname={cable},script=no,downscript=no"),
        *("-device", "virtio-net-pci,netdev=cable,romfile=,mac=52:54:00:00:01:02"),
    ]
    with booting(folder, options) as node, running_container(folder, packages, scratch) as server:
        node.wait_until_ready()
        (scratch / "packages.disk").unlink()
        run("ip", "link", "set", cable, "netns", str(server.process.pid), "name", "eth1")
        _name(server, SERVER)
        _name(node, NODE)
        _speed_up_logins(node)
        key = server.run("ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; cat .ssh/*.pub")
        write(node, "/root/.ssh/authorized_keys", key)
        # This is the admin's own first login, at which they accept the node's key.
        server.run(f"ssh -o StrictHostKeyChecking=accept-new {NODE} true")
        yield server, node


def write(machine: Machine, path: str, text: str) -> None:
    machine.run(f"echo {base64.b64encode(text.encode()).decode()} | base64 -d >{path}")


def _name(machine: Machine, name: str) -> None:
    hosts = "".join(f"{address} {host}\n" for host, address in _ADDRESSES.items())
    write(machine, "/etc/hosts", f"127.0.0.1 localhost\n{hosts}")
    interface = f"auto eth1\niface eth1 inet static\naddress {_ADDRESSES[name]}/24\n"
    write(machine, "/etc/network/interfaces.d/eth1", interface)
    machine.run(f"echo {name} >/etc/hostname && hostname {name} && ifup eth1")
    # Both machines come from one disk, and would otherwise have the same host keys.
    machine.run(
        "rm /etc/ssh/ssh_host_* && ssh-keygen -qt ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key"
    )


def _speed_up_logins(node: Machine) -> None:
    """Under emulation, a login would otherwise take most of the time that the site allows it."""
    node.run("echo KexAlgorithms curve25519-sha256 >/etc/ssh/sshd_config.d/lab.conf")
    node.run(
        "sed -i /pam_systemd/d /etc/pam.d/common-session && sed -i /pam_motd/d /etc/pam.d/sshd"
    )
    node.run("systemctl restart ssh")
