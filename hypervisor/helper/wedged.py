"""The list of virtual functions that are wedged, and are therefore kept out of use.

A wedged function refuses a vGPU, or takes one whose guest driver never loads. It recovers when
SR-IOV is turned off and on, so the list is under /run, where a reboot clears it too.
"""

from __future__ import annotations

from collections.abc import Iterable

from hypervisor.helper.host_os import HostOS

_FILE = "/run/bookables-helper/wedged"


def addresses(host: HostOS) -> set[str]:
    return set((host.read(_FILE) or "").split())


def add(host: HostOS, address: str) -> None:
    host.save(_FILE, "\n".join(sorted(addresses(host) | {address})))


def forget(host: HostOS, recovered: Iterable[str]) -> None:
    if known := addresses(host):
        host.save(_FILE, "\n".join(sorted(known.difference(recovered))))
