"""The `bookables` command."""

import logging
import sys

import click
from sqlalchemy.exc import DBAPIError

from bookables.cli import accounts, serving, site
from bookables.errors import BookablesError


@click.group()
@click.version_option(package_name="bookables")
def bookables() -> None:
    """Book GPU virtual desktops in a browser.

    BOOKABLES_HOME names the folder for all state.
    """


for command in (
    *(serving.demo, serving.serve, serving.web, serving.scheduler, serving.worker),
    *(site.apply, accounts.admin, accounts.password, accounts.token),
):
    bookables.add_command(command)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    try:
        bookables(prog_name="bookables")
    except DBAPIError as error:
        sys.exit(f"Error: Cannot use the database: {error.orig}")
    except (BookablesError, OSError) as error:
        sys.exit(f"Error: {error}")
