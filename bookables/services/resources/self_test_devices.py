"""Tells the devices that self-tests make from orphans and from other people's devices."""

from collections.abc import Collection

from sqlalchemy import bindparam, select

from bookables.db import fetch_rows
from bookables.models.self_tests import Outcome, ProfileTest

_TESTS = select(ProfileTest.device_uuid, ProfileTest.outcome, ProfileTest.left_behind).where(
    ProfileTest.device_uuid.in_(bindparam("uuids"))
)


def ours_among(device_ids: Collection[str]) -> set[str]:
    """Returns those that a self-test made, except any that the node then failed to remove.

    A device that was left behind takes up seats, so it is counted like someone else's.
    """
    rows = fetch_rows(_TESTS, uuids=list(device_ids)) if device_ids else ()
    return {row.device_uuid for row in rows if not row.left_behind}


def still_needed(device_ids: Collection[str]) -> dict[str, bool]:
    """Tells, for each of these that a self-test made, whether the test is still using it."""
    rows = fetch_rows(_TESTS, uuids=list(device_ids)) if device_ids else ()
    return {row.device_uuid: row.outcome is Outcome.RUNNING for row in rows}
