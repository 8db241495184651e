"""What the commands share: opening the site, and printing messages."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from bookables.application import create_headless_app
from bookables.db import close_connections
from bookables.schema import upgrade_database
from bookables.settings import Settings


@contextmanager
def open_site(settings: Settings | None = None) -> Iterator[None]:
    """Gives a command an application context, with the database upgraded to this release."""
    with create_headless_app(settings or Settings.from_environment()).app_context():
        upgrade_database()
        try:
            yield
        finally:
            close_connections()


def print_to_stderr(message: str) -> None:
    click.echo(message, err=True)
