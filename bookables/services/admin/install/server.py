"""Sets up the computer on which it runs as the site's server."""

import importlib.metadata
import importlib.util
import re
import socket
import sys
import sysconfig
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from bookables.errors import SetupError
from bookables.services.admin.install import as_setup_errors, environment, proxy, shipped
from bookables.services.admin.install.environment import ENV_FILE
from hypervisor.install.changes import (
    ACCOUNT,
    UNITS,
    Changes,
    ask,
    is_active,
    is_enabled,
    read_ssh_file,
    require,
    run,
)

_COMMAND = Path("/usr/local/bin/bookables")
_BACKUPS = "/var/backups/bookables"
_UNIT_FILES = ("web", "scheduler", "worker@", "ssh", "redis")
_PARTS = ("web", "scheduler", "worker@1", "worker@2", "worker@3")
_START_SECONDS = 300


def install(
    name: str | None, say: Callable[[str], None], *, dry_run: bool, overwrite: bool
) -> None:
    """Sets nginx up too if `name`, the site's host name, is given."""
    with as_setup_errors():
        if name:
            proxy.check_name(name)
        require({}, "")
        changes = Changes(say, dry_run=dry_run, overwrite=overwrite)
        example = shipped("bookables.env")
        defaults = environment.parse(example)
        # The admin's settings are never overwritten, since they may hold the only copy of a secret.
        present = changes.read(ENV_FILE)
        settings = defaults if present is None else environment.parse(present.decode())
        own_database, own_redis = (
            settings.get(key) == defaults[key]
            for key in ("BOOKABLES_DATABASE_URL", "BOOKABLES_REDIS_URL")
        )
        _check(settings, database=own_database, redis=own_redis, nginx=bool(name))

        changes.add_account()
        if not dry_run and ask(_program(), "--version", user=ACCOUNT) is None:
            raise SetupError(
                f"The account {ACCOUNT} cannot run {_program()}. Install Bookables where everyone "
                "can read it, such as in /opt/bookables."
            )
        if present is None:
            changes.replace(ENV_FILE, example.encode(), 0o600)
        _install_command(changes)
        _make_key_and_folders(changes)
        if own_database:
            _make_database(changes)
        if name:
            proxy.install(changes, name, settings.get("BOOKABLES_APPS_DOMAIN"))
        _run_units(changes, settings)
        changes.finish()
        if name and not dry_run:
            say(f"The site is at https://{name}")


def _check(settings: Mapping[str, str], *, database: bool, redis: bool, nginx: bool) -> None:
    needs = {
        "ssh-keygen": ("OpenSSH's client", True),
        "psql": ("PostgreSQL", database),
        "redis-server": ("Redis", redis),
        "nginx": ("nginx", nginx),
        "openssl": ("OpenSSL", nginx),
    }
    missing = {program: package for program, (package, needed) in needs.items() if needed}
    require(missing, "docs/deployment.md")
    url = settings.get("BOOKABLES_DATABASE_URL", "")
    if url.startswith("postgres") and not importlib.util.find_spec("psycopg"):
        raise SetupError("Install Bookables again, with [postgresql] after its name.")
    if database and ask("psql", "--command=SELECT 1", user="postgres") is None:
        raise SetupError("PostgreSQL does not answer. Start it, and try again.")


def _program() -> str:
    return str(Path(sysconfig.get_path("scripts"), "bookables"))


def _install_command(changes: Changes) -> None:
    # If pip itself installed the program there, the services run it.
    if Path(_program()) == _COMMAND:
        raise SetupError("Install Bookables in a virtual environment, such as /opt/bookables.")
    script = (
        f"#!{sys.executable} -I\n"
        f"# This runs Bookables as the account {ACCOUNT}, with the settings in {ENV_FILE}.\n"
        "from bookables.cli.installed import main\n\nmain()\n"
    )
    changes.offer(_COMMAND, script.encode(), 0o755)


def _make_key_and_folders(changes: Changes) -> None:
    if not read_ssh_file("id_ed25519.pub"):
        comment = f"{ACCOUNT}@{socket.gethostname()}"
        changes.do(
            "make the SSH key with which the site logs in to nodes",
            ("mkdir", "-p", "-m", "700", ".ssh"),
            ("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", comment, "-f", ".ssh/id_ed25519"),
            user=ACCOUNT,
        )
    # systemd makes the first two as well, but commands may need them before any unit has started.
    for folder in ("/var/lib/bookables", "/var/cache/bookables", _BACKUPS):
        if not Path(folder).exists():
            owner = (f"--owner={ACCOUNT}", f"--group={ACCOUNT}")
            changes.do(f"make {folder}", ("install", "--directory", "--mode=700", *owner, folder))


def _make_database(changes: Changes) -> None:
    def has(table: str, column: str) -> bool:
        query = f"SELECT 1 FROM {table} WHERE {column} = '{ACCOUNT}'"
        return bool(run("psql", "-XtA", f"--command={query}", user="postgres").strip())

    if not has("pg_roles", "rolname"):
        changes.do(f"make the PostgreSQL role {ACCOUNT}", ("createuser", ACCOUNT), user="postgres")
    if not has("pg_database", "datname"):
        # On a server that has no locale, PostgreSQL's default encoding is SQL_ASCII.
        options = (f"--owner={ACCOUNT}", "--encoding=UTF8", "--template=template0")
        changes.do(f"make the database {ACCOUNT}", ("createdb", *options, ACCOUNT), user="postgres")


def _run_units(changes: Changes, settings: Mapping[str, str]) -> None:
    files = [UNITS / f"bookables-{name}.service" for name in _UNIT_FILES]
    for path in files:
        text = shipped(path.name).replace("/opt/bookables/bin/bookables", _program())
        changes.offer(path, text.encode())
    changes.reload_systemd("server units", files)

    release = importlib.metadata.distribution("bookables").read_text("RECORD") or ""
    inputs = [release.encode(), *(changes.read(path) or b"" for path in (ENV_FILE, *files))]
    listing = run("systemctl", "list-units", "--state=active", "--plain", "bookables-*.service")
    running = re.findall(r"(?m)^bookables-(?:web|scheduler|ssh|worker@\S+)\.service", listing)
    restart = [("systemctl", "restart", *running)] if running else []
    action = "restart the site, whose program or settings have changed"
    changes.do_if_changed("site", b"\0".join(inputs), action, *restart)

    jump_host = ["ssh"] if settings.get("BOOKABLES_SSH_PORT") else []
    units = [f"bookables-{part}" for part in (*_PARTS, *jump_host)]
    for unit in units:
        changes.do_once(f"start {unit} at each boot", ("systemctl", "enable", unit))
    if stopped := [unit for unit in units if is_enabled(unit) and not is_active(unit)]:
        changes.do(f"start {', '.join(stopped)}", ("systemctl", "start", *stopped))
    if not changes.dry_run and is_enabled("bookables-web"):
        _wait_for_pages()


def _wait_for_pages() -> None:
    command = run("systemctl", "show", "--property=ExecStart", "bookables-web")
    if " web --port 8000 ;" not in command:
        # The admin has moved the pages elsewhere.
        return
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError, HTTPException):
            connection = HTTPConnection("127.0.0.1", 8000, timeout=30)
            connection.request("GET", "/healthz")
            if connection.getresponse().status == 200:
                return
        state = run("systemctl", "show", "--value", "--property=SubState", "bookables-web")
        if state.strip() != "running":
            break
        time.sleep(0.5)
    log = run("journalctl", "--unit=bookables-web", "--lines=10", "--output=cat")
    raise SetupError(f"All is installed, but the site does not start. Its log ends:\n{log.strip()}")
