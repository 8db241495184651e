"""Gives a command its site."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from bookables.application import create_headless_app
from bookables.db import close_connections
from bookables.schema import upgrade_database
from bookables.settings import Settings


@contextmanager
def open_site(settings: Settings | None = None) -> Iterator[None]:
    with create_headless_app(settings or Settings.from_environment()).app_context():
        upgrade_database()
        try:
            yield
        finally:
            close_connections()


def say(message: str) -> None:
    click.echo(message, err=True)
