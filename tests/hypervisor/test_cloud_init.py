"""The seed disk's boot script, run on a scratch copy of this computer's accounts.

tests/remote/test_linux_image.py has the real cloud-init run it.
"""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from hypervisor import cloud_init
from hypervisor.model import Login, SiteAccess
from tests.support.postgres import unavailable

ANA = Login("pc", "ana", "first-word", site_access=SiteAccess("ssh-ed25519 KEY1 x", "app1", "see1"))
BEN = Login("pc", "ben", "other-word", site_access=SiteAccess("ssh-ed25519 KEY2 x", "app2", "see2"))
_BOOT = """
for folder in etc home run var; do mount --bind $folder /$folder; done
exec sh seed/boot.sh "$@"
"""


class Disk:
    def __init__(self, folder):
        self.folder = folder
        for name in ("etc/ssh", "home", "run", "var/lib/cloud/instances", "seed"):
            (folder / name).mkdir(parents=True)
        for name in ("passwd", "group", "login.defs", "nsswitch.conf"):
            shutil.copy(f"/etc/{name}", folder / "etc")
        for name in ("pam.d", "security"):
            shutil.copytree(f"/etc/{name}", folder / "etc" / name)
        (folder / "etc/shadow").write_text("root:*:1::::::\n")
        self.host_key = folder / "etc/ssh/ssh_host_ed25519_key"

    def boot(self, uuid, login):
        """Runs the script, and then leaves what cloud-init's module for SSH would."""
        files = cloud_init.seed_files(uuid, login, data_disk=False)
        for name, text in files.items():
            (self.folder / "seed" / name).write_text(text)
        command = ["unshare", "--mount", "sh", "-ec", _BOOT, "sh", uuid, login.user]
        subprocess.run(command, cwd=self.folder, env={"PATH": "/usr/sbin:/usr/bin"}, check=True)
        self.finish(json.loads(files["meta-data"])["instance-id"], files["user-data"])

    def finish(self, instance_id, user_data):
        instance = self.folder / "var/lib/cloud/instances" / instance_id
        (instance / "sem").mkdir(parents=True, exist_ok=True)
        (instance / "sem/config_ssh").touch()
        (instance / "user-data.txt").write_text(user_data)
        if not self.host_key.exists():
            self.host_key.write_text(os.urandom(8).hex())

    def identity(self):
        return (self.folder / "etc/shadow").read_text(), self.host_key.read_text()

    def keys_of(self, account):
        return self.folder / "home" / account / ".ssh/authorized_keys"

    def holds(self, *texts):
        """Searches what a template would be saved from."""
        command = ["grep", "-rqF", *(f"-e{text}" for text in texts), "etc", "home", "var"]
        return subprocess.run(command, cwd=self.folder).returncode == 0


@pytest.fixture
def disk(tmp_path):
    if os.geteuid():
        unavailable("Only root can add accounts")
    disk = Disk(tmp_path)
    disk.boot("one", ANA)
    return disk


def test_the_owner_gets_a_password_the_sites_key_and_tokens_that_only_they_can_read(disk):
    tokens, keys = disk.folder / "run/bookables/tokens", disk.keys_of("ana")

    assert "ana:$" in disk.identity()[0]
    assert keys.read_text().split()[:2] == ["ssh-ed25519", "KEY1"]
    assert tokens.read_text() == "APP_TOKEN=app1\nVIEWER_TOKEN=see1\n"
    assert (tokens.stat().st_mode & 0o777, keys.stat().st_mode & 0o777) == (0o400, 0o600)
    assert tokens.stat().st_uid == keys.stat().st_uid != 0
    assert not disk.holds("first-word", "app1", "see1")


def test_new_keys_and_secrets_leave_the_password_the_host_key_and_the_owners_keys_alone(disk):
    before, own = disk.identity(), "ssh-ed25519 OWN bookables"
    disk.keys_of("ana").write_text(disk.keys_of("ana").read_text() + own)

    for _ in range(2):
        disk.boot("one", replace(ANA, ssh_keys=("ssh-ed25519 NEW",), site_access=BEN.site_access))

    assert disk.identity() == before
    lines = disk.keys_of("ana").read_text().splitlines()
    assert own in lines
    assert [line.split()[1] for line in lines if line] == ["OWN", "KEY2"]


def test_a_guest_that_the_first_release_set_up_keeps_its_password_and_host_key(disk):
    shutil.rmtree(disk.folder / "var/lib/cloud/instances")
    disk.keys_of("ana").unlink()
    disk.finish("one-0ld5eed0", '{"plain_text_passwd": "first-word"}')
    before = disk.identity()

    disk.boot("one", ANA)

    assert disk.identity() == before
    assert disk.holds("KEY1") and not disk.holds("first-word")


@pytest.mark.parametrize("account", ["ana", "ben"])
def test_a_desktop_made_from_a_saved_one_shares_no_key_or_password_with_it(disk, account):
    shadow, host_key = disk.identity()

    disk.boot("two", replace(BEN, user=account))

    assert "KEY2" in disk.keys_of(account).read_text()
    assert not disk.holds("KEY1", host_key)
    (entry,) = (line for line in disk.identity()[0].splitlines() if line.startswith(account))
    assert entry.startswith(f"{account}:$") and entry not in shadow
