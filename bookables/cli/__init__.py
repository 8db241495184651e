"""The `bookables` command."""

import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence

import click
from sqlalchemy.exc import DBAPIError

from bookables.errors import BookablesError

# With Python's default thresholds, the garbage collector runs so often that starting up and booking
# take much longer.
gc.set_threshold(20_000, 20, 50)

# The module of each command. Only the module of the command that is run gets imported, which keeps
# the start quick.
COMMANDS = {
    "admin": "accounts",
    "apply": "site",
    "backup": "backups",
    "demo": "serving",
    "doctor": "doctor",
    "helper": "doctor",
    "image": "image",
    "install": "install",
    "invite": "accounts",
    "node": "node",
    "password": "accounts",
    "replay": "replay",
    "restore": "backups",
    "scheduler": "serving",
    "selftest": "selftest",
    "serve": "serving",
    "ssh": "serving",
    "token": "accounts",
    "users": "roster",
    "web": "serving",
    "worker": "serving",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command


@click.group(cls=_LazyGroup)
@click.version_option(package_name="bookables")
def bookables() -> None:
    """Book GPU virtual desktops in a browser.

    BOOKABLES_HOME names the folder for all state.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs a command, and reports an expected failure in one line instead of a traceback."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    if os.environ.get("BOOKABLES_LOG_LEVEL", "").lower() == "info":
        logging.getLogger("bookables").setLevel(logging.INFO)
    try:
        bookables(arguments, prog_name="bookables")
    except DBAPIError as error:
        sys.exit(f"Error: Cannot use the database: {error.orig}")
    except (BookablesError, OSError) as error:
        sys.exit(f"Error: {error}")
