from contextlib import closing

import pytest

from bookables.services.people import ldap, openid
from tests.support.campus_servers import Certificate, Mailbox


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return Certificate.make(tmp_path_factory.mktemp("certificate"))


@pytest.fixture
def mailbox(certificate):
    with closing(Mailbox(certificate)) as server:
        server.start()
        yield server


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A busy machine must not be taken for a silent server."""
    for client in (ldap, openid):
        monkeypatch.setattr(client, "PATIENCE_SECONDS", 60)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
