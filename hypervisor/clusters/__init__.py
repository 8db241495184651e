"""Readers of other schedulers' clusters. They only ever read."""

from dataclasses import dataclass

from hypervisor.reports import Report

# For one whole reading.
LIMIT_SECONDS = 20.0


@dataclass(frozen=True)
class Listing:
    """A reader raises `HostUnreachable` for no answer, and `HostError` for a useless one."""

    nodes: dict[str, Report]
    # Why the list may lack some nodes.
    cut_short: str | None = None


def whole_number(value: object) -> int | None:
    text = str(value)
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None
