"""The event log records who changed what."""

import pytest

from tests.support.admin_api import admin
from tests.support.sites import campus

pytestmark = pytest.mark.both_databases(long=True)


def test_the_event_log_has_who_what_and_both_values(site):
    site.apply(campus())
    admin(site, "PATCH", "/rules/1", max_time=90)

    event = admin(site, "GET", "/events?q=the rule")["items"][-1]

    assert (event["actor"], event["text"]) == ("root", "Changed the rule “default”")
    assert event["changes"] == {"max_time": [600, 90]}
