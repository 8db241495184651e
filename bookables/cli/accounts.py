"""The commands that create admins, passwords, invitations and API tokens."""

import csv
import sys
from collections.abc import Callable
from dataclasses import replace

import click

from bookables.cli.common import open_site, print_to_stderr
from bookables.core.i18n import ENGLISH, LANGUAGES
from bookables.core.sharing import Role
from bookables.db import writing
from bookables.errors import Conflict
from bookables.services.people import campus_servers, credentials, invitations, users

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


@click.command()
@click.argument("usernames", metavar="[USER]...", nargs=-1)
@click.option("--all", "everyone", is_flag=True, help="Invite everyone who cannot sign in yet.")
@click.option("--group", default="", help="Only the people in this group.")
@click.option("--category", default="", help="Only the people in this category.")
@click.option("--again", is_flag=True, help="Also replace the invitations that still work.")
@click.option("--language", type=click.Choice(list(LANGUAGES)), default=ENGLISH, show_default=True)
@click.option("--links", is_flag=True, help="Mail nothing, and print USER,LINK for each person.")
@click.option("--site-url", default="", help="For the links, if the e-mail settings have none.")
def invite(
    usernames: tuple[str, ...],
    everyone: bool,
    group: str,
    category: str,
    again: bool,
    language: str,
    links: bool,
    site_url: str,
) -> None:
    """Invite people who have no password to choose one."""
    if not (usernames or everyone or group or category):
        raise click.UsageError("Name some people, a group or a category, or give --all.")
    if problem := campus_servers.url_problem(site_url, "https", "http"):
        raise click.BadParameter(problem, param_hint="--site-url")
    chosen = invitations.Selection(category=category, group=group, usernames=usernames, again=again)
    with open_site():
        for username in usernames:
            users.get_user(username)
        if links:
            made = invitations.make_links(None, chosen, language, site_url)
            csv.writer(sys.stdout, lineterminator="\n").writerows((m.username, m.url) for m in made)
            invited = len(made)
        else:
            invited = len(invitations.send(None, chosen, language))
        left = invitations.count(None, replace(chosen, again=False))
    print_to_stderr(f"Invited: {invited:,}. Still without an invitation: {left:,}.")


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
