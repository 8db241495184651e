"""Names and keys that are fit for a guest, from what people typed."""

import base64
import hashlib
import re
import unicodedata

MOST_KEYS = 20
_LONGEST_KEY = 4000
_KEY = re.compile(
    r"(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d{3}|sk-[\w-]+@openssh\.com)"
    r"\s+([A-Za-z0-9+/]+={0,2})(?:\s+(.*))?"
)
# The fields of a key's blob, its type included.
_FIELDS = {"ssh-ed25519": 2, "sk-ecdsa-sha2-nistp256@openssh.com": 4}
# Accounts and groups that distributions ship, which cloud-init could not make a person's own.
_TAKEN = re.compile(
    "root|admin|adm|bin|daemon|sys|sync|games|man|lp|mail|news|proxy|backup|list|nobody|operator"
    "|staff|users|sudo|wheel|video|audio|render|docker|disk|sshd|ftp"
)


def host_name(desktop: str) -> str:
    return _plain(desktop, "[^a-z0-9]+")[:63].strip("-") or "desktop"


def account_name(username: str) -> str:
    name = _plain(username.partition("@")[0], "[^a-z0-9_]+").strip("-") or "user"
    return (f"u-{name}" if name[0].isdigit() or _TAKEN.fullmatch(name) else name)[:32]


def read_keys(text: str) -> list[str]:
    """OpenSSH public keys, one a line. Raises `ValueError`, in words for the person."""
    if "PRIVATE KEY" in text or "PuTTY-User-Key-File" in text:
        raise ValueError("That is a private key: keep it secret. Paste the .pub file instead.")
    if "BEGIN SSH2 PUBLIC KEY" in text:
        raise ValueError("Paste the one-line OpenSSH form: ssh-keygen -i -f FILE prints it.")
    keys: dict[str, str] = {}
    for number, raw in enumerate(text.splitlines(), 1):
        line = raw.replace("\ufeff", "").strip()
        if not line or line.startswith("#"):
            continue
        match = _KEY.fullmatch(line) if len(line) <= _LONGEST_KEY else None
        if match is None or not _is_whole(match[1], match[2]):
            raise ValueError(
                f"Line {number} is not a whole public key. One looks like “ssh-ed25519 AAAA… me”."
            )
        comment = "".join(c for c in " ".join((match[3] or "").split()) if c.isprintable())
        keys.setdefault(match[2], f"{match[1]} {match[2]} {comment}".strip())
    if len(keys) > MOST_KEYS:
        raise ValueError(f"Keep at most {MOST_KEYS} keys.")
    return list(keys.values())


def fingerprint(key: str) -> str:
    digest = hashlib.sha256(base64.b64decode(key.split()[1])).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"


def _plain(text: str, unwanted: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(unwanted, "-", letters.lower())


def _is_whole(kind: str, encoded: str) -> bool:
    """The blob is a run of length-prefixed fields, and the first repeats the type."""
    try:
        blob, fields = base64.b64decode(encoded), []
    except ValueError:
        return False
    while len(blob) >= 4 and (end := 4 + int.from_bytes(blob[:4])) <= len(blob):
        fields.append(blob[4:end])
        blob = blob[end:]
    return not blob and len(fields) == _FIELDS.get(kind, 3) and fields[0] == kind.encode()
