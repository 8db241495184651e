"""The `bundle` verb, which records what the host's tools and sysfs say."""

from __future__ import annotations

from typing import Any

from hypervisor.helper.host_os import HostOS


def collect(host: HostOS) -> dict[str, Any]:
    return {}
