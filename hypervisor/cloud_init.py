"""Builds the NoCloud seed disk, from which cloud-init or Cloudbase-Init sets a guest up.

cloud-init copies its configuration to the guest's system disk, which may be saved as a template.
So the desktop's secrets are separate files on the seed disk, and cloud_init_boot.sh reads them.
"""

import hashlib
import io
import json
import shlex
from pathlib import Path

from hypervisor.model import Login

# Every seed disk has this size, so that a new one can be written over the old one.
SEED_BYTES = 2**19
DATA_SERIAL = "data"
_LABEL = "cidata"
_BOOT_SCRIPT = Path(__file__).with_name("cloud_init_boot.sh")


def user_data(uuid: str, login: Login, *, data_disk: bool, sata: bool = False) -> str:
    """Returns the cloud-config text that sets up the user and mounts the data disk, if any."""
    user: dict[str, object] = {
        "name": login.user,
        "shell": "/bin/bash",
        "sudo": "ALL=(ALL) NOPASSWD:ALL",
        "lock_passwd": False,
    }
    if login.ssh_keys:
        user["ssh_authorized_keys"] = list(login.ssh_keys)
    # Only root may enter the folder, because everyone can read the files of an ISO image.
    mount = "/run/bookables-seed/disk"
    commands = [
        f"mkdir -m 700 {Path(mount).parent} && mkdir {mount}"
        f" && mount -o ro LABEL={_LABEL} {mount}"
        f" && {shlex.join(['sh', f'{mount}/boot.sh', uuid, login.user])}; umount {mount}"
    ]
    config: dict[str, object] = {
        "hostname": login.hostname,
        # This value keeps the owner's own lines in /etc/hosts, which `true` would overwrite.
        "manage_etc_hosts": "localhost",
        "users": [user],
        "ssh_pwauth": False,
        # The boot script deletes the host keys instead, and only those of another desktop.
        "ssh_deletekeys": False,
        "bootcmd": commands,
    }
    if data_disk:
        device = f"/dev/disk/by-id/{'ata-QEMU_HARDDISK_' if sata else 'virtio-'}{DATA_SERIAL}"
        # cloud-init's own fs_setup would format a whole disk even if it has a file system. This
        # command formats the disk only if blkid finds nothing on it.
        commands.append(f"blkid -p {device}; [ $? != 2 ] || mkfs.ext4 -q -L data {device}")
        config["mounts"] = [[device, "/data", "auto", "defaults,nofail,x-systemd.growfs", "0", "2"]]
        config["runcmd"] = [["chown", f"{login.user}:", "/data"]]
    # JSON is valid YAML, and it safely quotes whatever a person typed.
    return f"#cloud-config\n{json.dumps(config, indent=1, ensure_ascii=False)}\n"


def seed_files(uuid: str, login: Login, *, data_disk: bool, sata: bool = False) -> dict[str, str]:
    """Returns the text of each file on a Linux guest's seed disk, by name."""
    config = user_data(uuid, login, data_disk=data_disk, sata=sata)
    # cloud-init runs once for each instance id, so the id must change when the configuration does.
    instance = f"{uuid}-{hashlib.sha256(config.encode()).hexdigest()[:8]}"
    files = {
        "user-data": config,
        "meta-data": json.dumps({"instance-id": instance, "local-hostname": login.hostname}),
        "boot.sh": _BOOT_SCRIPT.read_text(),
        "password": f"{login.password}\n",
    }
    if access := login.site_access:
        files["site-key"] = f"{access.ssh_public_key}\n"
        files["tokens"] = f"APP_TOKEN={access.app_token}\nVIEWER_TOKEN={access.viewer_token}\n"
    return files


def windows_seed_files(uuid: str, login: Login) -> dict[str, str]:
    """Returns the text of each file on a Windows guest's seed disk, by name."""
    # Administrators may use Remote Desktop. Windows translates the group's name, and
    # Cloudbase-Init skips the names that it does not find.
    groups = [
        *("Administrators", "Administradores", "Administrateurs", "Administratoren"),
        *("Administratörer", "Järjestelmänvalvojat", "Rendszergazdák", "Администраторы"),
    ]
    user = {"name": login.user, "passwd": login.password, "groups": groups}
    config = f"#cloud-config\n{json.dumps({'users': [user]}, indent=1)}\n"
    # A new instance id sets the password again, so it must not follow the desktop's name.
    instance = f"{uuid}-{hashlib.sha256(config.encode()).hexdigest()[:8]}"
    about = {"instance-id": instance, "local-hostname": login.hostname}
    return {"user-data": config, "meta-data": json.dumps(about)}


def seed(uuid: str, login: Login, *, data_disk: bool, sata: bool = False) -> bytes:
    return pack(seed_files(uuid, login, data_disk=data_disk, sata=sata))


def pack(files: dict[str, str]) -> bytes:
    """Returns a seed disk with these files, as an ISO 9660 image of `SEED_BYTES` bytes."""
    from pycdlib.pycdlib import PyCdlib

    disk, output = PyCdlib(), io.BytesIO()
    disk.new(interchange_level=3, joliet=3, rock_ridge="1.09", vol_ident=_LABEL)
    for number, (name, text) in enumerate(files.items()):
        data, iso_name = text.encode(), f"/FILE{number}.;1"
        disk.add_fp(io.BytesIO(data), len(data), iso_name, rr_name=name, joliet_path=f"/{name}")
    disk.write_fp(output)
    disk.close()
    return output.getvalue().ljust(SEED_BYTES, b"\0")
