"""The jump host's own key. It is in the database, so backups and every server have the same one."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_ssh_private_key,
)

from bookables.core import guests
from bookables.db import writing
from bookables.errors import SetupError
from bookables.sealing import seal, unseal
from bookables.services.base.site import get_site

LOST = "The site's secret key does not open the jump host's key."
LOST_FIX = "Put back the former secret key, or run `bookables ssh --new-host-key`."


def private_key() -> str:
    """Returns the key in OpenSSH's format. The first call on a site makes it."""
    with writing():
        if not get_site().sealed_ssh_host_key:
            replace()
        # A lost key is not replaced unasked, since every client would then warn of an attack.
        if key := unseal(get_site().sealed_ssh_host_key):
            return key
    raise SetupError(f"{LOST} {LOST_FIX}")


def replace() -> None:
    key = Ed25519PrivateKey.generate()
    text = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
    with writing():
        get_site().sealed_ssh_host_key = seal(text)


def is_lost() -> bool:
    return unseal(get_site().sealed_ssh_host_key) is None


def fingerprint() -> str | None:
    """Returns None if the jump host has never run, or its key is lost."""
    if not (text := unseal(get_site().sealed_ssh_host_key)):
        return None
    public = load_ssh_private_key(text.encode(), None).public_key()
    return guests.fingerprint(public.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode())
