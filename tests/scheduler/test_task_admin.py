"""What an admin may do to a scheduled task."""

import pytest

from tests.support.admin_api import admin, task
from tests.support.sites import campus

pytestmark = pytest.mark.both_databases(long=True)


def test_a_failing_task_can_be_retried_and_a_future_one_cannot_be_run(site):
    site.apply(campus())
    site.book(1, "10:00", "11:00")
    site.controls().fail_create(site.cards()[0].uid, times=1)
    site.jump("10:00")
    failing, future = task(site, "prepare"), task(site, "stop")
    assert (failing["attempts"], failing["action"], future["action"]) == (1, "retry", None)

    assert site.api("root", "POST", f"/tasks/{future['id']}/run")[0] == 409
    admin(site, "POST", f"/tasks/{failing['id']}/run")
    site.work()

    assert (task(site, "prepare")["attempts"], site.desktop(1)["state"]) == (2, "running")
