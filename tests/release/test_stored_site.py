"""A filled site that a release stored opens whole and carries on.

Each test runs on SQLite and on PostgreSQL, with the site upgraded in place and restored from its
backup. The site's clock is set to the time at which it was stored.
"""

from contextlib import closing

import pytest
from markupsafe import escape

from bookables.sealing import unseal
from tests.release.compatibility import missing_from
from tests.release.recordings import read_json
from tests.release.stored_site import (
    DATABASE,
    feed_events,
    open_from_backup,
    open_in_place,
    read_rows,
    unpack_home,
)
from tests.support.filled import REPORT
from tests.support.teaching import states


@pytest.fixture(params=[open_in_place, open_from_backup], ids=["in place", "from backup"])
def stored(request, recording, tmp_path, each_database):
    with closing(request.param(recording, tmp_path, each_database)) as site:
        yield site


@pytest.fixture
def released_rows(recording, tmp_path):
    """The rows as the release left them, in a copy that today's code never opens."""
    unpack_home(recording, tmp_path / "untouched")
    return read_rows(f"sqlite:///{tmp_path / 'untouched' / DATABASE}")


def rows_of(site):
    settings = site.settings
    return read_rows(settings.outside_database_url or f"sqlite:///{settings.database_file}")


def test_every_stored_value_is_kept_and_every_secret_unseals(stored, released_rows):
    today = rows_of(stored)
    with stored.app.app_context():
        for row in [*released_rows["desktops"], *today["desktops"]]:
            # The first release stored this password unencrypted, and had no guest_secret.
            if "guest_secret" in row:
                row["guest_password"] = unseal(row["guest_password"])

    # Later releases may add tables, columns and rows.
    lost = [
        (table, row)
        for table, rows in released_rows.items()
        for row in rows
        if not any(row.items() <= kept.items() for kept in today.get(table, ()))
    ]
    assert lost == []
    (webhook,) = today["webhooks"]
    sealed = {row["kind"]: row["secret"] for row in today["integrations"]}
    sealed |= {"webhook": webhook["secret"], "webhook_url": webhook["url"]}
    with stored.app.app_context():
        assert {name: unseal(text) for name, text in sealed.items()} == stored.known["sealed"]


def test_the_api_and_the_feeds_give_the_answers_that_the_release_gave(stored, recording):
    answers = read_json(recording / "answers.json")
    if recording.name == "cd7ef44":
        # That release offered cards to a desktop that is booked already, and then refused each.
        for option in answers["root"]["/desktops/d1/launch"]["items"]:
            option |= {"case": "not_offered", "profiles": []}

    today = {
        username: {path: stored.api(username, "GET", path)[1] for path in paths}
        for username, paths in answers.items()
    }
    assert list(missing_from(answers, today)) == []
    feeds = stored.known["feeds"]
    assert {address: feed_events(stored, address) for address in feeds} == feeds


def test_old_passwords_sign_in_and_pages_show_every_notice_and_event(stored, released_rows):
    ids = {user["username"]: user["id"] for user in released_rows["users"]}

    for username, password in stored.known["passwords"].items():
        pages = stored.visitor()
        assert pages.post("/login", username=username, password=password).request.path == "/"
        notices = [row for row in released_rows["notices"] if row["user_id"] == ids[username]]
        assert_shown(pages, "/inbox", notices)
        if username == "root":
            assert_shown(pages, "/admin/events", released_rows["events"])
    # After this, the name is only among old and new values, which the release stored with escapes.
    stored.api("root", "PATCH", f"/users/{ids['u1']}", name="Alex")
    found = stored.api("root", "GET", "/events?q=Núñez")[1]["items"]
    assert [event["changes"]["name"] for event in found] == [
        ["", "Àlex Núñez"],
        ["Àlex Núñez", "Alex"],
    ]


def assert_shown(pages, path, rows):
    """Reads the pages of a table until the text of every row has appeared."""
    assert rows
    unseen = {str(escape(row["text"])) for row in rows}
    for number in range(1, len(rows) + 1):
        page = pages.get(path, query_string={"page": number})
        assert page.status_code == 200
        if not (unseen := {text for text in unseen if text not in page.text}):
            break
    assert unseen == set()


def test_the_site_carries_on_from_where_the_release_stopped(stored):
    """One test follows the whole day, since opening the site takes longer than each step."""
    agents_are_still_trusted(stored)
    the_running_session_ends_on_time(stored)
    queued_bookings_get_freed_seats_in_order(stored)
    the_class_and_the_series_start(stored)


def agents_are_still_trusted(site):
    def post(path, secret, **body):
        headers = {"Authorization": f"Bearer {site.known[secret]}"}
        return site.app.test_client().post(f"/api/v1{path}", headers=headers, json=body).status_code

    assert post("/agents/1/heartbeat", "agent_credential", interval=20, report=REPORT) == 204
    joining = {"name": "gpu-2", "fleet": "lab", "address": "simulated", "report": REPORT}
    assert post("/agents", "join_token", **joining) == 201


def the_running_session_ends_on_time(site):
    booking, (device,) = site.known["bookings"]["running"], site.devices()

    site.jump("10:58")
    assert (site.state(booking), site.domain(1).state) == ("active", "running")
    assert site.devices() == [device]
    assert site.controls().start_count(site.desktop(1)["uuid"]) == 1

    site.run_until("11:00", step=30)
    assert (site.state(booking), site.domain(1).state) == ("finished", "stopped")
    assert (site.devices(), site.desktop(1)["gpus"]) == ([], [])


def queued_bookings_get_freed_seats_in_order(site):
    ids = site.known["bookings"]

    def queue():
        site.work()
        return site.state(ids["displaced"]), site.state(ids["waiting"])

    assert queue() == ("displaced", "waiting")
    assert site.api("t2", "DELETE", f"/bookings/{ids['displacing']}")[0] == 204
    assert queue() == ("confirmed", "waiting")
    assert site.api("u2", "DELETE", f"/bookings/{ids['displaced']}")[0] == 204
    assert queue() == ("cancelled", "confirmed")
    site.jump("13:00")
    assert site.state(ids["waiting"]) == "active"
    assert len(site.devices("node-2")) == 1
    # A new row must not take the id of a stored one.
    assert site.book(2, "16:00", "17:00") > max(ids.values())


def the_class_and_the_series_start(site):
    site.jump("2027-03-02 09:00")
    assert set(states(site)) == {"running"}
    site.jump("2027-03-02 18:00")
    assert site.desktop(1)["state"] == "running"
    assert len(site.devices()) == 1
