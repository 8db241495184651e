"""Makes the file that an admin sends to report how a node's cards behave."""

from contextlib import closing
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from bookables import clock
from bookables.db import stop_reading
from bookables.models.hardware import Node
from bookables.models.self_tests import SelfTest
from bookables.services.base.site import get_site
from bookables.services.resources import self_test_results
from bookables.services.storage import host_specs
from hypervisor.connect import open_host
from hypervisor.errors import HostError, HostUnreachable
from hypervisor.helper.redaction import Redactor
from hypervisor.helper_client import client_for
from hypervisor.model import HostConfig

FORMAT = 1


def make(node: Node, test: SelfTest | None) -> dict[str, Any]:
    """Returns the bundle. It waits for the node, so web requests never call it.

    The helper has redacted `host` already. If that is empty, `problem` says why.
    """
    config = host_specs.config_of(node)
    places = [urlsplit(address) for address in (node.uri, node.helper or "")]
    names = [node.name, get_site().key, *(n for p in places for n in (p.hostname, p.username))]
    results = _results(test) if test else None
    stop_reading()
    try:
        host = _ask(config)
        problem = None if host else "The node has no host helper, or its cards are simulated."
    except HostError as error:
        host, problem = {}, str(error)
    about = {"format": FORMAT, "bookables": version("bookables"), "day": str(clock.now().date())}
    ours: dict[str, Any] = Redactor(names).redact({"problem": problem, "self_test": results})
    return about | ours | {"host": host}


def _ask(config: HostConfig) -> dict[str, Any]:
    try:
        with closing(open_host(config)) as host:
            return host.bundle()
    except HostUnreachable:
        # The helper needs no libvirt, so it may answer even so.
        if helper := None if config.simulated_cards else client_for(config):
            return helper.call("bundle")
        raise


def _results(test: SelfTest) -> dict[str, Any]:
    fields = ("profile", "slot", "outcome", "stage", "failure", "reason", "seconds", "seen_as")
    return {
        "outcome": self_test_results.outcome_of(test),
        "caveat": self_test_results.caveat(test.node),
        "results": [
            {"address": row.card.address, "model": row.card.model}
            | {name: getattr(row, name) for name in fields}
            for row in self_test_results.rows_of(test)
        ],
    }
