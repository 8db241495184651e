"""Cleaning a copy of a desktop's disk, with real libvirt and the real tiny guest."""

import os
import re
import struct
import subprocess
import zlib
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import libvirt
import pytest

from hypervisor import local_libvirt, tiny_guest
from hypervisor.errors import BadImage, HostError, OutcomeUnknown
from hypervisor.model import LOCAL_URI, TINY_POOL, HostConfig
from hypervisor.tiny_guest.cleaner import Report, parse_report
from hypervisor.virt import storage
from hypervisor.virt.cleaning import Cleaner
from hypervisor.virt.connection import Connection
from hypervisor.virt.xmltree import parse, serialize
from tests.support.guests import qemu_img
from tests.support.sites import eventually

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("storage")]
MIB = 2**20
SECTOR = 512
# Partitions start where old installers put them, so that no block lines up with a qcow2 cluster.
FIRST_SECTOR = 63
LINUX, SWAP, EFI = 0x83, 0x82, 0xEF
LUKS_HEADER = b"LUKS\xba\xbe\0\1"
BARE_SYSTEM = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\n",
    "etc/fstab": "/dev/sda1 / ext4 defaults 0 1\n",
    "usr/bin/cloud-init": "",
}


def run(*command, **options):
    environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def file_system(folder, files, *options, then=""):
    """Returns an ext4 file system. A `Path` in `files` is a link, and `then` is for debugfs."""
    tree, image = folder / uuid4().hex, folder / uuid4().hex
    for name, content in files.items():
        (path := tree / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    run("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-d", tree, *options, image, "16M")
    run("debugfs", "-w", "-f", "-", image, input=then)
    return image.read_bytes()


def system(folder, files=None, then=""):
    return file_system(folder, BARE_SYSTEM | (files or {}), then=then)


def swap(folder, content):
    (path := folder / uuid4().hex).write_bytes(bytes(4096) + content.ljust(MIB - 4096, b"\0"))
    run("mkswap", path)
    return path.read_bytes()


def fat(folder):
    (path := folder / uuid4().hex).write_bytes(bytes(2 * MIB))
    run("busybox", "mkdosfs", path)
    return path.read_bytes()


def partitioned(*partitions):
    """Returns a disk with an MBR and these (type, content) partitions, and their offsets."""
    table, body, offsets = b"", b"", []
    for kind, content in partitions:
        offsets.append(FIRST_SECTOR * SECTOR + len(body))
        table += struct.pack("<4xB3xII", kind, offsets[-1] // SECTOR, len(content) // SECTOR)
        body += content
    start = bytes(440) + struct.pack("<I2x", 0xABCD1234) + table.ljust(64, b"\0") + b"\x55\xaa"
    return start.ljust(FIRST_SECTOR * SECTOR, b"\0") + body, offsets


class Node:
    """A site's view of one libvirt daemon, with a pool that holds a desktop's disk."""

    def __init__(self, config, pool, folder):
        self.config, self.pool, self.folder = config, pool, folder
        self.connection = Connection(config.uri)
        self.storage = storage.Storage(self.connection, config)
        self.guest = tiny_guest.ensure_built()

    def cleaner(self):
        """Each call gets a new one, as it would after a crash."""
        return Cleaner(self.connection, self.storage, self.config.site_id)

    def add_disk(self, content, base_format="raw"):
        """The desktop's disk is an overlay on a base of that format, or else stands alone."""
        (raw := self.folder / "content").write_bytes(content)
        self.disk, base = self.folder / "desktop.qcow2", self.folder / "base"
        qemu_img("convert", "-f", "raw", "-O", base_format or "qcow2", raw, base)
        raw.unlink()
        if base_format:
            qemu_img("create", "-f", "qcow2", "-b", base, "-F", base_format, self.disk)
        else:
            base.rename(self.disk)

    def ask(self, *, tiny=False):
        def ask():
            return self.cleaner().cleaned_copy(
                self.pool, "desktop.qcow2", "image", self.guest, tiny=tiny
            )

        with suppress(OutcomeUnknown):
            return self.connection.change(ask)

    def cleaned(self, *, tiny=False):
        """Flattens the cleaned copy as the site does, and returns the result as a raw file."""
        before = self.disk.read_bytes()
        copy = eventually(lambda: self.ask(tiny=tiny), 300)
        xml = storage.volume_xml("flat", copy.info()[1], "raw", "0644")
        self.storage.pool(self.pool).createXMLFrom(serialize(xml), copy)
        self.discard()
        assert self.disk.read_bytes() == before and not self.leftovers()
        return self.folder / "flat"

    def discard(self):
        self.connection.change(lambda: self.cleaner().discard(self.pool, "image"))

    def domains(self):
        everything = self.connection.raw.listAllDomains()
        return [each for each in everything if each.name().startswith(self.storage.prefix)]

    def leftovers(self):
        volumes = [p.name for p in self.folder.glob("bookables-*") if "tiny-guest" not in p.name]
        return volumes + [domain.name() for domain in self.domains()]


@pytest.fixture
def new_node(first, tmp_path):
    nodes = []

    def make(uri, pool, folder):
        config = HostConfig(
            "node", uri, tmp_path, uuid4().hex[:8], lambda: datetime.now(UTC), ("NVIDIA A40",)
        )
        nodes.append(Node(config, pool, folder))
        return nodes[-1]

    yield make
    for node in nodes:
        with closing(node.connection):
            local_libvirt.remove_site(node.config)


@pytest.fixture
def node(first, new_pool, new_node):
    return new_node(LOCAL_URI, *new_pool(first))


class Files:
    """Reads a file system in a raw disk, which must pass a full check."""

    def __init__(self, disk, offset=0):
        self._name = f"{disk}?offset={offset}"
        run("e2fsck", "-fn", self._name)

    def read(self, path):
        return run("debugfs", "-R", f"cat {path}", self._name)

    def names(self, path):
        listing = run("debugfs", "-R", f"ls -p {path}", self._name)
        return set(re.findall(r"^/[1-9]\d*/\d+/\d+/\d+/([^/]+)/", listing, re.M)) - {".", ".."}


def secrets_in(data):
    return set(re.findall(rb"SECRET-[\w./-]+", data))


def secret_files(paths):
    return {path: f"SECRET-{path}\n" for path in paths.split()}


@pytest.mark.long
def test_a_linux_system_keeps_its_software_and_nothing_of_its_builder(node, tmp_path):
    kept = {
        "usr/bin/cloud-init": "#!/bin/sh\n",
        "opt/cad/program": "software " * 50_000,
        "opt/licences/.profile": "a service's home",
        "root/.bashrc": "alias l=ls\n",
        "etc/ssh/sshd_config": "Port 22\n",
        "etc/netplan/60-lab.yaml": "network: {}\n",
    }
    # Each of these files is given as it is before, and as it must be after.
    edited = {
        "etc/passwd": (
            "root:x:0:0::/root:/bin/bash\nadalove:x:1000:1000::/home/adalove:/bin/bash\n"
            "flexlm:x:1001:1001::/opt/licences:/usr/sbin/nologin\n"
            "bobkahn:x:1002:100::/srv/bobkahn:/bin/sh\ncarlsag:x:59999:100::/opt:/bin/sh\n"
            "nobody:x:65534:65534::/:/bin/sh\n",
            "root:x:0:0::/root:/bin/bash\nflexlm:x:1001:1001::/opt/licences:/usr/sbin/nologin\n"
            "nobody:x:65534:65534::/:/bin/sh\n",
        ),
        "etc/shadow": (
            "root:SECRET-root:1::::::\nadalove:SECRET-hash:1::::::\nflexlm:!:1::::::\n",
            "root:*:1::::::\nflexlm:!:1::::::\n",
        ),
        "etc/group": (
            "sudo:x:27:adalove\nvideo:x:44:bobkahn,flexlm,adalove\nadalove:x:1000:\nlab:x:1005:\n",
            "sudo:x:27:\nvideo:x:44:flexlm\nlab:x:1005:\n",
        ),
        "etc/gshadow": ("video:*:adalove:adalove,flexlm\nadalove:!::\n", "video:*::flexlm\n"),
        "etc/subuid": ("adalove:100000:65536\nflexlm:165536:65536\n", "flexlm:165536:65536\n"),
        "etc/sudoers": (
            "Defaults:adalove !lecture\nadalove ALL=/bin/a, \\\n /bin/b\n%adalove ALL=ALL\n"
            "%sudo\tALL=(ALL)  ALL\n",
            "%sudo\tALL=(ALL)  ALL\n",
        ),
        "etc/sudoers.d/lab": ("bobkahn ALL=ALL\nflexlm ALL=/bin/a\n", "flexlm ALL=/bin/a\n"),
        "etc/gdm3/custom.conf": ("[daemon]\nAutomaticLogin = adalove\n", "[daemon]\n"),
        "etc/machine-id": ("SECRET-machine-id\n", ""),
        "etc/hostname": ("SECRET-host\n", "localhost\n"),
        "etc/hosts": (
            "127.0.0.1 localhost\n127.0.1.1\tSECRET-host\n10.0.0.5 licences\n",
            "127.0.0.1 localhost\n10.0.0.5 licences\n",
        ),
    }
    fstab = (
        "# The order is not the order of mounting.\nPARTUUID=abcd1234-03 /var ext3 defaults 0 2\n"
        "LABEL=system / ext4 defaults 0 1\n/dev/sda2 /data/homes ext2 defaults 0 2\n"
        "/dev/sda4 none swap sw 0 0\n/swapfile none swap sw 0 0\n"
        "/data/homes/srv /srv none bind 0 0\nfiles:/lab /lab nfs defaults 0 0\n"
    )
    data_line = "/dev/disk/by-id/virtio-data /data auto defaults,nofail,comment=cloudconfig 0 2\n"
    edited["etc/fstab"] = (fstab + data_line, fstab)
    swap_file = swap(tmp_path, b"SECRET-swap-file " * 60_000)
    (journalled := tmp_path / "journalled").write_bytes(b"SECRET-journal".ljust(4096))
    root = file_system(
        tmp_path,
        kept
        | {path: before for path, (before, _) in edited.items()}
        | {"home": Path("/data/homes"), "swapfile": swap_file, "srv/.keep": ""}
        | secret_files(
            "etc/shadow- etc/passwd- etc/ssh/ssh_host_ed25519_key etc/ssh/ssh_host_rsa_key.pub "
            "etc/sudoers.d/90-cloud-init-users etc/netplan/50-cloud-init.yaml root/.ssh/id_rsa "
            "etc/cloud/cloud.cfg.d/99-installer.cfg root/.bash_history tmp/.hidden opt/deleted "
            "opt/.ssh/authorized_keys"
        ),
        "-Lsystem",
        # The journal is left as after a forced stop.
        then=f"rm opt/deleted\njo\njw -b 4000 {journalled}\njc\n",
    )
    homes = file_system(
        tmp_path,
        {"datasets/cats": "meow"} | secret_files("adalove/.ssh/id_rsa srv/bobkahn/thesis deleted"),
        "-O^has_journal",
        then="rm deleted\nsif srv/bobkahn uid 1002\n",
    )
    var = file_system(
        tmp_path,
        {"lib/cloud/scripts/per-boot/lab": "echo", "lib/dpkg/status": "packages"}
        | secret_files(
            "lib/cloud/instances/d1/user-data.txt lib/systemd/random-seed lib/dbus/machine-id "
            "lib/systemd/linger/adalove lib/AccountsService/users/adalove mail/adalove "
            "spool/cron/crontabs/adalove lib/dhcp/dhclient.leases log/apt/history.log "
            "log/journal/id/system.journal tmp/file backups/shadow.bak deleted"
        ),
        *("-b1024", "-O^extent,^64bit,^flex_bg"),
        then="rm deleted\n",
    )
    swapped = swap(tmp_path, b"SECRET-swap-partition " * 40_000)
    content, offsets = partitioned((LINUX, root), (LINUX, homes), (LINUX, var), (SWAP, swapped))
    assert {b"SECRET-journal", b"SECRET-opt/deleted", b"SECRET-deleted"} < secrets_in(content)
    node.add_disk(content, "qcow2")

    flat = node.cleaned()

    data = flat.read_bytes()
    assert secrets_in(data) == set()
    assert re.findall(b"adalove|bobkahn|carlsag", data) == []
    root, homes, var = (Files(flat, offset) for offset in offsets[:3])
    expected = kept | {path: after for path, (_, after) in edited.items()}
    assert {path: root.read(path) for path in expected} == expected
    assert homes.names("/") == {"lost+found", "datasets", "srv"} and not homes.names("srv")
    assert var.names("lib/cloud") == {"scripts"} and var.names("log") == {"apt", "journal"}
    assert var.read("lib/dpkg/status") == "packages"
    # Both kinds of swap space are still ready for use.
    assert data[offsets[3] :][:4096] == swapped[:4096] and swap_file[:4096] in data


@pytest.mark.long
def test_a_remote_node_cleans_a_disk_that_has_no_base(new_node, new_pool, daemon, second, tmp_path):
    node = new_node(daemon.uri, *new_pool(second))
    network = {
        "etc/cloud/cloud.cfg.d/99-lab.cfg": "network: {config: disabled}\n",
        "etc/netplan/50-cloud-init.yaml": "written by the builder",
    }
    root = system(tmp_path, network | secret_files("root/.ssh/id_rsa"))
    content, offsets = partitioned((LINUX, root), (EFI, fat(tmp_path)))
    node.add_disk(content, None)

    flat = node.cleaned()

    assert not secrets_in(flat.read_bytes())
    assert Files(flat, offsets[0]).names("etc/netplan") == {"50-cloud-init.yaml"}
    assert flat.read_bytes()[offsets[1] : len(content)] == content[offsets[1] :]


@pytest.mark.long
def test_the_tiny_guests_home_loses_only_its_keys_and_history(new_node, tmp_path):
    """Its pool is in the site's home, which QEMU's usual account cannot enter."""
    node = new_node(LOCAL_URI, TINY_POOL, tmp_path / "disks")
    node.storage.pool(TINY_POOL)
    files = {"file": "thesis", ".bookables/before-shutdown": "sync"}
    node.add_disk(file_system(tmp_path, files | secret_files(".ssh/host-key-1 .ash_history")))

    flat = node.cleaned(tiny=True)

    assert not secrets_in(flat.read_bytes())
    assert {path: Files(flat).read(path) for path in files} == files


@pytest.mark.long
def test_a_tiny_guests_disk_that_was_never_formatted_is_clean(node):
    node.add_disk(bytes(MIB))
    assert node.cleaned(tiny=True).read_bytes() == bytes(MIB)


def lvm():
    """Returns the label of a physical volume, whose checksum is a CRC-32 with LVM's own start."""
    body = (struct.pack("<I", 32) + b"LVM2 001" + b"a" * 32).ljust(SECTOR - 20, b"\0")
    checksum = zlib.crc32(body, 0xF597A6CF ^ 0xFFFFFFFF) ^ 0xFFFFFFFF
    return (bytes(SECTOR) + b"LABELONE" + struct.pack("<QI", 1, checksum) + body).ljust(
        2 * MIB, b"\0"
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("cause", "contents"),
    [
        ("no cloud-init", lambda folder: [system(folder, then="rm usr/bin/cloud-init")]),
        ("Partition 2 uses LVM", lambda folder: [system(folder), lvm()]),
        ("Partition 1 is encrypted with LUKS", lambda _: [LUKS_HEADER.ljust(2 * MIB, b"\0")]),
        ("Partition 2 holds vfat", lambda folder: [system(folder), fat(folder)]),
        ("No Linux system", lambda _: [bytes(MIB)]),
        ("more than one Linux", lambda folder: [system(folder), system(folder)]),
        ("2 is not in /etc/fstab", lambda folder: [system(folder), file_system(folder, {"a": ""})]),
        ("damaged", lambda folder: [system(folder, then="clri <2>\nssv state 0")]),
        # The flags mark the key as immutable, so that it cannot be removed.
        (
            "id_rsa.*not permitted",
            lambda folder: [
                system(folder, {"root/.ssh/id_rsa": "key"}, "sif root/.ssh/id_rsa flags 0x80010")
            ],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_disk_that_cannot_be_cleaned_is_refused_with_the_cause(node, tmp_path, cause, contents):
    node.add_disk(partitioned(*((LINUX, content) for content in contents(tmp_path)))[0])

    with pytest.raises(BadImage, match=cause):
        eventually(node.ask, 300)

    assert not node.leftovers()


def test_a_run_that_dies_is_an_error_and_leaves_nothing(node):
    node.add_disk(bytes(MIB))
    assert node.ask() is None
    (domain,) = node.domains()
    domain.suspend()
    assert parse(domain.XMLDesc()).find("devices/interface") is None
    assert node.ask() is None
    domain.destroy()

    with pytest.raises(HostError, match="stopped before it was done"):
        node.ask()

    assert not node.leftovers()


@pytest.mark.long
@pytest.mark.parametrize(
    ("owner", "call"),
    [
        (storage, "replace_volume"),
        (libvirt.virDomain, "create"),
        (libvirt.virDomain, "undefine"),
    ],
    ids=["before the upload", "before the start", "while discarding"],
)
def test_cleaning_goes_on_after_a_crash(node, tmp_path, monkeypatch, owner, call):
    def crash(*_):
        raise RuntimeError("The worker was killed.")

    node.add_disk(file_system(tmp_path, secret_files(".ssh/key")))
    node.storage.install_tiny_guest(node.pool, node.guest)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(owner, call, crash)
        node.ask(tiny=True)
        node.discard()
    assert node.leftovers()

    assert not secrets_in(node.cleaned(tiny=True).read_bytes())


def test_giving_up_or_removing_the_site_stops_the_cleaning(node):
    node.add_disk(bytes(MIB))
    for stop in (node.discard, lambda: local_libvirt.remove_site(node.config)):
        node.ask()
        assert len(node.leftovers()) == 3
        stop()
        assert not node.leftovers()
    node.discard()


def test_a_disk_that_is_missing_is_named(node):
    with pytest.raises(HostError, match=r"no volume named desktop\.qcow2"):
        node.ask()
    assert not node.leftovers()


def test_a_report_is_one_line_of_printable_text():
    assert parse_report(b"bookables-report 1 a\x1b[2J\xff\nb") == Report(False, "a[2J\ufffd")
    assert parse_report(b"bin/clean\0bookables-report 0 ") is None
