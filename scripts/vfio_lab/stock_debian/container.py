"""Boots the stock Debian in a container, with its own systemd. It needs root.

The site's processes cannot keep to their own time limits under emulation, and need nothing of the
kernel that a container lacks. So the server runs here, and only the node is a virtual machine.
"""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..commands import run
from ..machine import Machine

_SCRIPT = Path(__file__).with_name("container.sh")
# A process that this starts gets SIGTERM when its owner ends, even if that is killed outright.
_TIED_TO_OWNER = ("setpriv", "--pdeathsig=TERM")


@dataclass(frozen=True)
class Container(Machine):
    """Its `process` is in its network namespace."""

    https_port: int


@contextmanager
def running_container(folder: Path, packages: Path, scratch: Path) -> Iterator[Container]:
    """`packages` is the folder that it has in place of the virtual machine's second disk."""
    disk, console = scratch / "disk", scratch / "console"
    run("cp", "--sparse=always", folder / "disk", disk)
    console.touch()
    with ExitStack() as stack:

        def start(*command: str | Path, stdin: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
            log = stack.enter_context(console.open("ab"))
            words = [*_TIED_TO_OWNER, *command]
            process = subprocess.Popen(words, stdin=stdin, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.terminate)
            return process

        def forward(target: str) -> int:
            """Returns a loopback port of this computer that leads to the container's address."""
            # systemd's proxy expects its listening socket as descriptor 3.
            script = 'LISTEN_PID=$$ LISTEN_FDS=1 exec /lib/systemd/systemd-socket-proxyd "$0" 3<&0'
            with socket.create_server(("127.0.0.1", 0)) as listener:
                inside = ("nsenter", f"--target={boot.pid}", "--net")
                start(*inside, "sh", "-c", script, target, stdin=listener.fileno())
                return int(listener.getsockname()[1])

        stack.callback(disk.unlink)
        boot = start("unshare", "--net", "--mount", "sh", _SCRIPT, scratch, packages)
        Machine(0, boot, console).wait_until_ready()
        yield Container(forward("10.0.2.15:7000"), boot, console, forward("127.0.0.1:443"))
