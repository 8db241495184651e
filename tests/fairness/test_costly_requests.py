"""One person has only a few costly requests in progress, and refused sign-ins cost nothing."""

from contextlib import ExitStack, contextmanager

from bookables import costly_requests
from bookables.services.people import credentials, users
from tests.support.locks import counting, paused_in
from tests.support.sites import campus
from tests.support.teaching import tuesdays

SERIES = tuesdays("2027-03-09", start="18:00", end="19:00")


@contextmanager
def busy(site, username, requests=costly_requests.MOST_AT_ONCE):
    """Keeps this many costly requests of the person in progress."""

    @contextmanager
    def costly_request():
        costly_requests.charge_to(users.get_user(username).id)
        costly_requests.admit()
        yield

    with ExitStack() as stack:
        for _ in range(requests):
            stack.enter_context(paused_in(site, costly_request))
        yield


def preview(site, number):
    path = f"/desktops/d{number}/series?dry_run=true"
    return site.api(f"u{number}", "POST", path, **SERIES)


def test_a_person_at_the_limit_is_refused_previews_and_nothing_else(site):
    site.apply(campus())
    with busy(site, "u1"):
        status, refusal = preview(site, 1)

        assert (status, refusal["code"]) == (429, "too_many_requests")
        assert "2 previews, imports or exports" in refusal["detail"]
        assert preview(site, 2)[0] == 200
        site.book(1, "10:00", "11:00")
    with busy(site, "u1", 1):
        assert [preview(site, 1)[0] for _ in range(3)] == [200] * 3


def test_dry_runs_imports_and_exports_are_costly_too(site):
    site.apply(campus())
    admin, client = site.pages("root"), site.app.test_client()
    token = {"Authorization": f"Bearer {site.token('root')}"}
    calendar = "BEGIN:VCALENDAR\r\nEND:VCALENDAR\r\n"
    with busy(site, "root"):
        answers = [
            client.post("/api/v1/cards/1/fault?dry_run=true", headers=token),
            client.post("/api/v1/users/import", headers=token, data="username\nnew\n"),
            client.post("/api/v1/closed-days/import", headers=token, data=calendar),
            admin.get("/admin/events?format=csv"),
            admin.get("/admin/demand.csv"),
        ]

    assert [(a.status_code, a.headers.get("Retry-After")) for a in answers] == [(429, "2")] * 5


def test_an_export_keeps_its_place_until_it_has_been_sent(site):
    site.apply(campus())
    export = site.pages("root").client.get
    site.token("root")

    @contextmanager
    def downloading():
        with export("/admin/events?format=csv") as response:
            assert response.status_code == 200
            yield

    def dry_run():
        return site.api("root", "POST", "/cards/1/fault?dry_run=true")[0]

    with busy(site, "root", 1):
        with paused_in(site, downloading):
            assert dry_run() == 429
        assert dry_run() == 200


def test_a_refused_preview_keeps_what_was_typed(site):
    site.apply(campus())
    pages = site.pages("u1")
    with busy(site, "u1"):
        page = pages.post("/desktops/1/series", **SERIES).text

    assert "Try again when one has finished" in page and 'value="2027-03-09"' in page


def test_sign_in_attempts_past_the_limit_take_no_lock(site):
    site.apply(campus())
    visitor = site.visitor()
    for _ in range(credentials.ATTEMPTS_PER_NAME_AND_ADDRESS):
        assert visitor.post("/login", username="u1", password="a wrong one").status_code == 422

    with counting(site) as counts:
        refused = visitor.post("/login", username="u1", password="a wrong one")

    assert (refused.status_code, counts.locks) == (429, 0)
