"""RDP in Chromium, against FreeRDP's server with NLA, on a node that is reached over SSH."""

import re
import socket
import sys
from contextlib import closing, contextmanager
from functools import cache

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from bookables.services.remote import rdcleanpath
from tests.support.browser import press, see, serious_findings, signed_in
from tests.support.guest_apps import AppVisitor
from tests.support.guest_site import GuestSite
from tests.support.rdp_page import ORANGE, colour, sign_in_to_desktop
from tests.support.sites import eventually
from tests.support.standin import rdp_servers
from tests.support.standin.rdp_servers import PASSWORD, PORT, USER

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("rdp")]

# This answers every connection with the bytes in the file `answer`, and then says nothing.
ANSWER = f"""import socket
server, open_ones = socket.create_server(("", {PORT})), []
while True:
    open_ones.append(server.accept()[0])
    open_ones[-1].send(open("answer", "rb").read())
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
def answer(site):
    """Starts d2, and returns the file that holds what its port 3389 answers."""
    guest = site.start_guest(2)
    (guest.folder / "answer").touch()
    guest.start(sys.executable, "-Ic", ANSWER, port=PORT)
    return guest.folder / "answer"


@cache
def session_of(site, username):
    return AppVisitor(site, username).session


def tagged(number, kind, contents):
    return bytes([0xA0 + number, len(contents) + 2, kind, len(contents)]) + contents


def request_for(destination):
    """An RDCleanPath request, encoded apart from the site's own code."""
    fields = tagged(0, 2, (3390).to_bytes(2)) + tagged(2, 12, destination.encode())
    fields += tagged(3, 12, b"none") + tagged(6, 4, X224)
    return bytes([0x30, len(fields)]) + fields


@contextmanager
def relay_for(site, username, desktop_id, origin=None):
    cookies = session_of(site, username).cookies.items() if username else []
    cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in cookies)}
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
        assert PASSWORD.split()[0] not in stored + "".join(sent)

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
        response = session_of(site, "u1").get(f"{site.url}/desktops/1/{page}")
        return response.headers["Content-Security-Policy"]

    assert "'wasm-unsafe-eval'" in policy("rdp")
    assert "unsafe" not in policy("console")


def test_another_person_another_origin_and_nonsense_are_refused(site, answer):
    request = request_for("d2:3389")
    assert session_of(site, "u3").get(f"{site.url}/desktops/2/rdp").status_code == 404
    assert answer_to(site, "u3", 2, request) == rdcleanpath.refusal(403)
    for username, origin in [(None, None), ("u2", "http://elsewhere.invalid")]:
        with pytest.raises(InvalidStatus), relay_for(site, username, 2, origin):
            pass
    for nonsense in ["text", b"", request[:-1], request + b"!", b"\x30\x00", request * 1000]:
        assert answer_to(site, "u2", 2, nonsense) == rdcleanpath.refusal(400)


def test_the_destination_that_the_browser_names_is_ignored(site, answer):
    answer.write_text("from the guest")
    with socket.create_server(("127.0.0.1", 0)) as other:
        request = request_for(f"127.0.0.1:{other.getsockname()[1]}")
        assert answer_to(site, "u2", 2, request) == rdcleanpath.refusal(502)
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


@pytest.mark.parametrize(
    ("said", "status"),
    [
        pytest.param(b"HTTP/1.1 400 Bad Request\r\n".hex(), 502, id="another protocol"),
        pytest.param("0300ffff", 502, id="too long"),
        pytest.param("03000013 0ed00000123400 0300080002000000", 426, id="refuses TLS"),
        pytest.param("0300000b 06d00000123400", 426, id="too old for TLS"),
    ],
)
def test_a_server_that_is_no_use_gets_its_own_status(site, answer, said, status):
    answer.write_bytes(bytes.fromhex(said))
    with relay_for(site, "u2", 2) as relay:
        relay.send(request_for("d2:3389"))
        assert relay.recv(60) == rdcleanpath.refusal(status)
        with pytest.raises(ConnectionClosed):
            relay.recv(60)


@pytest.mark.long
def test_the_page_says_what_is_wrong_and_when_access_has_ended(site, chromium):
    guest = site.start_guest(3)
    (guest.folder / "answer").write_text("nonsense")
    guest.start(sys.executable, "-Ic", ANSWER, port=PORT)
    site.apply({"users": [{"username": "deputy", "role": "admin"}]})
    site.give_password("root")
    with signed_in(chromium, site, "deputy") as page:
        page.goto("/desktops/3/rdp")
        assert serious_findings(page) == []
        sign_in_to_desktop(page)
        see(page, "That is not Remote Desktop")
        assert serious_findings(page) == []

        (guest.folder / "answer").write_text("")
        press(page, "Connect again")
        see(page, "The desktop does not answer")
        press(page, "Change account")
        guest = site.attach_guest(3)
        guest.start_display("800x600")
        rdp_servers.start_freerdp(guest)
        sign_in_to_desktop(page, user=rf"CAMPUS\{USER}")
        expect(page.locator("#screen canvas")).to_be_visible()

        # The page's refresh would replace it with "not found" before the relay could say anything.
        page.route("**/rdp", lambda route: route.abort())
        site.apply({"users": [{"username": "deputy", "role": "user"}]})
        see(page, "Your access has ended")


@pytest.mark.long
def test_the_owner_of_a_windows_desktop_is_signed_in_with_no_typing(chromium):
    with closing(GuestSite()) as site:
        site.apply(site.document(people=1, system="windows"))
        site.serve(workers=1)
        guest = site.start_guest(1)
        guest.start_display("800x600")
        rdp_servers.start_typing_pad(guest)
        login = site.api("u1", "GET", "/desktops/d1/connection")[1]
        rdp_servers.start_freerdp(guest, login["user"], login["password"])
        with signed_in(chromium, site, "u1") as page:
            press(page, "Open", "link")
            eventually(lambda: colour(page) == ORANGE)
