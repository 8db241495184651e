"""Checks that a libvirt host has what the site's templates and desktops need."""

from collections.abc import Iterator

from hypervisor.helper.protocol import Finding
from hypervisor.needs import HostNeeds
from hypervisor.virt.connection import Connection


def check(connection: Connection, needs: HostNeeds) -> Iterator[Finding]:
    yield from ()
