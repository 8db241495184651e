"""The NoCloud disk from which cloud-init learns a Linux guest's name, user and keys."""

import hashlib
import io
import json

from hypervisor.model import Login

# Fixed, so that a new seed can be written over the old one.
SEED_BYTES = 2**19
DATA_SERIAL = "data"


def user_data(login: Login, *, data_disk: bool) -> str:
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
        # Not cloud-init's fs_setup, which formats a whole disk even if it has a file system.
        config["bootcmd"] = [f"blkid -p {device}; [ $? != 2 ] || mkfs.ext4 -q -L data {device}"]
        config["mounts"] = [[device, "/data", "auto", "defaults,nofail", "0", "2"]]
        config["runcmd"] = [["chown", f"{login.user}:", "/data"]]
    # JSON is YAML, and quotes whatever a person typed.
    return f"#cloud-config\n{json.dumps(config, indent=1, ensure_ascii=False)}\n"


def seed(uuid: str, login: Login, *, data_disk: bool) -> bytes:
    from pycdlib.pycdlib import PyCdlib

    wishes = user_data(login, data_disk=data_disk)
    # cloud-init acts once for each instance id, so the id changes with what it has to do.
    instance = f"{uuid}-{hashlib.sha256(wishes.encode()).hexdigest()[:8]}"
    about = json.dumps({"instance-id": instance, "local-hostname": login.hostname})
    disk, output = PyCdlib(), io.BytesIO()
    disk.new(interchange_level=3, joliet=3, rock_ridge="1.09", vol_ident="cidata")
    for name, text in (("user-data", wishes), ("meta-data", about)):
        data, plain = text.encode(), f"/{name.replace('-', '').upper()}.;1"
        disk.add_fp(io.BytesIO(data), len(data), plain, rr_name=name, joliet_path=f"/{name}")
    disk.write_fp(output)
    disk.close()
    return output.getvalue().ljust(SEED_BYTES, b"\0")
