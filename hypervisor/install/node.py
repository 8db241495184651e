"""Sets up the node on which it runs: the account, the helper, the boot unit and the network."""

from __future__ import annotations

import grp
import json
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hypervisor.helper import monitors
from hypervisor.helper.host_os import RealHostOS
from hypervisor.helper.protocol import INSTALL_PATH
from hypervisor.helper.unit_checks import BOOT_UNIT
from hypervisor.install.changes import (
    ACCOUNT,
    UNITS,
    Changes,
    InstallError,
    ask,
    is_active,
    is_enabled,
    read_ssh_file,
    require,
    run,
)

SUDOERS = "bookables-helper.sudoers"
HELPER = "bookables-helper"
# The lines that begin with this hold the node's SSH host keys, for the site's known_hosts.
HOST_KEY_PREFIX = "Host key: "
# `install` needs these files, under these names.
FILES = (HELPER, SUDOERS, BOOT_UNIT)
_PAUSE_UNITS = Path(monitors.PAUSE_UNITS)
_PAUSE_HEADING = b"# The helper stops these systemd units while it changes a card's mode.\n"
_VIRSH = ("virsh", "--connect", "qemu:///system")
_PACKAGES_BY_PROGRAM = {"virsh": "libvirt", "visudo": "sudo", "/usr/bin/python3": "Python 3"}


@dataclass(frozen=True)
class Options:
    # The public key with which the site logs in, unless it runs on the node itself.
    site_key: str | None
    pause: Sequence[str]
    dry_run: bool
    overwrite: bool


def install(options: Options, files: Mapping[str, bytes], say: Callable[[str], None]) -> None:
    """`files` holds the helper, its line for sudo and the boot unit. Raises `InstallError`."""
    _check(options)
    changes = Changes(say, dry_run=options.dry_run, overwrite=options.overwrite)
    changes.add_account()
    _join_libvirt_group(changes)
    changes.replace(Path(INSTALL_PATH), files[HELPER], 0o755)
    _allow_sudo(changes, files[SUDOERS])
    if options.site_key:
        _let_site_in(changes, options.site_key)
    _start_default_network(changes)
    _install_boot_unit(changes, files[BOOT_UNIT], options.pause)
    changes.finish()


def main(read: Callable[[str], bytes]) -> None:
    """Runs as the script that is piped to a node. `read` returns the files packed with it."""
    options = Options(**json.loads(read("options.json")))
    files = {name: read(name) for name in FILES}
    try:
        install(options, files, lambda line: print(line, flush=True))
    except (InstallError, OSError) as error:
        sys.exit(f"Error: {error}")


def ordering(boot_unit: str, paused: Sequence[str]) -> bytes:
    """Returns the drop-in file that makes the paused units wait for the boot unit.

    It leaves out those for which the boot unit itself waits. That would be a cycle, and systemd
    breaks a cycle by not starting one of its units.
    """
    earlier = _listed(boot_unit, "After")
    lines = "".join(f"Before={unit}\n" for unit in paused if unit not in earlier)
    return f"# `bookables install node` makes this from {_PAUSE_UNITS}.\n[Unit]\n{lines}".encode()


def _check(options: Options) -> None:
    require(_PACKAGES_BY_PROGRAM, "docs/hosts.md")
    try:
        run(*_VIRSH, "uri")
    except InstallError as error:
        raise InstallError(f"Start libvirt, or reboot if you just installed it. {error}") from error
    for unit in options.pause:
        if not _exists(_with_suffix(unit)):
            raise InstallError(f"This node has no unit named {unit}.")


def _join_libvirt_group(changes: Changes) -> None:
    try:
        members = grp.getgrnam("libvirt").gr_mem
    except KeyError:
        raise InstallError("There is no group libvirt. Install libvirt's system daemon.") from None
    if ACCOUNT not in members:
        # If the site runs here too, its processes get the group only when they start again.
        parts = [f"bookables-{part}*" for part in ("web", "worker@", "ssh", "node")]
        changes.do(
            f"add {ACCOUNT} to the group libvirt",
            ("usermod", "--append", "--groups", "libvirt", ACCOUNT),
            ("systemctl", "try-restart", *parts),
        )


def _allow_sudo(changes: Changes, rule: bytes) -> None:
    # A file that this version of sudo cannot parse could lock the admin out.
    with tempfile.NamedTemporaryFile() as draft:
        draft.write(rule)
        draft.flush()
        run("visudo", "--check", "--file", draft.name)
    changes.offer(Path("/etc/sudoers.d/bookables-helper"), rule, 0o440)


def _let_site_in(changes: Changes, key: str) -> None:
    # An admin may have put options before the key, so only the key's own text is looked for.
    if key.split()[1] not in read_ssh_file("authorized_keys").split():
        changes.add_ssh_lines("authorized_keys", [key], f"let the site's key log in as {ACCOUNT}")
    for path in sorted(Path("/etc/ssh").glob("ssh_host_*_key.pub")):
        changes.say(HOST_KEY_PREFIX + " ".join(path.read_text().split()[:2]))


def _start_default_network(changes: Changes) -> None:
    if "default" not in run(*_VIRSH, "net-list", "--all", "--name").split():
        changes.say("libvirt has no network named default, so templates must name another.")
        return
    commands = [(*_VIRSH, "net-autostart", "default")]
    if "default" not in run(*_VIRSH, "net-list", "--name").split():
        commands.append((*_VIRSH, "net-start", "default"))
    try:
        changes.do_once("start libvirt's network default, now and at each boot", *commands)
    except InstallError as error:
        # Its subnet may be in use on this node, which matters only if a template names it.
        changes.say(f"Warning: {error}\nMend that and run this again, or use another network.")


def _install_boot_unit(changes: Changes, unit: bytes, pause: Sequence[str]) -> None:
    unit_file, drop_in = UNITS / BOOT_UNIT, UNITS / f"{BOOT_UNIT}.d" / "pause-units.conf"
    changes.offer(unit_file, unit)
    paused = _add_paused_units(changes, pause)
    changes.replace(drop_in, ordering((changes.read(unit_file) or b"").decode(), paused))
    changes.reload_systemd("node units", [unit_file, drop_in])
    # The units that the boot unit always precedes are DCGM's.
    dcgm = [name for name in _listed(unit.decode(), "Before") if _exists(name)]
    # One unit can have two names.
    real_names = {_property(name, "Id") for name in paused}
    if unnamed := sorted({_property(name, "Id") for name in dcgm} - real_names):
        options = " ".join(f"--pause {name}" for name in unnamed)
        changes.say(f"DCGM keeps cards from changing mode. To pause it for that, add: {options}")
    changes.do_once("prepare the cards at each boot", ("systemctl", "enable", BOOT_UNIT))
    if (changes.dry_run or is_enabled(BOOT_UNIT)) and not is_active(BOOT_UNIT):
        try:
            changes.do("prepare the cards now", ("systemctl", "start", BOOT_UNIT))
        except InstallError as error:
            log = ask("journalctl", "--unit", BOOT_UNIT, "--lines=5", "--output=cat") or ""
            text = (
                "All is installed, but the cards could not be prepared. Mend this, and run it again"
            )
            raise InstallError(f"{text}:\n{log.strip() or error}") from error


def _add_paused_units(changes: Changes, names: Sequence[str]) -> list[str]:
    """Adds to the admin's list of units, and returns all of it."""
    text = changes.read(_PAUSE_UNITS) or _PAUSE_HEADING
    listed = [_with_suffix(w) for w in monitors.listed(RealHostOS()) if monitors.is_unit_name(w)]
    new = [unit for unit in dict.fromkeys(map(_with_suffix, names)) if unit not in listed]
    if new:
        text = text.rstrip(b"\n") + "".join(f"\n{unit}" for unit in new).encode() + b"\n"
    changes.replace(_PAUSE_UNITS, text)
    return listed + new


def _listed(unit: str, key: str) -> list[str]:
    return " ".join(re.findall(rf"(?m)^{key}=(.*)", unit)).split()


def _with_suffix(name: str) -> str:
    return name if re.search(r"\.(service|socket|timer|path|target)$", name) else f"{name}.service"


def _property(unit: str, name: str) -> str:
    return (ask("systemctl", "show", "--value", f"--property={name}", "--", unit) or "").strip()


def _exists(unit: str) -> bool:
    return _property(unit, "LoadState") == "loaded"
