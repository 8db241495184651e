import gc
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support.browser import running_chromium
from tests.support.inline import BlankSites, InlineSite
from tests.support.live import LiveSite
from tests.support.postgres import running_postgres

# As the commands do.
gc.set_threshold(20_000, 20, 50)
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


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def each_database(request):
    """The URL of an empty database of each kind. None is the embedded SQLite."""
    if request.param == "sqlite":
        return None
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database_url():
    """A folder or file of tests overrides this with `each_database` to run on both."""
    return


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
