"""Runs each test that asks for a recording once for every recorded release."""

import pytest

from tests.release.recordings import RECORDINGS


@pytest.fixture(params=RECORDINGS, ids=lambda folder: folder.name)
def recording(request):
    """The folder of what one release recorded."""
    return request.param
