"""The commands that create admins, passwords and API tokens."""

import sys
from collections.abc import Callable

import click

from bookables.cli.common import open_site
from bookables.core.sharing import Role
from bookables.db import writing
from bookables.errors import Conflict
from bookables.services.people import credentials, users

ask_option = click.option(
    "--ask", is_flag=True, help="Type the password, or pipe it in, instead of having one made."
)


@click.group()
def admin() -> None:
    """Admin accounts."""


@admin.command("create")
@click.argument("username")
@ask_option
def create_admin(username: str, ask: bool) -> None:
    """Create an admin, and print a new password."""

    def create() -> None:
        if users.find_user(username):
            raise Conflict(f"{username} exists. To set a password, use `bookables password`.")
        users.save_user(None, users.UserDraft(username, role=Role.ADMIN))

    _set_password(username, ask, create)


@click.command()
@click.argument("username")
@ask_option
def password(username: str, ask: bool) -> None:
    """Give a user a new password, and print it."""
    _set_password(username, ask, lambda: None)


@click.group()
def token() -> None:
    """API tokens."""


@token.command("create")
@click.argument("usernames", metavar="USER...", nargs=-1, required=True)
def create_tokens(usernames: tuple[str, ...]) -> None:
    """Print one new API token a line, in the order given."""
    with open_site():
        click.echo("\n".join(credentials.create_tokens(None, usernames)))


def _set_password(username: str, ask: bool, first: Callable[[], None]) -> None:
    """Sets the user's password, after running `first` in the same transaction."""
    chosen = _read_password() if ask else credentials.new_password()
    password_hash = credentials.hash_password(chosen)
    with open_site(), writing():
        first()
        credentials.set_password(None, users.get_user(username), password_hash)
    if not ask:
        click.echo(chosen)


def _read_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
