"""RDP in Chromium, against FreeRDP's server with NLA, on a node that is reached over SSH."""

import re
import socket
import sys
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from bookables.services.remote import rdcleanpath
from tests.support.browser import fill, press, see, serious_findings, signed_in
from tests.support.guest_site import GuestSite
from tests.support.rdp_page import ORANGE, colour, sign_in_to_desktop
from tests.support.sites import eventually
from tests.support.standin import rdp_servers
from tests.support.standin.rdp_servers import PASSWORD, PORT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("rdp")]

# This answers every connection with the bytes given in hexadecimal, and then says nothing.
ANSWER = f"""import socket, sys
server, open_ones = socket.create_server(("", {PORT})), []
while True:
    open_ones.append(server.accept()[0])
    open_ones[-1].send(bytes.fromhex(sys.argv[1]))
"""
# An X.224 request for TLS or NLA.
X224 = bytes.fromhex("03000013 0ee00000000000 0100080003000000")


@pytest.fixture(scope="module")
def site():
    with closing(GuestSite(over_ssh=True)) as site:
        site.apply(site.document())
        site.serve(workers=1)
        yield site


@pytest.fixture(scope="module")
def second_desktop(site):
    site.start_guest(2)
    return site.row_id("d2")


def tagged(number, kind, contents):
    return bytes([0xA0 + number, len(contents) + 2, kind, len(contents)]) + contents


def request_for(destination):
    """An RDCleanPath request, encoded apart from the site's own code."""
    fields = tagged(0, 2, (3390).to_bytes(2)) + tagged(2, 12, destination.encode())
    fields += tagged(3, 12, b"none") + tagged(6, 4, X224)
    return bytes([0x30, len(fields)]) + fields


@contextmanager
def relay_for(site, username, desktop_id, origin=None):
    name = site.app.config["SESSION_COOKIE_NAME"]
    cookie = {"Cookie": f"{name}={site.pages(username).get_cookie(name).value}"} if username else {}
    address = f"ws://127.0.0.1:{site.port}/desktops/{desktop_id}/rdp/socket"
    with connect(
        address, origin=origin or site.url, additional_headers=cookie, proxy=None
    ) as relay:
        yield relay


def answer_to(site, username, desktop_id, request):
    with relay_for(site, username, desktop_id) as relay:
        relay.send(request)
        return relay.recv(60)


def test_from_waiting_through_a_wrong_password_to_the_end_of_the_booking(site, chromium):
    guest = site.start_guest(1, minutes=30)
    guest.start_display("800x600")
    typed = rdp_servers.start_typing_pad(guest)
    with signed_in(chromium, site, "u1") as page:
        sent = []
        page.on("request", lambda request: sent.append(request.url + (request.post_data or "")))
        page.goto("/desktops/1/rdp")
        sign_in_to_desktop(page, "not the password")
        see(page, "Waiting for Remote Desktop")
        see(page, re.compile(r"Trying for \d+ s"))

        rdp_servers.start_freerdp(guest)
        see(page, "The desktop refused the sign-in")
        sign_in_to_desktop(page)
        eventually(lambda: colour(page) == ORANGE)
        page.locator("#screen canvas").click()
        page.keyboard.type("hello, world\n")
        eventually(lambda: typed.read_text() == "hello, world\n")
        # The wrong password was tried once, since Windows would lock the account after a few tries.
        log = (guest.folder / "freerdp-shadow-cli.log").read_text()
        assert log.count("client authentication failure") == 1
        stored = page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")
        assert "correct" not in stored + "".join(sent)

        # When the server comes back, the page signs in again by itself.
        guest = site.attach_guest(1)
        see(page, "Waiting for Remote Desktop")
        guest.start_display("800x600")
        rdp_servers.start_freerdp(guest)
        expect(page.locator("#screen canvas")).to_be_visible()

        # The stand-in guest outlives its domain, so it is the site that ends the session.
        assert site.api("u1", "DELETE", "/bookings/1")[0] == 204
        site.api("u1", "POST", "/desktops/d1/stop", force=True)
        see(page, "The desktop is off")
        expect(page.locator("#console")).to_have_attribute("data-link", "none")
        assert guest.listens(PORT)
    assert answer_to(site, "u1", 1, request_for("d1:3389")) == rdcleanpath.refusal(409)


def test_only_the_rdp_page_may_run_webassembly(site):
    def policy(page):
        return site.pages("u1").get(f"/desktops/1/{page}").headers["Content-Security-Policy"]

    assert "'wasm-unsafe-eval'" in policy("rdp")
    assert "unsafe" not in policy("console")


def test_another_person_another_origin_and_nonsense_are_refused(site, second_desktop):
    request = request_for("d2:3389")
    assert site.pages("u3").get(f"/desktops/{second_desktop}/rdp").status_code == 404
    assert answer_to(site, "u3", second_desktop, request) == rdcleanpath.refusal(403)
    for username, origin in [(None, None), ("u2", "http://elsewhere.invalid")]:
        with pytest.raises(InvalidStatus), relay_for(site, username, second_desktop, origin):
            pass
    for nonsense in ["text", b"", request[:-1], request + b"!", b"\x30\x00", request * 1000]:
        assert answer_to(site, "u2", second_desktop, nonsense) == rdcleanpath.refusal(400)


def test_the_destination_that_the_browser_names_is_ignored(site, second_desktop):
    site.attach_guest(second_desktop)
    with socket.create_server(("127.0.0.1", 0)) as other:
        request = request_for(f"127.0.0.1:{other.getsockname()[1]}")
        assert answer_to(site, "u2", second_desktop, request) == rdcleanpath.refusal(503)
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        pytest.param(b"HTTP/1.1 400 Bad Request\r\n".hex(), 502, id="another protocol"),
        pytest.param("0300ffff", 502, id="too long"),
        pytest.param("03000013 0ed00000123400 0300080002000000", 426, id="refuses TLS"),
        pytest.param("0300000b 06d00000123400", 426, id="too old for TLS"),
        pytest.param("", 504, id="silent", marks=pytest.mark.long),
    ],
)
def test_a_server_that_is_no_use_gets_its_own_status(site, second_desktop, answer, status):
    site.attach_guest(second_desktop).start(sys.executable, "-Ic", ANSWER, answer, port=PORT)
    with relay_for(site, "u2", second_desktop) as relay:
        relay.send(request_for("d2:3389"))
        assert relay.recv(60) == rdcleanpath.refusal(status)
        with pytest.raises(ConnectionClosed):
            relay.recv(60)


@pytest.mark.long
def test_the_page_says_what_is_wrong_and_when_access_has_ended(site, second_desktop, chromium):
    site.attach_guest(second_desktop).start(sys.executable, "-Ic", ANSWER, "abcdef01", port=PORT)
    site.apply({"users": [{"username": "deputy", "role": "admin"}]})
    with signed_in(chromium, site, "deputy") as page:
        page.goto(f"/desktops/{second_desktop}/rdp")
        assert serious_findings(page) == []
        sign_in_to_desktop(page)
        see(page, "That is not Remote Desktop")
        assert serious_findings(page) == []

        site.attach_guest(second_desktop).start(sys.executable, "-Ic", ANSWER, "", port=PORT)
        press(page, "Connect again")
        see(page, "The desktop does not answer")
        press(page, "Change account")
        guest = site.attach_guest(second_desktop)
        guest.start_display("800x600")
        rdp_servers.start_freerdp(guest)
        fill(page, Password=PASSWORD)
        press(page, "Connect")
        expect(page.locator("#screen canvas")).to_be_visible()

        # The page's refresh would replace it with "not found" before the relay could say anything.
        page.route("**/rdp", lambda route: route.abort())
        site.apply({"users": [{"username": "deputy", "role": "user"}]})
        see(page, "Your access has ended")
