"""Turns what people typed into the host name, account name and SSH keys for a guest."""

import base64
import hashlib
import re
import unicodedata

from bookables.core.i18n import _

MAX_KEYS = 20
_MAX_KEY_LENGTH = 4000
_KEY = re.compile(
    r"(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d{3}|sk-[\w-]+@openssh\.com)"
    r"\s+([A-Za-z0-9+/]+={0,2})(?:\s+(.*))?"
)
# How many fields the binary part of each type of key has, counting the type. Other types have 3.
_FIELD_COUNTS = {"ssh-ed25519": 2, "sk-ecdsa-sha2-nistp256@openssh.com": 4}
# Linux distributions already have accounts or groups with these names, so cloud-init could not
# create them for a person.
_RESERVED_NAMES = re.compile(
    "root|admin|adm|bin|daemon|sys|sync|games|man|lp|mail|news|proxy|backup|list|nobody|operator"
    "|staff|users|sudo|wheel|video|audio|render|docker|disk|sshd|ftp"
)
_RESERVED_IN_WINDOWS = re.compile(
    "administrators?|guests?|system|defaultaccount|none|con|prn|aux|nul|(com|lpt)[0-9]"
)


def host_name(desktop: str) -> str:
    """Returns a valid host name that is made from a desktop's name."""
    return _slug(desktop, "[^a-z0-9]+")[:63].strip("-") or "desktop"


def account_name(username: str) -> str:
    """Returns a valid Linux account name that is made from a username."""
    name = _slug(username.partition("@")[0], "[^a-z0-9_]+").strip("-") or "user"
    return (f"u-{name}" if name[0].isdigit() or _RESERVED_NAMES.fullmatch(name) else name)[:32]


def windows_host_name(desktop: str, desktop_id: int) -> str:
    """Returns a name within Windows' 15 characters. The id keeps a class's names apart."""
    suffix = f"-{desktop_id}"
    return host_name(desktop)[: 15 - len(suffix)].rstrip("-") + suffix


def windows_account_name(username: str) -> str:
    """Returns a name within Windows' 20 characters, which no built-in account has."""
    name = account_name(username)
    return (f"u-{name}" if _RESERVED_IN_WINDOWS.fullmatch(name) else name)[:20]


def parse_ssh_keys(text: str) -> list[str]:
    """Returns the OpenSSH public keys in the text, which has one on each line, without repeats.

    Raises `ValueError` with a message that can be shown to the person.
    """
    if "PRIVATE KEY" in text or "PuTTY-User-Key-File" in text:
        raise ValueError(_("That is a private key: keep it secret. Paste the .pub file instead."))
    if "BEGIN SSH2 PUBLIC KEY" in text:
        raise ValueError(_("Paste the one-line OpenSSH form: ssh-keygen -i -f FILE prints it."))
    keys: dict[str, str] = {}
    for number, raw in enumerate(text.splitlines(), 1):
        line = raw.replace("\ufeff", "").strip()
        if not line or line.startswith("#"):
            continue
        match = _KEY.fullmatch(line) if len(line) <= _MAX_KEY_LENGTH else None
        if match is None or not _is_complete(match[1], match[2]):
            raise ValueError(
                _(
                    "Line %(number)s is not a whole public key. One looks like “ssh-ed25519 AAAA… "
                    "me”.",
                    number=number,
                )
            )
        comment = "".join(c for c in " ".join((match[3] or "").split()) if c.isprintable())
        keys.setdefault(match[2], f"{match[1]} {match[2]} {comment}".strip())
    if len(keys) > MAX_KEYS:
        raise ValueError(_("Keep at most %(max_keys)s keys.", max_keys=MAX_KEYS))
    return list(keys.values())


def fingerprint(key: str) -> str:
    """Returns the key's SHA-256 fingerprint, in the form that ssh-keygen prints."""
    digest = hashlib.sha256(base64.b64decode(key.split()[1])).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"


def _slug(text: str, unwanted: str) -> str:
    """Returns the text in lower-case ASCII, with a hyphen for each match of `unwanted`."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(unwanted, "-", letters.lower())


def _is_complete(kind: str, encoded: str) -> bool:
    """Whether a key's base64 part is complete. It must decode to a series of fields, each preceded
    by its length, of which the first repeats the key's type.
    """
    try:
        blob, fields = base64.b64decode(encoded), []
    except ValueError:
        return False
    while len(blob) >= 4 and (end := 4 + int.from_bytes(blob[:4])) <= len(blob):
        fields.append(blob[4:end])
        blob = blob[end:]
    return not blob and len(fields) == _FIELD_COUNTS.get(kind, 3) and fields[0] == kind.encode()
