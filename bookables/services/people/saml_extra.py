"""Loads the SAML code only when it is used, since its libraries are optional and slow to import."""

from types import ModuleType

from bookables.errors import Unreachable
from bookables.services.people import campus_servers


def load() -> ModuleType:
    """Returns the `saml` module, or raises `Unreachable` to say what must be installed."""
    if needs := campus_servers.saml_needs():
        raise Unreachable(needs)
    from bookables.services.people import saml

    return saml
