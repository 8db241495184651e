"""The `node` commands, which run on a node: joining a fleet, and sending heartbeats."""

import signal
import socket
import sys

import click

from bookables.cli.common import print_to_stderr
from bookables.jobs.stopping import stop_on
from bookables.services.resources import node_agent
from bookables.services.resources.join_tokens import HEARTBEAT_SECONDS, LONGEST_HEARTBEAT_SECONDS
from bookables.settings import Settings

# The exit status EX_NOPERM. It tells a service manager not to start the agent again.
EXIT_REVOKED = 77


@click.group()
def node() -> None:
    """Run on a node, to join a site's fleet and report to it."""


@node.command()
@click.argument("site")
@click.option("--fleet", required=True, help="The fleet for which the token was made.")
@click.option(
    "--token",
    prompt="Join token",
    hide_input=True,
    envvar="BOOKABLES_JOIN_TOKEN",
    show_envvar=True,
    help="Asked for if not given.",
)
@click.option("--name", default=socket.gethostname, help="The node's name. Default: its host name.")
@click.option("--address", help="A libvirt URI for the workers, which an admin must confirm.")
@click.option("--libvirt", default="qemu:///system", show_default=True, help="Its own libvirt.")
@click.option("--simulate", multiple=True, metavar="MODEL", help="Report a simulated card instead.")
@click.option("--allow-http", is_flag=True, help="Trust the network with the credential.")
def join(
    site: str,
    fleet: str,
    token: str,
    name: str,
    address: str | None,
    libvirt: str,
    simulate: tuple[str, ...],
    allow_http: bool,
) -> None:
    """Trade a join token for this node's own credential. SITE is the site's address."""
    settings = Settings.from_environment()
    node_agent.join(
        settings,
        node_agent.check_site(site, allow_http=allow_http),
        token=token.strip(),
        fleet=fleet,
        name=name,
        address=address or f"qemu+ssh://{socket.gethostname()}/system",
        libvirt=libvirt,
        simulated=simulate,
    )
    click.echo(
        f"Joined {fleet} as {name}. Its credential is in {node_agent.identity_file(settings)}."
    )
    click.echo("Now run `bookables node run`, and have an admin confirm this node's address.")


@node.command()
@click.option(
    "--interval",
    type=click.IntRange(1, LONGEST_HEARTBEAT_SECONDS),
    default=HEARTBEAT_SECONDS,
    show_default=True,
    help="Seconds between heartbeats.",
)
def run(interval: int) -> None:
    """Send heartbeats with this node's inventory and health, until stopped or revoked."""
    stopping = stop_on(signal.SIGTERM, signal.SIGINT)
    if not node_agent.run(Settings.from_environment(), interval, stopping, print_to_stderr):
        print_to_stderr(
            "Error: The site has revoked this node's credential. Join again with a new token."
        )
        sys.exit(EXIT_REVOKED)
