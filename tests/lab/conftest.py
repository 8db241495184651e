"""The VFIO lab, booted once for all the tests in this folder."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from scripts.vfio_lab import LabUnavailable
from scripts.vfio_lab.build import ensure_built
from scripts.vfio_lab.machine import Lab, running_lab
from scripts.vfio_lab.stock_debian import build as stock_debian_build

_HERE = Path(__file__).parent


# First, because -m and xdist read the marks in this same hook.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if item.path.is_relative_to(_HERE):
            item.add_marker(pytest.mark.vfio)
            item.add_marker(pytest.mark.slow)
            item.add_marker(pytest.mark.xdist_group("lab"))
    # The lab takes longest, so the other tests run beside it rather than before it.
    items.sort(key=lambda item: not item.path.is_relative_to(_HERE))


@pytest.fixture(scope="session")
def lab() -> Iterator[Lab]:
    with running_lab(_built(ensure_built)) as running:
        yield running


@pytest.fixture(scope="session")
def stock_debian() -> Path:
    return _built(stock_debian_build.ensure_built)


def _built(build) -> Path:
    try:
        return build(print)
    except LabUnavailable as error:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"The VFIO lab cannot be built: {error}")
