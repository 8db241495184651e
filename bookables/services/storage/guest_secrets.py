"""The secrets with which the site, and only the site, gets into a desktop's services.

They are derived from one random secret for each desktop, which is stored encrypted. So a guest's
owner, who can read them in the guest, learns nothing about any other desktop's.
"""

import hmac
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from bookables.db import require_writing
from bookables.models.desktops import Desktop, new_guest_password, new_guest_secret


@dataclass(frozen=True)
class GuestSecrets:
    """Guests keep what they were given, so the way in which each value is derived never changes."""

    secret: str = field(repr=False)

    @property
    def app_token(self) -> str:
        """The token or password that the guest's web apps ask for."""
        return self._derive("app token").hex()

    @property
    def viewer_token(self) -> str:
        """The password that lets a teacher watch the streamed desktop, but not control it."""
        return self._derive("viewer token").hex()

    @property
    def windows_password(self) -> str:
        """The owner's password. Its start makes it complex enough for Windows' password policy."""
        return f"Bk-{self._derive('windows password').hex()[:16]}"

    @property
    def ssh_private_key(self) -> bytes:
        """The key with which the site logs in for the terminal and files, in OpenSSH's format."""
        return self._ssh_key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())

    @property
    def ssh_public_key(self) -> str:
        """The line for the guest's authorized_keys."""
        key = self._ssh_key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
        return f"{key.decode()} bookables"

    @property
    def _ssh_key(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self._derive("ssh key"))

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self.secret.encode(), purpose.encode(), "sha256")


def secrets_of(desktop: Desktop) -> GuestSecrets | None:
    """Returns None if the site's secret key has changed since the desktop got its secrets."""
    secret = desktop.guest_secret
    return GuestSecrets(secret) if secret else None


def replace_lost(desktop: Desktop) -> None:
    """Replaces the secrets that the site can no longer decrypt. The guest has them once it boots.

    The first password is set only on a new disk, so until then a new one would be shown in vain.
    """
    require_writing()
    if desktop.guest_secret is None:
        desktop.sealed_guest_secret, desktop.seed_outdated = new_guest_secret(), True
    if desktop.guest_password is None and not desktop.has_disk:
        desktop.sealed_guest_password = new_guest_password()
