import signal
import socket
import sys

import click

from bookables.cli.opening import say
from bookables.jobs.stopping import stop_on
from bookables.services.resources import node_agent
from bookables.services.resources.join_tokens import HEARTBEAT_SECONDS, LONGEST_HEARTBEAT_SECONDS
from bookables.settings import Settings

# EX_NOPERM, after which a service manager should not start the agent again.
REVOKED = 77


@click.group()
def node() -> None:
    """Run on a libvirt host, to join a site's fleet and report to it."""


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
@click.option("--name", default=socket.gethostname, help="The node's name. Default: the host's.")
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
    """Trade a join token for this host's own credential. SITE is the site's address."""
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
    click.echo("Now run `bookables node run`, and have an admin confirm this host's address.")


@node.command()
@click.option(
    "--interval",
    type=click.IntRange(1, LONGEST_HEARTBEAT_SECONDS),
    default=HEARTBEAT_SECONDS,
    show_default=True,
    help="Seconds between heartbeats.",
)
def run(interval: int) -> None:
    """Send heartbeats with this host's inventory and health, until stopped or revoked."""
    stopping = stop_on(signal.SIGTERM, signal.SIGINT)
    if not node_agent.run(Settings.from_environment(), interval, stopping, say):
        say("Error: The site has revoked this host's credential. Join again with a new token.")
        sys.exit(REVOKED)
