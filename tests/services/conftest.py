from pathlib import Path

import pytest

# The other files run on PostgreSQL only among the long tests.
ALWAYS_ON_POSTGRESQL = {"test_admission.py", "test_schema.py"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        here = item.path.parent == Path(__file__).parent
        if here and "postgresql" in item.name and item.path.name not in ALWAYS_ON_POSTGRESQL:
            item.add_marker(pytest.mark.long)


@pytest.fixture
def database_url(each_database):
    return each_database
