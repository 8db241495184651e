"""The launch dialog and the console, in Chromium."""

from datetime import datetime, timedelta

import pytest

from tests.support.browser import press, see, signed_in
from tests.support.inline import InlineSite
from tests.support.sites import campus, rule


@pytest.mark.long
def test_a_launch_keeps_its_length_and_the_console_offers_what_is_left(live, chromium):
    live.apply(campus(people=1, rules=[rule(forbid_time=0, max_time=135)]))
    InlineSite.work(live)
    live.start_web(processes=1)

    with signed_in(chromium, live, "u1") as page:
        page.goto("/desktops/1/launch")
        page.get_by_label("NVIDIA A40 #0 on node-1").check()
        page.get_by_label("For how long").select_option("120")
        see(page, "Start for 2 h")
        assert page.get_by_label("NVIDIA A40 #0 on node-1").is_checked()
        press(page, "Start for 2 h")
        page.wait_for_url("**/console")
        InlineSite.work(live)
        live.advance(110 * 60)
        see(page, "Extend by 15 min")
        press(page, "Extend by 15 min")
        see(page, "Extended.")

    (booking,) = live.api("u1", "GET", "/bookings")[1]["items"]
    start, end = (datetime.fromisoformat(booking[key]) for key in ("start", "end"))
    assert end - start == timedelta(minutes=135)
