"""Builds the tiny guest's seed disk, which tells it whom its SSH server and web app let in."""

import io
import tarfile

from hypervisor.cloud_init import SEED_BYTES
from hypervisor.model import Login


def pack(uuid: str, login: Login) -> bytes:
    """Returns a tar archive of files for the guest's /etc. It fills the whole disk."""
    access = login.site_access
    keys = [*([access.ssh_public_key] if access else []), *login.ssh_keys]
    files = {
        "desktop-id": [uuid],
        "hostname": [login.hostname],
        # The account has root's id, so that it shares its files with the shell on the display.
        "passwd": [f"{name}:x:0:0::/home:/bin/sh" for name in (login.user, "root")],
        "group": [f"{login.user}:x:0:"],
        "authorized_keys": keys,
    }
    if access:
        files["httpd.conf"] = [f"/:{login.user}:{access.app_token}"]
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, lines in files.items():
            data = "".join(f"{line}\n" for line in lines).encode()
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o600
            archive.addfile(entry, io.BytesIO(data))
    return output.getvalue().ljust(SEED_BYTES, b"\0")
