"""Where the image's Debian packages come from. None of this is stored in the image."""

import re
import subprocess
from collections.abc import Sequence

from hypervisor.errors import HostError

SUITE = "bookworm"
_URL = re.compile(r"https?://[!-~]+")
_CONNECTION_OPTION = re.compile(r"Acquire::(https?::|Check-|Retries)", re.IGNORECASE)


def sources(mirrors: Sequence[str]) -> list[str]:
    """Returns apt's lines for these mirrors, or else this computer's own for the image's release.

    If there are none, mmdebstrap uses Debian's servers.
    """
    if mirrors:
        return [_line_for(url) for url in mirrors]
    listing = _ask_apt(
        "apt-get",
        "indextargets",
        "--format=deb $(REPO_URI) $(RELEASE) main",
        *("Identifier: Packages", "Origin: Debian", "Component: main"),
    )
    ours = re.compile(rf"deb \S+ {SUITE}(-updates|-security)? main")
    return sorted(set(filter(ours.fullmatch, listing)))


def apt_options() -> list[str]:
    """Returns the lines of apt's configuration that say how this computer reaches a mirror."""
    return list(filter(_CONNECTION_OPTION.match, _ask_apt("apt-config", "dump")))


def _line_for(url: str) -> str:
    if not _URL.fullmatch(url):
        raise HostError(
            "A mirror's address must begin with http:// or https://, and have no space."
        )
    suite = f"{SUITE}-security" if url.rstrip("/").endswith("-security") else SUITE
    return f"deb {url} {suite} main"


def _ask_apt(*command: str) -> list[str]:
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
