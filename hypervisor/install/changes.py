"""Changes a computer's set-up in ways that are safe to repeat, or only says what it would do."""

from __future__ import annotations

import difflib
import hashlib
import json
import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

ACCOUNT = "bookables"
UNITS = Path("/etc/systemd/system")
RECORD = Path("/var/lib/bookables-install/record.json")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class InstallError(Exception):
    """A step failed, or the computer lacks something. The text says what to do."""


class Changes:
    """The changes of one run.

    The record holds a digest of each file that earlier runs offered. A file that differs from its
    digest has been edited by an admin.
    """

    def __init__(
        self, say: Callable[[str], None], *, dry_run: bool, overwrite: bool, record: Path = RECORD
    ) -> None:
        self.say, self.dry_run = say, dry_run
        self._overwrite, self._record_file = overwrite, record
        self._count = 0
        self._unwritten: dict[Path, bytes] = {}
        try:
            self._record = dict(json.loads(self.read(record) or "{}"))
        except (ValueError, TypeError) as error:
            raise InstallError(f"{record} is damaged. Delete it, and try again.") from error

    def read(self, path: Path) -> bytes | None:
        """Returns a file's contents. In a dry run, that is what they would be by now."""
        if path in self._unwritten:
            return self._unwritten[path]
        return path.read_bytes() if path.exists() else None

    def announce(self, action: str) -> bool:
        """Prints a change that is due, and returns whether it should really be made."""
        self._count += 1
        self.say(f"Would {action}" if self.dry_run else f"{action[0].upper()}{action[1:]}")
        return not self.dry_run

    def do(self, action: str, *commands: Sequence[str], user: str | None = None) -> None:
        if self.announce(action):
            for command in commands:
                run(*command, user=user)

    def do_if_changed(self, key: str, inputs: bytes, action: str, *commands: Sequence[str]) -> None:
        """Runs the commands, unless they last succeeded for this key with the same inputs."""
        if self._record.get(key) != _digest(inputs):
            if commands:
                self.do(action, *commands)
            self._remember(key, inputs)

    def do_once(self, action: str, *commands: Sequence[str]) -> None:
        """Runs the commands until they have succeeded once, so that an admin may undo them."""
        self.do_if_changed(" ".join(commands[0]), b"", action, *commands)

    def replace(self, path: Path, data: bytes, mode: int = 0o644) -> None:
        """Writes a file that is not for admins to edit, such as a program."""
        if self.read(path) != data:
            self._write(f"write {path}", path, data, mode)

    def offer(self, path: Path, data: bytes, mode: int = 0o644) -> None:
        """Writes a file of settings, unless an admin has edited it."""
        present, offered = self.read(path), self._record.get(str(path))
        if present is None:
            self._write(f"write {path}", path, data, mode)
        elif present == data:
            pass
        elif _digest(present) == offered:
            self._write(f"update {path}", path, data, mode)
            self._show_difference(path, present, data)
        elif self._overwrite:
            backup = _unused_name(path, ".old")
            self._write(f"save your {path} as {backup.name}", backup, present, mode)
            self._write(f"overwrite {path}", path, data, mode)
            self._show_difference(path, present, data)
        elif _digest(data) == offered:
            self.say(f"Keep {path}, which you have edited")
        else:
            beside = _unused_name(path, ".new")
            action = f"keep {path}, which you have edited, and write the new one as {beside.name}"
            self._write(action, beside, data, mode)
            self._show_difference(path, present, data)
        self._remember(str(path), data)

    def add_account(self) -> None:
        if home_of(ACCOUNT) is None:
            # The account needs a shell, because libvirt and the helper are reached through SSH.
            options = ("--system", "--create-home", "--user-group", "--shell", "/bin/sh")
            self.do(f"make the account {ACCOUNT}", ("useradd", *options, ACCOUNT))

    def add_ssh_lines(self, name: str, lines: Sequence[str], action: str) -> None:
        """Adds lines to a file in the account's .ssh folder.

        The account does that itself. Root could be led astray by a link in the account's home.
        """
        script = 'umask 077 && mkdir -p .ssh && printf "\\n%s\\n" "$2" >>".ssh/$1"'
        self.do(action, ("sh", "-c", script, "sh", name, "\n".join(lines)), user=ACCOUNT)

    def reload_systemd(self, key: str, files: Sequence[Path]) -> None:
        contents = b"\0".join(self.read(path) or b"" for path in files)
        self.do_if_changed(key, contents, "reload systemd", ("systemctl", "daemon-reload"))

    def finish(self) -> None:
        if not self._count:
            self.say("Nothing needed to change.")
        elif self.dry_run:
            self.say("This was a dry run, so nothing has changed.")

    def _write(self, action: str, path: Path, data: bytes, mode: int) -> None:
        if self.announce(action):
            _write_whole(path, data, mode)
        else:
            self._unwritten[path] = data

    def _remember(self, key: str, data: bytes) -> None:
        if not self.dry_run and self._record.get(key) != _digest(data):
            self._record[key] = _digest(data)
            _write_whole(self._record_file, json.dumps(self._record, indent=1).encode(), 0o600)

    def _show_difference(self, path: Path, present: bytes, data: bytes) -> None:
        # A file that only root may read can hold secrets, which do not belong in a terminal's log.
        if self.dry_run and path.stat().st_mode & 0o044:
            before, after = (text.decode(errors="replace").splitlines() for text in (present, data))
            for line in list(difflib.unified_diff(before, after, n=0, lineterm=""))[2:]:
                self.say(f"    {line}")


def require(packages_by_program: Mapping[str, str], manual: str) -> None:
    """Raises `InstallError` unless this is root, under systemd, and has all these programs."""
    if os.geteuid():
        raise InstallError("Run this as root.")
    if not Path("/run/systemd/system").is_dir():
        raise InstallError("This computer does not run systemd.")
    missing = [name for program, name in packages_by_program.items() if not find(program)]
    if missing:
        raise InstallError(f"Install {', '.join(missing)} first. {manual} lists the packages.")


def find(program: str) -> str | None:
    return shutil.which(program, path=_PATH)


def home_of(user: str) -> Path | None:
    try:
        return Path(pwd.getpwnam(user).pw_dir)
    except KeyError:
        return None


def read_ssh_file(name: str) -> str:
    """Returns a file of the account's .ssh folder, or nothing if there is no such file."""
    return (ask("cat", f".ssh/{name}", user=ACCOUNT) or "") if home_of(ACCOUNT) else ""


def run(*command: str, user: str | None = None) -> str:
    """Returns what the command printed, or raises `InstallError`."""
    environment = {"PATH": _PATH, "LC_ALL": "C.UTF-8"}
    try:
        account = pwd.getpwnam(user) if user else None
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
            umask=0o022,
            cwd=account.pw_dir if account else "/",
            user=account.pw_uid if account else None,
            group=account.pw_gid if account else None,
            extra_groups=[] if account else None,
        )
    except (OSError, KeyError) as error:
        raise InstallError(f"Cannot run {command[0]} as {user or 'root'}: {error}") from error
    if done.returncode:
        printed = (done.stderr or done.stdout).strip()
        raise InstallError(f"`{' '.join(command)}` failed:\n{printed}")
    return done.stdout


def ask(*command: str, user: str | None = None) -> str | None:
    """Returns what the command printed, or None if it failed."""
    try:
        return run(*command, user=user)
    except InstallError:
        return None


def is_active(unit: str) -> bool:
    return ask("systemctl", "is-active", unit) is not None


def is_enabled(unit: str) -> bool:
    return ask("systemctl", "is-enabled", unit) is not None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _unused_name(path: Path, suffix: str) -> Path:
    """Returns a name beside `path`. systemd, nginx and sudo all ignore files with such names."""
    while (path := path.with_name(path.name + suffix)).exists():
        pass
    return path


def _write_whole(path: Path, data: bytes, mode: int) -> None:
    """Writes a file in one step, so that nothing ever reads half of it."""
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir()
            folder.chmod(0o755)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".bookables.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
