"""Encrypts the secrets that the database must hold, under a key derived from the secret key."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from bookables.settings import current_settings


def seal(text: str, secret_key: str | None = None) -> str:
    """Encrypts a secret with `secret_key`, or by default with the site's secret key.

    An empty secret is stored empty, unencrypted.
    """
    return text and _cipher(secret_key).encrypt(text.encode()).decode()


def unseal(sealed: str, secret_key: str | None = None) -> str | None:
    """Decrypts a secret with `secret_key`, or by default with the site's secret key.

    Returns None if the secret was encrypted with another key.
    """
    try:
        return sealed and _cipher(secret_key).decrypt(sealed.encode()).decode()
    except InvalidToken:
        return None


def _cipher(secret_key: str | None = None) -> Fernet:
    source = (secret_key or current_settings().secret_key()).encode(errors="surrogateescape")
    key = HKDF(SHA256(), length=32, salt=None, info=b"bookables stored secrets").derive(source)
    return Fernet(base64.urlsafe_b64encode(key))
