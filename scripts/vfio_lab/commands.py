"""Runs the build's programs."""

import os
import subprocess
from pathlib import Path

from . import LabUnavailable

# mke2fs is not on an ordinary user's path.
PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


def run(*command: str | Path, stdin: str = "") -> str:
    environment = {**os.environ, "PATH": PATH, "LC_ALL": "C"}
    done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise LabUnavailable(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout
