"""A server and a node on fresh Debian, and an admin who follows the manual on them."""

import json
import re
import shlex
import ssl
import subprocess
import time
from contextlib import suppress

import urllib3

from scripts.vfio_lab.machine import LabError
from scripts.vfio_lab.stock_debian import packages
from scripts.vfio_lab.stock_debian.pair import SERVER
from tests.support import manual
from tests.support.working_tree import ROOT, copy_working_tree

# Emulation makes the node many times slower, and the computer may be busy as well.
PATIENCE_SECONDS = 3600


def collect_packages(stock_debian, folder):
    """Builds the wheel as the manual says, and returns a folder with what its commands ask for."""
    clone, contents = folder / "clone", folder / "contents"
    copy_working_tree(clone)
    for command in manual.commands(manual.BUILD):
        subprocess.run(command, shell=True, cwd=clone, check=True, capture_output=True)
    (wheel,) = clone.glob("*.whl")
    (extras,) = re.findall(r"\.whl\)(\[.*\])", "".join(manual.blocks(manual.INSTALL)))
    packages.add_wheels(contents / "wheels", f"{wheel}{extras}", ROOT / "requirements.lock")
    installs = manual.apt_installs(manual.INSTALL, manual.PREPARE_NODE)
    packages.add_debs(contents / "debs", stock_debian / "status", installs)
    return contents


def run(machine, command, answer=None):
    """Returns its output. With an answer, it gets a terminal where that is typed."""
    began = time.monotonic()
    line = f"bash -e -o pipefail -c {shlex.quote(command)}"
    if answer:
        line = f"echo {answer} | script --quiet --return --command {shlex.quote(line)} /dev/null"
    printed = machine.run(line, PATIENCE_SECONDS)
    print(f"{time.monotonic() - began:5.0f} s  {command.splitlines()[0]}", flush=True)
    return printed


def follow(machine, section):
    """Runs each command of a section of the manual, and returns what each printed."""
    return [run(machine, command) for command in manual.commands(section)]


def wait_for(check, seconds=900):
    """Like `eventually`, but asks seldom, so as to leave the processor to the node."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(3)
    return result


def reboot(*machines):
    boots = [machine.boots() for machine in machines]
    for machine in machines:
        with suppress(LabError, OSError):
            machine.run("systemctl reboot")
    for machine, before in zip(machines, boots, strict=True):
        machine.wait_until_ready(before + 1)


class Api:
    """The admin's calls of the API through nginx, whose certificate must be the site's."""

    def __init__(self, server):
        self._token = run(server, "bookables token create admin").strip()
        trust = ssl.create_default_context(cadata=server.run("cat /etc/ssl/bookables.crt"))
        self._pool = urllib3.HTTPSConnectionPool(
            "127.0.0.1", server.https_port, ssl_context=trust, server_hostname=SERVER, timeout=300
        )

    def is_ready(self):
        with suppress(urllib3.exceptions.HTTPError):
            return self._pool.request("GET", "/readyz").status == 200

    def __call__(self, method, path, **body):
        headers = {"Authorization": f"Bearer {self._token}", "Host": SERVER}

        def attempt():
            sent = self._pool.request(method, f"/api/v1{path}", json=body or None, headers=headers)
            # The site asks for patience until it has heard from a node again, as after a reboot.
            return [] if sent.status == 409 and b"Try again shortly" in sent.data else [sent]

        (answer,) = wait_for(attempt)
        assert answer.status < 300, (answer.status, answer.data)
        return json.loads(answer.data or "null")
