"""The commands that keep running: `demo`, `serve`, and the single parts of a site."""

import importlib
import os
import shutil
import socket
from collections.abc import Callable
from functools import partial
from typing import Any

import click
from sqlalchemy.orm import configure_mappers

from bookables.application import create_headless_app
from bookables.cli import main
from bookables.cli.common import open_site, print_to_stderr
from bookables.cli.supervisor import Child, hold_home, supervise
from bookables.errors import SetupError
from bookables.services.admin.demo import set_up_demo
from bookables.services.base.site import get_site
from bookables.services.people import users
from bookables.services.remote.jump_host import host_key
from bookables.services.storage import host_specs
from bookables.settings import Settings

WEB_PROCESSES = max(2, min(4, os.cpu_count() or 1))
WORKERS = 3
SSH_PORT = 2222


def listening_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--host` and `--port` to a command."""
    host = click.option("--host", default="127.0.0.1", show_default=True, help="Address to bind.")
    port = click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
    return host(port(command))


def jump_host_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--ssh-port` and `--ssh-host` to a command."""
    port = click.option(
        "--ssh-port", type=click.IntRange(0, 65535), help="Also run the SSH jump host on this port."
    )
    host = click.option("--ssh-host", help="Address for the jump host to bind, if not --host.")
    return port(host(command))


@click.command()
@listening_options
@jump_host_options
@click.option("--remove", is_flag=True, help="Remove the demo's desktops and data, and exit.")
def demo(host: str, port: int, ssh_port: int | None, ssh_host: str | None, remove: bool) -> None:
    """Serve a sample campus, and print its address and logins."""
    # Browsers take every name under localhost for their own computer, so this needs no DNS.
    os.environ["BOOKABLES_APPS_DOMAIN"] = os.environ.get("BOOKABLES_APPS_DOMAIN") or "localhost"
    settings = Settings.from_environment(default_home="bookables-demo")
    with hold_home(settings):
        if remove:
            _remove_demo(settings)
            return
        listener = _listen(host, port)
        with open_site(settings):
            host_specs.prepare_local_node(print_to_stderr, always=True)
            logins = set_up_demo()
            ssh_listener = _listen_for_ssh(ssh_host or host, ssh_port)
        lines = ["", "Sign in as:", *(f"  {name:<8} {word}" for name, word in logins.items()), ""]
        _run_all_parts(settings, listener, ssh_listener, WORKERS, "\n".join(lines))


@click.command()
@listening_options
@jump_host_options
@click.option("--workers", type=click.IntRange(1, 64), default=WORKERS, show_default=True)
def serve(host: str, port: int, ssh_port: int | None, ssh_host: str | None, workers: int) -> None:
    """Run web, scheduler, workers and, if none is set, a private Redis."""
    settings = Settings.from_environment()
    with hold_home(settings):
        listener = _listen(host, port)
        with open_site(settings):
            try:
                host_specs.prepare_local_node(print_to_stderr)
            except SetupError as error:
                print_to_stderr(f"Warning: {error}")
            hint = "" if users.has_admin() else "Create an admin: bookables admin create NAME"
            ssh_listener = _listen_for_ssh(ssh_host or host, ssh_port)
        _run_all_parts(settings, listener, ssh_listener, workers, hint)


@click.command()
@listening_options
@click.option("--processes", type=click.IntRange(1, 64), default=WEB_PROCESSES, show_default=True)
@click.option("--socket-fd", type=int, hidden=True)
def web(host: str, port: int, processes: int, socket_fd: int | None) -> None:
    """Serve the pages, the API and the consoles."""
    from bookables.web.server import run_server

    descriptor = _listen(host, port).detach() if socket_fd is None else socket_fd
    run_server(Settings.from_environment(), descriptor, processes)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Address to bind.")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    help=f"Port to bind.  [default: BOOKABLES_SSH_PORT, or {SSH_PORT}]",
)
@click.option("--new-host-key", is_flag=True, help="Replace the jump host's key, and exit.")
@click.option("--socket-fd", type=int, hidden=True)
def ssh(host: str, port: int | None, new_host_key: bool, socket_fd: int | None) -> None:
    """Serve the SSH jump host."""
    from bookables.services.remote.jump_host.server import run_jump_host

    settings = Settings.from_environment()
    with open_site(settings):
        if new_host_key:
            host_key.replace()
            click.echo(f"The new key is {host_key.fingerprint()}. Restart the jump host to use it.")
            return
        key = host_key.private_key()
    if socket_fd is None:
        listener = _listen(host, port or settings.ssh_port or SSH_PORT)
    else:
        listener = socket.socket(fileno=socket_fd)
    run_jump_host(create_headless_app(settings), key, listener)


@click.command()
def scheduler() -> None:
    """Turn due tasks into jobs."""
    from bookables.jobs.scheduler import run_scheduler

    with open_site():
        run_scheduler()


@click.command()
@click.option("--processes", type=click.IntRange(1, 64), default=1, show_default=True)
def worker(processes: int) -> None:
    """Run jobs against the nodes."""
    from bookables.jobs.worker import run_worker

    with open_site():
        run_worker(processes)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SetupError(f"Cannot listen on {host}:{port}: {reason}.") from error


def _listen_for_ssh(host: str, port: int | None) -> socket.socket | None:
    """Returns the jump host's socket, if a port was asked for. Call it with the site open."""
    if port is None:
        return None
    # A lost key is reported once here, and not at every restart of the child.
    host_key.private_key()
    return _listen(host, port)


def _run_all_parts(
    settings: Settings,
    listener: socket.socket,
    ssh_listener: socket.socket | None,
    workers: int,
    hint: str,
) -> None:
    """Runs each part of the site and any private Redis as children, until a signal stops it."""
    # This code is loaded before the parts are forked, so that they share one copy in memory.
    from bookables.web import blueprints_in

    for module in ("jobs.worker", "web.server"):
        importlib.import_module(f"bookables.{module}")
    blueprints_in("pages")
    host_specs.load_drivers()
    configure_mappers()

    def command(*arguments: str, serving: socket.socket | None = None) -> None:
        handed_over = [f"--socket-fd={serving.detach()}"] if serving else []
        for other in filter(None, (listener, ssh_listener)):
            other.close()
        main([*arguments, *handed_over])

    children = [
        Child("web", partial(command, "web", serving=listener)),
        Child("scheduler", partial(command, "scheduler")),
        Child("worker", partial(command, "worker", f"--processes={workers}")),
    ]
    if ssh_listener:
        children.append(Child("jump host", partial(command, "ssh", serving=ssh_listener)))
        ssh_host, ssh_port = ssh_listener.getsockname()[:2]
        # The children read their settings from the environment, and the pages need the port.
        os.environ["BOOKABLES_SSH_PORT"] = str(settings.ssh_port or ssh_port)
        hint = f"Its SSH jump host listens on {ssh_host}, port {ssh_port}.\n{hint}"
    redis = None
    if not settings.outside_redis_url:
        words = _redis_command(settings)
        redis = Child("Redis", partial(os.execv, words[0], words))
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    greeting = f"Bookables is running at {address}\n{hint}".rstrip()
    supervise(settings, redis, children, (host, port), f"{greeting}\n\nCtrl+C stops it.")


def _redis_command(settings: Settings) -> list[str]:
    """The command line of the private Redis, which has no TCP port and saves nothing."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if program is None:
        raise SetupError("Install redis-server or valkey-server, or set BOOKABLES_REDIS_URL.")
    return [
        *(program, "--port", "0", "--unixsocket", str(settings.redis_socket)),
        *("--unixsocketperm", "700", "--save", "", "--dir", str(settings.home)),
        *("--hz", "4", "--loglevel", "warning", "--logfile", "redis.log"),
    ]


def _remove_demo(settings: Settings) -> None:
    with open_site(settings):
        if not get_site().is_demo:
            raise SetupError(f"{settings.home} holds no demo, so nothing was removed.")
        host_specs.remove_domains()
    shutil.rmtree(settings.home / "hosts", ignore_errors=True)
    for name in ("bookables.sqlite*", "demo-logins.json", "secret-key", "redis.*"):
        for path in settings.home.glob(name):
            path.unlink()
    click.echo("The demo is removed.")
