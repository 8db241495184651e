"""The command that `install server` puts on the path. It runs as the site's services do."""

import os
import pwd
import sys

from bookables import cli
from bookables.services.admin.install import environment
from bookables.services.admin.install.environment import ENV_FILE

# These act on this computer or on a file, and not on the site, so they run as their caller.
_AS_CALLER = ("install", "helper", "replay", "demo", "node")


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else ""
    if command in cli.COMMANDS and command not in _AS_CALLER and "--help" not in sys.argv:
        if os.geteuid():
            sys.exit(f"Error: Run this as root, since only root can read {ENV_FILE}.")
        try:
            _become("bookables", environment.parse(ENV_FILE.read_text()))
        except (OSError, KeyError, UnicodeError) as error:
            sys.exit(f"Error: Cannot run as the site does: {error}")
    cli.main()


def _become(user: str, settings: dict[str, str]) -> None:
    account = pwd.getpwnam(user)
    for name in [name for name in os.environ if name.startswith(("BOOKABLES_", "XDG_", "SSH_"))]:
        del os.environ[name]
    os.environ.update({"HOME": account.pw_dir, "USER": user, "LOGNAME": user, **settings})
    os.initgroups(user, account.pw_gid)
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
