"""Checks each part of a site, and says how to fix what is wrong. It changes nothing."""

import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC

from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import select, union
from sqlalchemy.exc import DBAPIError

from bookables import broker
from bookables.core.zones import zone_named
from bookables.db import db, stop_reading
from bookables.errors import Unreachable
from bookables.models.courses import Series
from bookables.models.hardware import Node
from bookables.models.people import User
from bookables.models.site import Site
from bookables.models.templates import Template
from bookables.services.admin import clock_checks, stored_secrets
from bookables.services.admin.node_needs import NodeNeeds
from bookables.services.base import isolation, wording
from bookables.services.base.isolation import duty_name, row_name
from bookables.services.hardware import catalog
from bookables.services.monitoring import site_health
from bookables.services.people import campus_servers
from bookables.services.remote import app_origins
from bookables.services.remote.jump_host import host_key, probe
from bookables.services.storage import host_specs
from bookables.settings import Settings, current_settings, packaged
from hypervisor import helper_build
from hypervisor.connect import open_host
from hypervisor.errors import HostError
from hypervisor.helper.protocol import INSTALL_PATH as HELPER_PATH
from hypervisor.helper.protocol import Finding
from hypervisor.model import HostConfig
from hypervisor.needs import HostNeeds

__all__ = ["HELPER_PATH", "Finding", "examine", "helper_program", "missing_site"]

_CREATE = "Check BOOKABLES_HOME and BOOKABLES_DATABASE_URL, or run `bookables apply SITE.toml`."


def helper_program() -> bytes:
    """Returns the host helper, as the single file that is installed on a node."""
    return helper_build.build()


def missing_site(settings: Settings) -> Finding | None:
    """Returns a finding if the home has no database.

    Call it before opening the database, because opening an SQLite database creates it.
    """
    if settings.outside_database_url or settings.database_file.exists():
        return None
    return Finding("database", f"There is none in {settings.home}.", _CREATE)


def examine() -> Iterator[tuple[str, list[Finding]]]:
    """Yields a heading and its findings, first for the site and then for each node."""
    database = _database()
    yield (
        "Site",
        [
            database,
            _redis(),
            *(
                []
                if database.fix
                else [*_processes(), *_stored_rows(), *_secrets(), *_saml(), *_jump_host()]
            ),
            *([] if database.fix else [_apps_domain(), *clock_checks.check()]),
        ],
    )
    if database.fix:
        return
    nodes = catalog.all_nodes()
    configs, needs = list(map(host_specs.config_of, nodes)), list(map(NodeNeeds().of, nodes))
    out_of_service = list(map(_cards_out_of_service, nodes))
    stop_reading()
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(_check_node, configs, needs)
        for config, findings, recorded in zip(configs, answers, out_of_service, strict=True):
            yield f"Node {config.name}", findings + recorded


def _database() -> Finding:
    try:
        revision = MigrationContext.configure(db.session.connection()).get_current_revision()
    except DBAPIError as error:
        fix = "Start its server, and check BOOKABLES_DATABASE_URL."
        return Finding("database", str(error.orig).strip(), fix)
    if revision is None:
        return Finding("database", "It is empty.", _CREATE)
    if revision != ScriptDirectory(str(packaged("migrations"))).get_current_head():
        fix = "Run the newest Bookables that has used it. `bookables serve` upgrades it."
        return Finding("database", "It belongs to another release.", fix)
    return Finding("database", f"It answers ({db.engine.dialect.name}), and is up to date.")


def _redis() -> Finding:
    if broker.is_reachable():
        return Finding("Redis", "It answers.")
    fix = "Run `bookables serve`, or start the server that BOOKABLES_REDIS_URL names."
    return Finding("Redis", "It does not answer.", fix)


def _processes() -> Iterator[Finding]:
    down = {problem.part for problem in site_health.problems()}
    for part, command in (("scheduler", "scheduler"), ("workers", "worker")):
        if part in down or (part == "workers" and "redis" in down):
            yield Finding(part, "Not running.", f"Run `bookables serve`, or `bookables {command}`.")
        else:
            yield Finding(part, "Running.")
    if "dispatch" in down:
        fix = "Read the logs of the scheduler and the workers, and give both the same Redis."
        yield Finding("dispatch", "Due work is not being handed out.", fix)


def _stored_rows() -> Iterator[Finding]:
    """Yields the rows that are set aside, and the stored time zones that this server lacks."""
    fix = "Read the error in the log of the scheduler or the workers."
    for entry in isolation.current_rows():
        duty, row = (wording.word(name(entry), UTC) for name in (duty_name, row_name))
        yield Finding("set aside", f"“{duty}” fails for {row}: {entry.error}", fix)
    stored = union(*(select(model.timezone) for model in (Site, User, Series)))
    fix = "Update the `tzdata` package. Until then the site's zone, or else UTC, is used instead."
    for name in db.session.scalars(stored):
        if name and zone_named(name) is None:
            yield Finding("time zone", f"This server does not know “{name}”.", fix)


def _apps_domain() -> Finding:
    settings = current_settings()
    domain = settings.apps_domain
    if not domain:
        own = db.session.scalars(select(Template).filter_by(deleted_at=None, built_in=False))
        if names := [template.name for template in own if template.apps]:
            text = f"They have no domain, so those of {', '.join(names)} cannot be opened."
            return Finding("web apps", text, "Set BOOKABLES_APPS_DOMAIN. See docs/web-apps.md.")
        return Finding("web apps", "They are off, since BOOKABLES_APPS_DOMAIN is not set.")
    if app_origins.is_local(settings):
        return Finding("web apps", f"They are under {domain}, so only this computer opens them.")
    try:
        socket.getaddrinfo(f"any-name.{domain}", None)
    except (OSError, UnicodeError):
        fix = f"Add a DNS record for *.{domain} that points at this site."
        return Finding("web apps", f"Names under {domain} do not resolve.", fix)
    return Finding("web apps", f"Names under {domain} resolve.")


def _secrets() -> Iterator[Finding]:
    fix = "Put back the former secret key, or enter it again under Settings."
    for name in stored_secrets.undecryptable():
        yield Finding("secrets", f"The site's secret key does not open {name}.", fix)


def _saml() -> Iterator[Finding]:
    if campus_servers.load(campus_servers.Saml).enabled and (fix := campus_servers.saml_needs()):
        yield Finding("SAML", "Sign-in through SAML is on, but cannot work.", fix)


def _jump_host() -> Iterator[Finding]:
    """Looks for the jump host where the pages send people, or on loopback if it has no name."""
    settings = current_settings()
    if host_key.is_lost():
        yield Finding("jump host", host_key.LOST, host_key.LOST_FIX)
    elif settings.ssh_port:
        host, port = settings.ssh_host or "127.0.0.1", settings.ssh_port
        fix = "Restart `bookables ssh`, and check BOOKABLES_SSH_HOST and BOOKABLES_SSH_PORT."
        try:
            found = probe.fingerprint_at(host, port)
        except Unreachable as error:
            yield Finding("jump host", str(error), fix)
            return
        if found == host_key.fingerprint():
            yield Finding("jump host", f"It answers at {host}, port {port}, with the key {found}.")
        else:
            yield Finding("jump host", f"The server at {host}, port {port}, has another key.", fix)


def _check_node(config: HostConfig, needs: HostNeeds) -> list[Finding]:
    try:
        with closing(open_host(config)) as host:
            return list(host.check(needs))
    except HostError as error:
        fix = (
            "Start libvirt on the node, and check that this account can open the node's URI "
            "with `virsh -c` and no prompt."
        )
        return [Finding("libvirt", str(error), fix)]


def _cards_out_of_service(node: Node) -> list[Finding]:
    fix = "See “A card is out of service” in docs/troubleshooting.md."
    return [Finding(c.label, c.obstacle, fix) for c in node.cards if c.obstacle and not c.removed]
