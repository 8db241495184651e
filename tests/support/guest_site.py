"""A live site whose desktops are real domains on an isolated network, with stand-in guests."""

import os
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import libvirt

from bookables.core.guests import account_name
from bookables.db import db
from bookables.models.desktops import Desktop
from bookables.services.storage.guest_secrets import secrets_of
from hypervisor import local_libvirt
from hypervisor.virt.connection import resolve_uri
from hypervisor.virt.desktop_xml import mac_address
from tests.support.guests import bootable_image
from tests.support.live import LiveSite
from tests.support.networks import isolated_network
from tests.support.openssh import HelperOverSsh
from tests.support.postgres import unavailable
from tests.support.sites import campus, eventually
from tests.support.standin.guest import StandInGuest


class GuestSite(LiveSite):
    """With `over_ssh`, the node is treated as remote, and its guests are reached through sshd."""

    def __init__(self, *, over_ssh=False):
        if os.geteuid():
            unavailable("Only root can make the namespaces that stand in for guests")
        # QEMU's account cannot enter pytest's own folders.
        self.folder = Path(tempfile.mkdtemp(prefix="bookables-test-", dir="/var/tmp"))
        self.folder.chmod(0o755)
        super().__init__(self.folder)
        self.guests = {}
        self._cleanup = ExitStack()
        self._cleanup.callback(shutil.rmtree, self.folder)
        local_libvirt.ensure_daemon()
        self.libvirt = self._cleanup.enter_context(closing(libvirt.open(resolve_uri("local"))))
        self.network, _ = self._cleanup.enter_context(isolated_network(self.libvirt))
        images = self.folder / "images"
        images.mkdir()
        bootable_image(images / "green.qcow2")
        pool = self.libvirt.storagePoolCreateXML(
            f"<pool type='dir'><name>{self.network.name()}</name>"
            f"<target><path>{images}</path></target></pool>"
        )
        self._cleanup.callback(pool.destroy)
        self.helper = HelperOverSsh(self.folder / "ssh") if over_ssh else None

    def document(self, people=3, **template):
        """Returns `campus`, with desktops from the template Lab, which has these settings."""
        image = {"node": "node-1", "pool": self.network.name(), "volume": "green.qcow2"}
        size = {"memory_mib": 128, "vcpus": 1}
        lab = {"name": "Lab", "network": self.network.name()} | image | size | template
        document = campus(uri="local", profile="A40-1Q", people=people, templates=[lab])
        for desktop in document["desktops"]:
            desktop["template"] = "Lab"
        if self.helper:
            document["nodes"][0]["helper"] = self.helper.address
        return document

    def start_guest(self, number, minutes=600):
        """Starts the desktop d<number> as its owner, and returns its guest, with no servers yet."""
        path = f"/desktops/d{number}/start"
        eventually(lambda: self.api(f"u{number}", "POST", path, minutes=minutes)[0] == 202)
        eventually(lambda: self.desktop(number)["state"] == "running")
        return self.attach_guest(self.row_id(f"d{number}"))

    def attach_guest(self, desktop_id):
        """Gives a running desktop its stand-in guest, in place of any earlier one."""
        if desktop_id in self.guests:
            self.guests.pop(desktop_id).close()
        with self.app.app_context():
            desktop = db.session.get_one(Desktop, desktop_id)
            self.guests[desktop_id] = StandInGuest(
                self.folder / f"guest-{desktop_id}",
                self.network.bridgeName(),
                mac_address(desktop.uuid),
                account_name(desktop.owner.username),
                secrets_of(desktop),
            )
        return self.guests[desktop_id]

    def close(self):
        with self._cleanup:
            for guest in self.guests.values():
                guest.close()
            super().close()
            if self.helper:
                self.helper.close()
