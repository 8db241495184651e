"""Real tiny guests on a libvirt host, with no site around them."""

import asyncio
import shutil
import tempfile
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from uuid import uuid4

import libvirt

from hypervisor import local_libvirt
from hypervisor.connect import open_host
from hypervisor.errors import GuestUnreachable
from hypervisor.guest_network import GuestNetwork
from hypervisor.model import DesktopSpec, HostConfig
from hypervisor.virt.connection import resolve_uri
from tests.support.guests import shell
from tests.support.sites import eventually
from tests.support.threads import run_async


class TinyDesktops:
    def __init__(self, uri="local"):
        local_libvirt.ensure_daemon()
        # QEMU's account cannot enter pytest's own folders.
        self.folder = Path(tempfile.mkdtemp(prefix="bookables-test-", dir="/var/tmp"))
        self.folder.chmod(0o755)
        self.config = HostConfig(
            "node-1", uri, self.folder, uuid4().hex[:8], datetime.now, ("NVIDIA A40",)
        )
        self.host = open_host(self.config)
        self.raw = libvirt.open(resolve_uri(uri))

    def create(self, title, network, **more):
        uuid = str(uuid4())
        spec = DesktopSpec(uuid, f"test-{uuid[:8]}", title, 256, 1, network=network, **more)
        self.host.create_desktop(spec)
        return spec

    def start(self, title, network, **more):
        spec = self.create(title, network, **more)
        self.host.start(spec.uuid)
        return spec

    def domain(self, spec):
        return self.raw.lookupByUUIDString(spec.uuid)

    def shell(self, spec, script):
        return shell(self.raw, spec.uuid, script)

    def own_address(self, spec):
        """Waits until the guest has an address, and returns it as the guest itself sees it."""
        script = "ip -o -4 address show eth0 | awk '{print $4}'"
        return eventually(lambda: self.shell(spec, script)).partition("/")[0]

    def first_bytes(self, spec, port, config=None):
        """Connects as the gateway does, and returns what the server says first."""

        async def connect():
            stream = await GuestNetwork().connect(config or self.config, spec.uuid, port)
            with closing(stream):
                return await asyncio.wait_for(asyncio.get_running_loop().sock_recv(stream, 99), 30)

        return run_async(connect())

    def wait_for(self, spec, port):
        def answer():
            with suppress(GuestUnreachable, OSError):
                return self.first_bytes(spec, port)

        return eventually(answer, 180)

    def network_findings(self):
        return [found for found in self.host.check() if found.subject.startswith("network")]

    def close(self):
        self.host.remove_site()
        self.host.close()
        self.raw.close()
        shutil.rmtree(self.folder)
