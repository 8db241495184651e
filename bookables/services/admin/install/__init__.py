"""Sets up the site's server and its nodes, for `bookables install`."""

from collections.abc import Iterator
from contextlib import contextmanager

from bookables.errors import SetupError
from bookables.settings import packaged
from hypervisor.install.changes import InstallError


def shipped(name: str) -> str:
    """Returns one of the files under deploy/."""
    return (packaged("deploy") / name).read_text()


@contextmanager
def as_setup_errors() -> Iterator[None]:
    try:
        yield
    except InstallError as error:
        raise SetupError(str(error)) from error
