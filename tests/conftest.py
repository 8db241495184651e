"""The fixtures that tests of several subjects share, and the choice of their database."""

import gc
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
from hypothesis import HealthCheck, settings

from bookables.services.people import ldap, openid
from tests.support.browser import running_chromium
from tests.support.campus_servers import Certificate, Mailbox
from tests.support.inline import BlankSites, InlineSite
from tests.support.live import LiveSite
from tests.support.postgres import running_postgres

# As the commands do.
gc.set_threshold(20_000, 20, 50)
# A time that reaches SQLite without a column's type would be written in another format, and would
# compare wrongly with stored times. This makes such a query fail its test.
sqlite3.register_adapter(datetime, lambda moment: pytest.fail(f"{moment} has no SQL type"))
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


def pytest_generate_tests(metafunc):
    """Runs a test that is marked `both_databases` on SQLite and on PostgreSQL."""
    both = metafunc.definition.get_closest_marker("both_databases")
    if both is None or "database_url" not in metafunc.fixturenames:
        return
    kinds = ["sqlite"]
    if not metafunc.definition.get_closest_marker("sqlite_only"):
        marks = [pytest.mark.slow, *([pytest.mark.long] if both.kwargs.get("long") else [])]
        kinds.append(pytest.param("postgresql", marks=marks))
    metafunc.parametrize("database_url", kinds, indirect=True)


def _empty_database(request):
    if getattr(request, "param", "sqlite") == "sqlite":
        return None
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database_url(request):
    """The database of `site` and `live`. None, the default, stands for the embedded SQLite."""
    return _empty_database(request)


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def each_database(request):
    """The URL of an empty database of each kind, for a test that opens a site of its own."""
    return _empty_database(request)


@pytest.fixture(scope="session")
def blank_sites(tmp_path_factory):
    return BlankSites(tmp_path_factory.mktemp("inline"))


@pytest.fixture
def site(tmp_path, database_url, blank_sites):
    with closing(
        InlineSite(tmp_path, database_url) if database_url else blank_sites.next()
    ) as site:
        yield site


@pytest.fixture
def live(tmp_path, database_url):
    with closing(LiveSite(tmp_path, database_url)) as site:
        yield site


@pytest.fixture(scope="session")
def chromium():
    with running_chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return Certificate.make(tmp_path_factory.mktemp("certificate"))


@pytest.fixture
def mailbox(certificate):
    with closing(Mailbox(certificate)) as server:
        server.start()
        yield server


@pytest.fixture
def long_sign_in_timeouts(monkeypatch):
    """Keeps a busy computer from being mistaken for a sign-in server that does not answer."""
    for client in (ldap, openid):
        monkeypatch.setattr(client, "TIMEOUT_SECONDS", 60)


@pytest.fixture
def no_proxy(monkeypatch):
    """Sends requests for the test's own servers directly, whatever proxy the environment sets."""
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
