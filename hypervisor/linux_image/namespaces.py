"""Runs the build's programs as root in namespaces of their own, so that none outlives the build."""

import os
import signal
import subprocess
from collections import deque
from collections.abc import Callable
from pathlib import Path

from hypervisor.errors import HostError

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# These say how this computer reaches its mirrors. The rest of its environment is kept out.
_PASSED_ON = (
    *("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST"),
)
_ERROR_LINES = 20


def run(*command: str | Path, on_line: Callable[[str], None] = lambda _: None) -> None:
    """Runs a command, and passes each line of its output to `on_line`. Raises `HostError`."""
    # An ordinary user is root in a user namespace, with their subordinate ids for other accounts.
    as_root = ["--map-root-user", "--map-auto"] if os.geteuid() else []
    unshare = ["unshare", *as_root, "--mount", "--pid", "--mount-proc", "--kill-child"]
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    last_lines: deque[str] = deque(maxlen=_ERROR_LINES)
    with subprocess.Popen(
        ["setpriv", "--pdeathsig=KILL", *unshare, *command],
        env=environment | {"PATH": PATH, "LC_ALL": "C.UTF-8"},
        cwd="/",
        umask=0o022,
        process_group=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        assert process.stdout is not None
        try:
            for line in process.stdout:
                last_lines.append(line)
                on_line(line.strip())
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            # The output ends once every process has, and only then can their files be removed.
            process.stdout.read()
            raise
    if process.returncode:
        raise HostError("".join(last_lines).rstrip())
