"""Connects the real GPU drivers to the stand-in host.

The drivers run `program` as they would run a host's helper. It passes each request to the helper's
real code, which runs in the test's process against the stand-in's sysfs.
"""

import json
import shlex
import shutil
import socketserver
import sys
import tempfile
import threading
from contextlib import suppress
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from pathlib import Path
from uuid import uuid4

import libvirt

from hypervisor.gpu import hostdevs
from hypervisor.helper import verbs
from hypervisor.helper.protocol import HelperError
from hypervisor.model import HostConfig
from tests.support.standin.host_os import StandInOS
from tests.support.standin.systemd import BOOT_UNIT

URI = "test:///default"
_PROGRAM = """#!{python} -IS
import os, socket
stream = socket.socket(socket.AF_UNIX)
stream.connect({path!r})
stream.sendall(os.read(0, 65536))
while data := stream.recv(4096):
    os.write(1, data)
"""
_DOMAIN = """<domain type='test'><name>{name}</name><uuid>{uuid}</uuid>{more}
<memory unit='MiB'>128</memory><os><type>hvm</type></os>
<devices><graphics type='vnc' autoport='yes'/><video><model type='{video}'/></video>{devices}
</devices></domain>"""


class StandInHost:
    def __init__(self, *cards):
        # The test driver keeps its domains only while a connection is open.
        self.libvirt = libvirt.open(URI)
        self.host_os = StandInOS(cards, lambda: set(hostdevs.holders(self.libvirt)))
        self._crashes = []
        self._folder = Path(tempfile.mkdtemp())
        self.program = self._folder / "helper"
        socket = str(self._folder / "socket")
        self.program.write_text(_PROGRAM.format(python=sys.executable, path=socket))
        self.program.chmod(0o755)
        self._servers = []
        self._listen(socket, self._serve)

    def install_released_helper(self, helper):
        """Makes the drivers run this file, which the release built, in place of today's helper."""
        socket = str(self._folder / "os-socket")
        self._listen(socket, self._serve_os_calls)
        runner = Path(__file__).with_name("run_released_helper.py")
        command = shlex.join([sys.executable, "-I", "-S", "-B", str(runner), str(helper), socket])
        self.program.write_text(f"#!/bin/sh\nexec {command}\n")

    def config(self, site_id="site1"):
        return HostConfig(
            "stand-in",
            URI,
            self._folder,
            site_id,
            lambda: datetime.now(UTC),
            helper=str(self.program),
            needs_helper=True,
        )

    def node(self, *profiles, **more):
        """Returns this host's entry for the `nodes` of a site file."""
        helper = str(self.program)
        return {"name": "node-1", "uri": URI, "helper": helper, "profiles": [*profiles], **more}

    def define(self, name=None, *, video="vga", devices="", more=""):
        uuid = str(uuid4())
        values = {"video": video, "devices": devices, "more": more}
        self.libvirt.defineXML(_DOMAIN.format(name=name or uuid, uuid=uuid, **values))
        return uuid

    def domain(self, uuid):
        return self.libvirt.lookupByUUIDString(uuid)

    def reboot(self):
        for domain in self.libvirt.listAllDomains(libvirt.VIR_CONNECT_LIST_DOMAINS_ACTIVE):
            domain.destroy()
        self.host_os.reboot()
        systemd = self.host_os.systemd
        # The boot unit runs first, as its ordering asks.
        for name in sorted(systemd.units, key=lambda name: name != BOOT_UNIT):
            if systemd.units[name].enabled:
                systemd.set_state(name, self._run_boot_unit() if name == BOOT_UNIT else "active")

    def _run_boot_unit(self):
        try:
            verbs.run(self.host_os, "prepare", {})
        except HelperError:
            return "failed"
        return "active"

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()
        self.host_os.systemd.units.clear()
        self.reboot()
        for domain in self.libvirt.listAllDomains():
            domain.undefine()
        self.libvirt.close()
        shutil.rmtree(self._folder)
        if self._crashes:
            raise self._crashes[0]

    def _listen(self, socket, handler):
        self._servers.append(server := socketserver.UnixStreamServer(socket, handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def _serve_os_calls(self, stream, _address, _server):
        """Answers one helper process's reads, writes and commands, until that process ends."""
        with Connection(stream.dup().detach()) as helper, self.host_os.lock(), suppress(EOFError):
            while True:
                method, arguments = helper.recv()
                try:
                    result = getattr(self.host_os, method)(*arguments)
                except OSError as error:
                    result = error
                except BaseException as error:
                    self._crashes.append(error)
                    return
                helper.send(result)

    def _serve(self, stream, _address, _server):
        with stream.makefile("rb") as lines:
            request = lines.readline()
        try:
            answer = verbs.run(self.host_os, *verbs.parse(request))
        except HelperError as error:
            answer = verbs.refusal(error)
        except BaseException as error:
            self._crashes.append(error)
            return
        stream.sendall(json.dumps(answer).encode())
