"""Serves the stand-in to the real drivers, which run `program` as they would a host's helper."""

import json
import shutil
import socketserver
import sys
import tempfile
import threading
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import libvirt

from hypervisor.gpu import hostdevs
from hypervisor.helper import verbs
from hypervisor.helper.wire import Failure
from hypervisor.model import HostConfig
from tests.support.standin.machine import StandInMachine

URI = "test:///default"
_PROGRAM = """#!{python} -IS
import _socket, os
stream = _socket.socket(_socket.AF_UNIX)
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
        self.machine = StandInMachine(cards, lambda: set(hostdevs.holders(self.libvirt)))
        self._crashes = []
        self._folder = Path(tempfile.mkdtemp())
        self.program = self._folder / "helper"
        socket = str(self._folder / "socket")
        self.program.write_text(_PROGRAM.format(python=sys.executable, path=socket))
        self.program.chmod(0o755)
        self._server = socketserver.UnixStreamServer(socket, self._serve)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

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
        """Its entry in a site file."""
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
        self.machine.reboot()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self.reboot()
        for domain in self.libvirt.listAllDomains():
            domain.undefine()
        self.libvirt.close()
        shutil.rmtree(self._folder)
        if self._crashes:
            raise self._crashes[0]

    def _serve(self, stream, _address, _server):
        with stream.makefile("rb") as lines:
            request = lines.readline()
        try:
            answer = verbs.run(self.machine, *verbs.parse(request))
        except Failure as error:
            answer = verbs.refusal(error)
        except BaseException as error:
            self._crashes.append(error)
            return
        stream.sendall(json.dumps(answer).encode())
