"""Sets up a node: this computer, or another one over SSH."""

import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from bookables.errors import SetupError
from bookables.services.admin.install import as_setup_errors, shipped
from hypervisor import helper_build
from hypervisor.helper.monitors import is_unit_name
from hypervisor.install import node, script
from hypervisor.install.changes import ACCOUNT, Changes, read_ssh_file
from hypervisor.install.node import Options

__all__ = ["Options", "install_here", "install_over_ssh", "options", "script_for", "site_key"]

_RUN_AS_ROOT = "sh -c '[ \"$(id -u)\" = 0 ] && exec python3 -I -; exec sudo -n python3 -I -'"
_SSH_FAILED = 255


def options(key: str | None, pause: Sequence[str], *, dry_run: bool, overwrite: bool) -> Options:
    for unit in pause:
        if not is_unit_name(unit):
            raise SetupError(f"“{unit}” is not the name of a systemd unit.")
    return Options(key, pause, dry_run, overwrite)


def site_key(file: Path | None) -> str:
    """Returns the public key in this file, or else the one that `install server` made."""
    text = (file.read_text(errors="replace") if file else read_ssh_file("id_ed25519.pub")).strip()
    if not text and not file:
        raise SetupError(
            "Run this as root after `bookables install server`, or name the site's public key "
            "with --key."
        )
    try:
        load_ssh_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        text = ""
    if len(text.splitlines()) != 1:
        raise SetupError(f"{file or 'id_ed25519.pub'} does not hold one public SSH key.")
    return text


def script_for(chosen: Options) -> str:
    return script.build(chosen, _files())


def install_here(chosen: Options, say: Callable[[str], None]) -> None:
    with as_setup_errors():
        node.install(chosen, _files(), say)
    if not chosen.dry_run:
        say("To a site on this computer, the node's URI is qemu:///system")


def install_over_ssh(login: str, chosen: Options, say: Callable[[str], None]) -> None:
    """Pipes the script to `[USER@]HOST[:PORT]`, with the caller's own SSH keys and settings."""
    user, host, port = _parse_login(login)
    command = ["ssh", *(["-p", str(port)] if port else []), *(["-l", user] if user else [])]
    host_keys = []
    with subprocess.Popen(
        [*command, "--", host, _RUN_AS_ROOT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as ssh:
        assert ssh.stdin and ssh.stdout
        try:
            with ssh.stdin:
                ssh.stdin.write(script_for(chosen).encode())
        except BrokenPipeError:
            # ssh has printed the reason, and its status is checked below.
            pass
        for raw in ssh.stdout:
            line = raw.decode(errors="replace").rstrip()
            if found := re.fullmatch(rf"{node.HOST_KEY_PREFIX}([\w@.-]+ [\w+/=]+)", line):
                host_keys.append(found[1])
            else:
                say(line)
    if ssh.returncode == _SSH_FAILED:
        raise SetupError(f"Cannot log in to {login}.")
    with as_setup_errors():
        _trust(f"[{host}]:{port}" if port not in (None, 22) else host, host_keys, chosen, say)
    if ssh.returncode:
        raise SetupError(f"The set-up of {host} did not finish.")
    if not chosen.dry_run:
        say(f"The node's URI is qemu+ssh://{ACCOUNT}@{login.rpartition('@')[2]}/system")


def _files() -> dict[str, bytes]:
    return {
        name: helper_build.build() if name == node.HELPER else shipped(name).encode()
        for name in node.FILES
    }


def _parse_login(login: str) -> tuple[str | None, str, int | None]:
    try:
        if re.fullmatch(r"(\w[\w.-]*@)?(\w[\w.-]*|\[[\da-fA-F:]+\])(:\d+)?", login, re.ASCII):
            parts = urlsplit(f"ssh://{login}")
            return parts.username, parts.hostname or "", parts.port
    except ValueError:
        pass
    raise SetupError(f"“{login}” is not of the form USER@HOST or USER@HOST:PORT.")


def _trust(name: str, keys: Sequence[str], chosen: Options, say: Callable[[str], None]) -> None:
    """Gives the site the host keys, which came through a login that the admin's ssh has checked."""
    lines = [f"{name} {key}" for key in keys]
    if chosen.site_key != read_ssh_file("id_ed25519.pub").strip():
        # The key was given with --key, so the site runs under some other account.
        for line in lines:
            say(f"For the known_hosts of the account that runs the site: {line}")
    elif new := [line for line in lines if line not in read_ssh_file("known_hosts").splitlines()]:
        changes = Changes(say, dry_run=chosen.dry_run, overwrite=False)
        changes.add_ssh_lines("known_hosts", new, f"add the host keys of {name} to the site's")
