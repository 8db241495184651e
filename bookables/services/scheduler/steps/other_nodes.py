"""Lets a step that copies between two nodes call the one that its task is not on."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from hypervisor.connect import open_host
from hypervisor.errors import HostUnreachable
from hypervisor.interface import Host
from hypervisor.model import HostConfig


class OtherNodeUnreachable(Exception):
    """This is no `HostUnreachable`, because that would be blamed on the task's own node."""


@contextmanager
def calling_other_node() -> Iterator[None]:
    try:
        yield
    except HostUnreachable as error:
        raise OtherNodeUnreachable from error


@contextmanager
def open_other_node(config: HostConfig) -> Iterator[Host]:
    """Connects to the node. Make each call to it inside `calling_other_node`."""
    with calling_other_node():
        host = open_host(config)
    with closing(host):
        yield host
