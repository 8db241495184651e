"""The settings that come from the environment: where state is kept, and which servers to use."""

import contextlib
import hashlib
import os
import re
import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path

from flask import current_app

from bookables.errors import SetupError

# The kernel limits a socket's path to 107 bytes.
LONGEST_SOCKET_PATH = 100


@dataclass(frozen=True)
class Settings:
    """One process's settings. Those that an admin edits are in the database instead."""

    home: Path
    outside_database_url: str | None = None
    outside_redis_url: str | None = None
    # The file through which tests move the time. See `bookables.clock`.
    clock_file: Path | None = None
    # The comma-separated addresses of proxies whose X-Forwarded-For and X-Forwarded-Proto are
    # trusted.
    trusted_proxies: str = ""
    requests_per_minute: int = 6000
    # Where people's computers find the jump host. With no port, the site has none. With no host, it
    # has the name by which they reach the site.
    ssh_host: str | None = None
    ssh_port: int | None = None
    # Desktops' web apps get host names under this domain. With none, they cannot be opened.
    apps_domain: str = ""

    @classmethod
    def from_environment(cls, default_home: str = "bookables") -> "Settings":
        data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
        home = Path(os.environ.get("BOOKABLES_HOME") or data / default_home)
        clock_file = os.environ.get("BOOKABLES_CLOCK_FILE")
        rate = os.environ.get("BOOKABLES_REQUESTS_PER_MINUTE") or str(cls.requests_per_minute)
        if not rate.isdecimal() or not int(rate):
            raise SetupError("BOOKABLES_REQUESTS_PER_MINUTE must be a number, 1 or more.")
        ssh_host = os.environ.get("BOOKABLES_SSH_HOST")
        if ssh_host and not re.fullmatch(r"\w[\w.-]*|[\da-fA-F]*(:[\da-fA-F]*){2,7}", ssh_host):
            raise SetupError("BOOKABLES_SSH_HOST must be a host name or an address, with no port.")
        ssh_port = os.environ.get("BOOKABLES_SSH_PORT")
        if ssh_port and not (ssh_port.isdecimal() and 0 < int(ssh_port) <= 65535):
            raise SetupError("BOOKABLES_SSH_PORT must be a number from 1 to 65535.")
        apps_domain = os.environ.get("BOOKABLES_APPS_DOMAIN", "").lower().removeprefix("*.")
        if not re.fullmatch(r"(([a-z0-9-]+\.)*[a-z][a-z0-9-]*)?", apps_domain):
            raise SetupError(
                "BOOKABLES_APPS_DOMAIN must be a domain, such as gpu-apps.example.net, "
                "with no scheme or port."
            )
        return cls(
            apps_domain=apps_domain,
            ssh_host=ssh_host or None,
            ssh_port=int(ssh_port) if ssh_port else None,
            requests_per_minute=int(rate),
            home=home.expanduser().resolve(),
            outside_database_url=os.environ.get("BOOKABLES_DATABASE_URL") or None,
            outside_redis_url=os.environ.get("BOOKABLES_REDIS_URL") or None,
            clock_file=Path(clock_file) if clock_file else None,
            trusted_proxies=os.environ.get("BOOKABLES_TRUSTED_PROXIES", ""),
        )

    def make_home(self) -> None:
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"Cannot use {self.home} as BOOKABLES_HOME: {error}") from error

    @property
    def database_file(self) -> Path:
        return self.home / "bookables.sqlite"

    @property
    def redis_url(self) -> str:
        return self.outside_redis_url or f"unix://{self.redis_socket}"

    @property
    def redis_socket(self) -> Path:
        """The socket of the site's private Redis.

        It is in the home, unless that path is too long or cannot be written in a URL.
        """
        inside = self.home / "redis.sock"
        plain = not set("%?#") & set(str(inside))
        if plain and len(os.fsencode(inside)) <= LONGEST_SOCKET_PATH:
            return inside
        folder = Path(tempfile.gettempdir()) / f"bookables-{os.geteuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid != os.geteuid():
            raise SetupError(f"{folder} belongs to someone else. Choose a shorter BOOKABLES_HOME.")
        return folder / f"{hashlib.sha256(os.fsencode(self.home)).hexdigest()[:16]}.sock"

    def secret_key(self) -> str:
        """Returns BOOKABLES_SECRET_KEY, or else the key in the home, created on first use."""
        if given := os.environ.get("BOOKABLES_SECRET_KEY"):
            return given
        path = self.home / "secret-key"
        if not path.exists():
            # Creating a hard link is atomic, so processes that start together agree on one key.
            with tempfile.NamedTemporaryFile("w", dir=self.home) as draft:
                draft.write(secrets.token_hex(32))
                draft.flush()
                with contextlib.suppress(FileExistsError):
                    os.link(draft.name, path)
        return path.read_text()


def current_settings() -> Settings:
    settings: Settings = current_app.config["BOOKABLES"]
    return settings


def packaged(folder: str) -> Path:
    """The path of a data folder: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
