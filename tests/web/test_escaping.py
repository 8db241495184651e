"""Every page escapes the text that users enter."""

import pytest

from tests.support.sites import at, campus, rule

HOSTILE = "<img src=x onerror=alert(1)>\"'&"


@pytest.fixture(autouse=True)
def people(site):
    site.apply(campus())


def test_users_text_stays_text(site):
    site.apply(
        {
            "users": [{"username": "root", "name": HOSTILE, "groups": [HOSTILE]}],
            "rules": [rule(HOSTILE, description=HOSTILE, forbid_time=0, priority=1000)],
            "resources": [{"profile": "A40-48Q", "name": HOSTILE, "description": HOSTILE}],
            "desktops": [{"name": HOSTILE, "owner": "root", "profile": "A40-48Q"}],
        }
    )
    site.apply({"rules": [rule(HOSTILE, share={"groups": [HOSTILE]})]})
    times = {"start": at("10:00").isoformat(), "end": at("11:00").isoformat()}
    site.api("root", "POST", "/bookings", desktop=HOSTILE, **times)
    site.jump("10:50")
    pages = site.pages("root")
    desktop = [f"/desktops/4{page}" for page in ("", "/console", "/rdp", "/calendar")]
    others = ["/", "/inbox", "/bookings/1", "/desktops/new", "/shares/search?share_search=img"]

    admin = ["priorities", "priorities/3", "priorities/computed", "resources", "resources/1"]
    admin += ["bookings", "desktops", "scheduler", "events", "people", "people/1", "groups"]

    for path in [*desktop, *others, "/account/limits", *(f"/admin/{page}" for page in admin)]:
        page = pages.get(path).text
        assert "<img src=x" not in page, path
        assert "&lt;img src=x" in page, path
