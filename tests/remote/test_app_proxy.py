"""What passes between a browser and a guest's web app, and what does not."""

import gzip
import hashlib
import os
from contextlib import ExitStack, closing, suppress
from datetime import timedelta

import pytest
import requests
from sqlalchemy import select, update
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from bookables import clock
from bookables.cli.serving import WEB_PROCESSES
from bookables.db import db, writing
from bookables.models.app_tickets import AppTicket
from bookables.services.remote.allowances import BYTES_PER_WEBSOCKET, SHARED_BYTES
from tests.support.guest_apps import TEST_APP, AppVisitor, start_test_app
from tests.support.guest_site import GuestSite
from tests.support.sites import eventually

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("app proxy")]
CLOSED = {"name": "Closed", "port": 81}
SILENT = {"name": "Silent", "port": 82}
TAB = {"Sec-Fetch-Dest": "document", "Sec-Fetch-Site": "none"}


@pytest.fixture(scope="module", params=["local", pytest.param("over ssh", marks=pytest.mark.long)])
def site(request):
    with closing(GuestSite(over_ssh=request.param == "over ssh")) as site:
        site.environment["BOOKABLES_APPS_DOMAIN"] = "localhost"
        site.apply(site.document(apps=[TEST_APP, CLOSED, SILENT]) | {"grace_seconds": 1})
        site.serve(workers=1)
        for number in (1, 2):
            start_test_app(site.start_guest(number))
        yield site


@pytest.fixture
def owner(site):
    return AppVisitor(site, "u1")


@pytest.fixture
def app(owner):
    return owner.enter(1, 80)


def answer_with(app, raw, **options):
    return app.request("POST", "/raw", data=raw, **options)


def count(app, name):
    return app.get("/counts").json().get(name, 0)


def test_the_guest_gets_the_request_with_its_credentials_and_without_our_cookies(site, owner, app):
    body, (of_site,) = os.urandom(5_000_000), owner.session.cookies
    cookies = f"a=1; {app.headers['Cookie']}; {of_site.name}={of_site.value}; b=2"
    sent = {"Cookie": cookies, "Authorization": "Bearer mine", "X-Forwarded-For": "192.0.2.1"}
    for data in (body, iter([body[:9], body[9:]])):
        seen = app.request("PUT", "/echo/a%2Fb%20c?x=%26&y", sent, data=data).json()
        assert (seen["method"], seen["path"]) == ("PUT", "/echo/a%2Fb%20c?x=%26&y")
        assert seen["sha256"] == hashlib.sha256(body).hexdigest()
    guest, headers = site.guests[1], seen["headers"]
    basic = requests.auth.HTTPBasicAuth(guest.account, guest.secrets.app_token)
    assert headers["authorization"] == basic(requests.Request()).headers["Authorization"]
    assert (headers["cookie"], headers["host"]) == ("a=1; b=2", app.host)
    assert "x-forwarded-for" not in headers
    assert len({tuple(app.get("/echo").json()["peer"]) for _ in range(5)}) == 1


def test_an_answer_keeps_its_bytes_and_cannot_reach_beyond_its_origin(site, app):
    packed = gzip.compress(b"words" * 100)
    lines = [
        *("HTTP/1.1 418 Teapot", "Content-Encoding: gzip", f"Content-Length: {len(packed)}"),
        "Set-Cookie: wide=1; Domain=localhost; Path=/x; SameSite=Lax",
        "Set-Cookie: __Host-bookables-app=forged; Secure; Path=/",
        "Content-Security-Policy: img-src 'self'; frame-ancestors *",
        *('Clear-Site-Data: "*"', "X-Accel-Redirect: /", "X-Frame-Options: DENY", "X-Own: kept"),
    ]
    answer = answer_with(app, "\r\n".join([*lines, "", ""]).encode() + packed, stream=True)
    assert (answer.status_code, answer.raw.read()) == (418, packed)
    del answer.headers["date"]
    assert dict(answer.headers) == {
        "content-encoding": "gzip",
        "content-length": str(len(packed)),
        "content-security-policy": f"frame-ancestors 'self' {site.url}, img-src 'self';",
        "cross-origin-resource-policy": "same-origin",
        "set-cookie": "wide=1; Path=/x; Secure; SameSite=None; Partitioned",
        "x-own": "kept",
    }


def test_an_apps_error_page_keeps_the_language_that_was_chosen_on_the_site(owner):
    owner.session.cookies.set("bookables-language", "es")
    app = owner.enter(1, 80)
    page = app.request("POST", "/raw", {"Accept-Language": "en"}, data=b"nonsense\r\n\r\n").text
    assert '<html lang="es">' in page and "La aplicación no responde" in page
    assert "no es HTTP válido." in page


def test_a_websocket_carries_its_protocol_large_messages_and_closing_codes(app):
    large = os.urandom(12_000_000)
    with app.websocket("/socket", subprotocols=["first", "second"]) as socket:
        assert socket.subprotocol == "second"
        for message in ("ñandú", "", b"", large):
            socket.send(message)
            assert socket.recv() == message
        socket.send("close")
        with pytest.raises(ConnectionClosed, match=r"4001.*as asked"):
            socket.recv()
    with app.websocket("/socket") as socket:
        socket.close(4002)
    eventually(lambda: count(app, "closed with 4002"))


def test_large_messages_one_after_another_never_use_up_the_limit(app):
    large = "ñ" * 7_000_000
    with app.websocket("/socket") as socket:
        for _ in range(SHARED_BYTES // len(large.encode()) + 1):
            socket.send(large)
            assert len(socket.recv(30)) == len(large)


def reason_for_closing(sockets):
    for socket in sockets:
        try:
            with suppress(TimeoutError):
                socket.recv(0)
        except ConnectionClosed as closed:
            return str(closed)
    return None


def test_a_guests_unfinished_messages_share_one_limit_over_all_sign_ins(site, app):
    other_sign_ins = [AppVisitor(site, "u1", again=True).enter(1, 80) for _ in range(WEB_PROCESSES)]
    neighbour = AppVisitor(site, "u2").enter(2, 80)
    with ExitStack() as stack:
        # One of the site's web processes gets at least five, and no sign-in has as many.
        apps = [app] + [each for each in other_sign_ins for _ in range(4)]
        sockets = [stack.enter_context(each.websocket("/socket")) for each in apps]
        for socket in sockets:
            socket.send("begin")
        assert "more large messages at once" in eventually(lambda: reason_for_closing(sockets), 30)
        with neighbour.websocket("/socket") as socket:
            socket.send(bytes(15 * 2**20))
            assert len(socket.recv()) == 15 * 2**20


def begin_message(socket, size):
    """Sends all of a message but its last byte. The site may hang up before that."""
    with suppress(OSError):
        socket.socket.sendall(b"\x82\xff" + size.to_bytes(8) + bytes(4 + size - 1))


def test_a_browsers_unfinished_messages_have_a_limit_too(site, owner, app):
    size = 15 * 2**20
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(app.websocket("/socket", close_timeout=0, ping_interval=None))
            # One of the site's web processes gets more than it may hold.
            for _ in range(WEB_PROCESSES * (SHARED_BYTES // size) + 1)
        ]
        for socket in sockets:
            begin_message(socket, size)
        eventually(lambda: reason_for_closing(sockets), 15)
    (cookie,) = owner.session.cookies
    with connect(
        f"ws://127.0.0.1:{site.port}/desktops/1/terminal/socket",
        origin=site.url,
        additional_headers={"Cookie": f"{cookie.name}={cookie.value}"},
        proxy=None,
        close_timeout=0,
    ) as terminal:
        begin_message(terminal, BYTES_PER_WEBSOCKET + 1)
        eventually(lambda: reason_for_closing([terminal]), 15)


def test_a_reader_that_stops_holds_the_guest_back(owner, app):
    watcher = owner.enter(1, 80)

    def has_stalled(name):
        counts = [count(watcher, name) for _ in range(20)]
        # The kernel's buffers on the way hold several megabytes.
        assert counts[-1] < 64_000_000
        return counts[0] == counts[-1] > 0

    with app.get("/endless", stream=True):
        eventually(lambda: has_stalled("endless"))
    with app.websocket("/socket", max_queue=1, close_timeout=0) as socket:
        socket.send("flood")
        eventually(lambda: has_stalled("flood"))


@pytest.mark.parametrize(
    ("raw", "problem"),
    [
        (b"SSH-2.0-OpenSSH\r\n\r\n", "not valid HTTP"),
        (b"HTTP/1.1 999 Odd\r\n\r\n", "not valid HTTP"),
        (b"HTTP/1.1 200 OK\r\nLong: " + b"x" * 100_000, "not valid HTTP"),
        (b"HTTP/1.1 200", "closed the connection"),
    ],
    ids=["another protocol", "unknown status", "endless header", "hangs up"],
)
def test_nonsense_gives_a_clear_page(app, raw, problem):
    answer = answer_with(app, raw)
    assert answer.status_code == 502 and problem in answer.text
    assert app.get("/").ok


def test_an_answer_that_breaks_off_does_not_pass_for_a_whole_one(app):
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        answer_with(app, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")


def test_a_silent_app_is_let_go_when_the_browser_gives_up(app):
    with pytest.raises(requests.ReadTimeout):
        app.get("/silent", timeout=0.5)
    eventually(
        lambda: "silent" in (counts := app.get("/counts").json()) and not counts["silent"], 30
    )


@pytest.mark.long
def test_a_silent_app_gives_a_clear_page(site, owner, app):
    site.guests[1].start(*["busybox", "nc", "-ll", "-p", "82", "-e", "sleep", "100"], port=82)
    assert owner.ask_for_ticket(1, 82).json() == {"detail": "Silent took too long to answer."}
    answer = app.get("/silent")
    assert answer.status_code == 502 and "Test app took too long to answer" in answer.text


def test_only_the_owner_gets_a_ticket_and_only_for_a_listed_app_that_answers(site, owner):
    assert AppVisitor(site, "u2").ask_for_ticket(1, 80).status_code == 404
    assert "no such app" in owner.ask_for_ticket(1, 22).text
    assert "Nothing listens on port 81" in owner.ask_for_ticket(1, 81).text
    assert "Only a streamed desktop" in owner.ask_for_ticket(1, 80, "?watch").text
    from_guest = {"Origin": f"http://{owner.ticket(1, 80)[0].host}"}
    url = f"{site.url}/desktops/1/apps/80/ticket"
    assert owner.session.post(url, headers=from_guest).status_code == 403
    odd = owner.session.post(url, headers={"Origin": f"{site.url}/; script-src *"})
    assert "cannot be opened from this address" in odd.text


def test_a_ticket_works_once_at_its_own_origin_for_a_short_time(site, owner):
    other = AppVisitor(site, "u2").enter(2, 80)
    app, path = owner.ticket(1, 80)
    assert [each.get(path).status_code for each in (other, app, app)] == [403, 303, 403]
    _, path = owner.ticket(1, 80)
    with site.app.app_context(), writing():
        earlier = clock.real_now() - timedelta(seconds=61)
        db.session.execute(update(AppTicket).values(issued_at=earlier))
    assert "too old" in app.get(path).text
    for cookie in ("", other.headers["Cookie"], "__Host-bookables-app=ñ"):
        assert app.get("/echo", {"Cookie": cookie}).status_code == 403


def test_the_database_holds_no_cookie_that_works(site, owner):
    app, _ = owner.ticket(1, 80)
    with site.app.app_context():
        stored = set(db.session.scalars(select(AppTicket.cookie))) - {None}
    answers = {app.get("/", {"Cookie": f"__Host-bookables-app={each}"}) for each in stored}
    assert {answer.status_code for answer in answers} == {403}


def test_another_origins_requests_never_reach_the_guest(site, app):
    before, sibling = count(app, "echo"), f"http://2-80-{'0' * 12}.localhost:{site.port}"
    for headers in ({"Sec-Fetch-Site": "same-site"}, {"Origin": sibling}, {"Origin": "null"}):
        assert app.request("POST", "/echo", headers).status_code == 403
    link = app.get("/echo", TAB | {"Sec-Fetch-Site": "same-site"})
    assert link.headers["Location"] == f"{site.url}/desktops/1/apps/80?tab"
    assert "Set-Cookie" not in link.headers
    with pytest.raises(InvalidStatus, match="403"):
        app.websocket("/socket", origin=sibling)
    assert count(app, "echo") == before


def test_the_site_and_the_apps_domain_serve_none_of_each_others_routes(site, owner, app):
    assert "The test app at /login" in app.get("/login").text
    for host in (f"www.localhost:{site.port}", f"a.{app.host}", "WWW.LOCALHOST."):
        assert "No app has this address" in app.get("/login", {"Host": host}).text
    from_sibling = {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"}
    assert owner.session.get(site.url, headers=from_sibling).status_code == 403
    assert owner.session.get(site.url, headers=from_sibling | {"Sec-Fetch-Dest": "document"}).ok


def test_signing_out_ends_access(site, owner, app):
    with app.websocket("/socket") as socket:
        owner.sign_out()
        with pytest.raises(ConnectionClosed, match="Sign in first"):
            socket.recv()
    eventually(lambda: app.get("/").status_code == 403)
    assert app.get("/", TAB).headers["Location"] == f"{site.url}/desktops/1/apps/80?tab"


def test_the_end_of_the_booking_ends_access(site):
    app = AppVisitor(site, "u2").enter(2, 80)
    with app.websocket("/socket") as socket:
        (booking,) = site.api("u2", "GET", "/bookings")[1]["items"]
        assert site.api("u2", "DELETE", f"/bookings/{booking['id']}")[0] == 204
        with pytest.raises(ConnectionClosed, match="The desktop is off"):
            socket.recv(60)
    eventually(lambda: "The desktop is off" in app.get("/").text)
