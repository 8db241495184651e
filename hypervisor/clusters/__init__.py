"""Lists the nodes of Slurm and Kubernetes clusters. Nothing here changes a cluster."""

from dataclasses import dataclass

from hypervisor.reports import Report

# The time limit for listing all of a cluster's nodes.
LIMIT_SECONDS = 20.0


@dataclass(frozen=True)
class NodeListing:
    """A cluster's nodes, by name.

    A reader that cannot produce a listing raises `HostUnreachable` if the cluster did not answer,
    and `HostError` if its answer could not be used.
    """

    nodes: dict[str, Report]
    # Why the list may be incomplete, or None if it is complete.
    incomplete_reason: str | None = None


def whole_number(value: object) -> int | None:
    """Returns the value as a whole number that fits in 64 bits, or None if it is not one."""
    text = str(value)
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None
