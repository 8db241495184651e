import pytest


@pytest.fixture
def database_url(each_database):
    return each_database
