"""Builds the NoCloud seed disk, which gives cloud-init a Linux guest's name, user and keys."""

import hashlib
import io
import json

from hypervisor.model import Login

# Every seed disk has this size, so that a new one can be written over the old one.
SEED_BYTES = 2**19
DATA_SERIAL = "data"


def user_data(login: Login, *, data_disk: bool) -> str:
    """Returns the cloud-config text that creates the user and mounts the data disk, if any."""
    user: dict[str, object] = {
        "name": login.user,
        "shell": "/bin/bash",
        "sudo": "ALL=(ALL) NOPASSWD:ALL",
        "plain_text_passwd": login.password,
        "lock_passwd": False,
    }
    if login.ssh_keys:
        user["ssh_authorized_keys"] = list(login.ssh_keys)
    config: dict[str, object] = {"hostname": login.hostname, "users": [user], "ssh_pwauth": False}
    if data_disk:
        device = f"/dev/disk/by-id/virtio-{DATA_SERIAL}"
        # cloud-init's own fs_setup would format a whole disk even if it has a file system. This
        # command formats the disk only if blkid finds nothing on it.
        config["bootcmd"] = [f"blkid -p {device}; [ $? != 2 ] || mkfs.ext4 -q -L data {device}"]
        config["mounts"] = [[device, "/data", "auto", "defaults,nofail", "0", "2"]]
        config["runcmd"] = [["chown", f"{login.user}:", "/data"]]
    # JSON is valid YAML, and it safely quotes whatever a person typed.
    return f"#cloud-config\n{json.dumps(config, indent=1, ensure_ascii=False)}\n"


def seed(uuid: str, login: Login, *, data_disk: bool) -> bytes:
    """Returns the seed disk as an ISO 9660 image of `SEED_BYTES` bytes."""
    from pycdlib.pycdlib import PyCdlib

    config = user_data(login, data_disk=data_disk)
    # cloud-init runs once for each instance id, so the id must change when the configuration does.
    instance = f"{uuid}-{hashlib.sha256(config.encode()).hexdigest()[:8]}"
    metadata = json.dumps({"instance-id": instance, "local-hostname": login.hostname})
    disk, output = PyCdlib(), io.BytesIO()
    disk.new(interchange_level=3, joliet=3, rock_ridge="1.09", vol_ident="cidata")
    for name, text in (("user-data", config), ("meta-data", metadata)):
        data, iso_name = text.encode(), f"/{name.replace('-', '').upper()}.;1"
        disk.add_fp(io.BytesIO(data), len(data), iso_name, rr_name=name, joliet_path=f"/{name}")
    disk.write_fp(output)
    disk.close()
    return output.getvalue().ljust(SEED_BYTES, b"\0")
