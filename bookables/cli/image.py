"""The `image build` command."""

import signal
from contextlib import closing
from pathlib import Path

import click
from tqdm import tqdm

from bookables.cli.common import open_site, print_to_stderr
from bookables.services.storage import ready_template

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _Progress:
    """Prints a line for each step, and on a terminal a bar beneath it."""

    def __init__(self) -> None:
        self._bar = tqdm(disable=True)

    def step(self, title: str) -> None:
        self.close()
        print_to_stderr(f"{title}...")
        self._bar = tqdm(unit="", leave=False, disable=None, bar_format="{elapsed}")

    def advance(self, done: int, total: int | None) -> None:
        self._bar.total, self._bar.n = total, done
        self._bar.bar_format = "{elapsed} {percentage:3.0f}%|{bar}|" if total else "{elapsed}"
        self._bar.refresh()

    def close(self) -> None:
        self._bar.close()


@click.group()
def image() -> None:
    """The ready Linux image."""


@image.command()
@click.option("--name", help="The template. If it exists, it gets a new version.")
@click.option("--light", is_flag=True, help="Leave out the desktop; keep JupyterLab and SSH.")
@click.option("--network", help="The desktops' libvirt network. A new template gets “default”.")
@click.option("--node", help="The node that gets the first copy.")
@click.option("--pool", help="The storage pool that gets the first copy.")
@click.option("--mirror", "mirrors", metavar="URL", multiple=True, help="A mirror of Debian.")
@click.option("--nvidia-driver", type=_FILE, help="NVIDIA's guest driver, as .run or .deb.")
@click.option("--nvidia-token", type=_FILE, help="The .tok file of your vGPU licence server.")
@click.option("--refresh", is_flag=True, help="Do not reuse the packages of a recent build.")
def build(
    name: str | None,
    light: bool,
    network: str | None,
    node: str | None,
    pool: str | None,
    mirrors: tuple[str, ...],
    nvidia_driver: Path | None,
    nvidia_token: Path | None,
    refresh: bool,
) -> None:
    """Build a Debian image with a streamed desktop, JupyterLab and SSH, and add it as a template.

    A new template is shared with everyone.
    """
    destination = ready_template.Destination(name, network, node, pool)
    options = ready_template.ImageOptions(not light, mirrors, nvidia_driver, nvidia_token, refresh)
    # The build then cleans up after `kill` or a lost terminal, as it does after Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with open_site():
        with closing(_Progress()) as progress:
            version = ready_template.build(destination, options, progress)
        click.echo(
            f"Added version {version.number} of the template {version.template.name} "
            f"({(version.size or 0) / 2**30:.1f} GiB). It is ready once a worker has copied it to "
            f"{version.copies[0].node.name}, which the Templates page shows."
        )
