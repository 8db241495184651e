"""OpenSSH's clients run the page's lines against a stand-in guest, on a local node and over SSH."""

import asyncio
import hashlib
import os
import re
import signal
import socket
import subprocess
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import asyncssh
import pytest
from sqlalchemy import select

from bookables.models.bookings import Booking
from bookables.services.desktops import visitors
from tests.support.guest_site import GuestSite
from tests.support.live import BOOKABLES, answers, free_port, http
from tests.support.sites import PASSWORD, at, eventually
from tests.support.ssh_client import Laptop, lines_on
from tests.support.threads import run_async

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("jump host")]
OWNER, DESKTOP = "núria.p@uni.example", "Núria's PC"
ECHO, DIGEST, ZEROS, DEAF = 7, 8, 9, 10
# The buffers of the sockets and windows along the way hold much less than this.
MOST_IN_FLIGHT = 40_000_000
# This server sends zeros, and keeps a count of them in a file.
SEND_ZEROS = "while head -c 1000000 /dev/zero; do printf . >>megabytes; done"


@pytest.fixture(scope="module", params=["local", pytest.param("over ssh", marks=pytest.mark.long)])
def lab(request):
    with closing(GuestSite(over_ssh=request.param == "over ssh")) as site:
        document = site.document(people=2)
        document["users"].append({"username": OWNER})
        document["desktops"][0] |= {"name": DESKTOP, "owner": OWNER}
        site.apply(document)
        port = free_port()
        options = f"--port={site.port}", f"--ssh-port={port}", "--workers=1"
        site.start("serve", *BOOKABLES, "serve", *options)
        eventually(lambda: answers(site.url) and not site.down())
        laptop = Laptop(site.folder / "laptop", unused_keys=3)
        assert site.api(OWNER, "PUT", "/me/ssh-keys", keys=[laptop.public_key])[0] == 200
        times = {"start": at("09:00").isoformat(), "end": at("12:00").isoformat()}
        assert site.api(OWNER, "POST", "/bookings", desktop=DESKTOP, **times)[0] == 201
        site.set_clock("09:00")
        eventually(lambda: site.api(OWNER, "GET", f"/desktops/{DESKTOP}")[1]["state"] == "running")
        guest = site.attach_guest(site.row_id(DESKTOP))
        guest.start_sshd(laptop.public_key)
        servers = {ECHO: "cat", DIGEST: "sha256sum", ZEROS: SEND_ZEROS, DEAF: "sleep 600"}
        for number, script in servers.items():
            guest.start(*f"busybox nc -ll -p {number} -e sh -c".split(), script, port=number)
        browser = signed_in_session(site)
        page = browser.get(f"{site.url}/desktops/{site.row_id(DESKTOP)}").text
        yield SimpleNamespace(
            site=site,
            port=port,
            laptop=laptop,
            guest=guest,
            browser=browser,
            page=page,
            lines=lines_on(page),
            login=f"-p {port} {OWNER}@127.0.0.1",
        )


def signed_in_session(site):
    site.give_password(OWNER)
    session = http()
    form = session.get(f"{site.url}/login").text
    hidden = dict(re.findall(r'name="(csrf_token)"[^>]* value="([^"]*)"', form))
    session.post(f"{site.url}/login", hidden | {"username": OWNER, "password": PASSWORD})
    return session


@contextmanager
def running(laptop, line):
    with laptop.start(line) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def open_shell(lab):
    with running(lab.laptop, f"{lab.lines['ssh-line']} cat") as shell:
        shell.stdin.write(b"hello\n")
        shell.stdin.flush()
        assert shell.stdout.readline() == b"hello\n", shell.communicate()
        yield shell


def viewers(site):
    with site.app.app_context():
        return [user.username for user in visitors.visitors_by_desktop([1])[1]]


def test_a_connection_checks_its_owner_in_and_shows_them_as_connected(lab):
    assert (list(lab.site.rows(select(Booking.claimed_at))), viewers(lab.site)) == ([None], [])
    with open_shell(lab):
        eventually(lambda: viewers(lab.site) == [OWNER])
        assert all(lab.site.rows(select(Booking.claimed_at)))
    eventually(lambda: not viewers(lab.site), visitors.RENEW_SECONDS)


def test_the_pages_lines_give_a_shell_and_copy_files(lab):
    laptop, lines, data = lab.laptop, lab.lines, os.urandom(5_000_000)
    assert laptop.output(f"{lines['ssh-line']} whoami") == b"nuria-p\n"

    (laptop.folder / "FILE").write_bytes(data)
    laptop.output(lines["scp-line"])
    assert (lab.guest.home / "FILE").read_bytes() == data

    laptop.config.write_text(laptop.config.read_text() + lines["ssh-config"])
    laptop.output("scp nuria-s-pc:FILE back")
    assert (laptop.folder / "back").read_bytes() == data

    trusted = laptop.output(f"ssh-keygen -l -f known_hosts -F '[127.0.0.1]:{lab.port}'")
    assert lines["jump-fingerprint"] in trusted.decode()


def test_an_answer_that_follows_the_end_of_the_input_arrives(lab):
    data = os.urandom(5_000_000)
    answer = lab.laptop.output(f'ssh -W "{DESKTOP}:{DIGEST}" {lab.login}', data)
    assert answer.split()[0].decode() == hashlib.sha256(data).hexdigest()


def test_a_closed_port_is_named(lab):
    assert "Nothing listens on port 81" in lab.laptop.refusal(f"ssh -W nuria-s-pc:81 {lab.login}")


def connect(lab, **more):
    keys = {"client_keys": [lab.laptop.key_file], "known_hosts": None, "agent_path": None}
    return asyncssh.connect("127.0.0.1", lab.port, username=OWNER, config=None, **keys, **more)


async def stays_below_the_limit(lab, sent):
    """Lets a stream flow for as long as another connection takes to echo more than the limit."""
    async with connect(lab) as other:
        reader, writer = await other.open_connection(DESKTOP, ECHO)
        for _ in range(MOST_IN_FLIGHT // 500_000):
            writer.write(bytes(500_000))
            await reader.readexactly(500_000)
    return 0 < sent() < MOST_IN_FLIGHT


@pytest.mark.long
def test_a_reader_that_stops_holds_back_its_sender_and_nobody_else(lab):
    """One client stops reading its socket after granting a vast window. One guest reads nothing."""
    count = lab.guest.folder / "megabytes"
    uploaded = 0

    async def upload(writer):
        nonlocal uploaded
        while True:
            writer.write(bytes(100_000))
            await writer.drain()
            uploaded += 100_000
            await asyncio.sleep(0)

    async def work():
        count.write_text("")
        async with connect(lab, sock=ours) as stalled, connect(lab) as sender:
            await stalled.open_connection(DESKTOP, ZEROS, window=2**31)
            line.send_signal(signal.SIGSTOP)
            _, writer = await sender.open_connection(DESKTOP, DEAF)
            uploading = asyncio.create_task(upload(writer))
            assert await stays_below_the_limit(lab, lambda: len(count.read_text()) * 1_000_000)
            assert 0 < uploaded < MOST_IN_FLIGHT
            uploading.cancel()
            stalled.abort()
            sender.abort()

    ours, theirs = socket.socketpair()
    command = f"busybox nc 127.0.0.1 {lab.port}".split()
    with theirs, subprocess.Popen(command, stdin=theirs, stdout=theirs) as line:
        try:
            run_async(work())
        finally:
            line.kill()


@pytest.mark.long
def test_a_remote_desktop_client_signs_in_through_the_forward(lab):
    guest = lab.guest
    guest.start_display("800x600")
    digest = guest.run("winpr-hash", "-u", guest.account, "-p", PASSWORD).strip()
    (guest.folder / "sam").write_text(f"{guest.account}:::{digest}:::\n")
    guest.start("freerdp-shadow-cli", "/sec:nla", "/sam-file:sam", "+auth", port=3389)
    (link,) = re.findall(r'href="([^"]*\.rdp\?[^"]*)"', lab.page)
    file = lab.laptop.folder / "desktop.rdp"
    file.write_bytes(lab.browser.get(lab.site.url + link).content)
    port = int(re.search(r"full address:s:127.0.0.1:(\d+)", file.read_text())[1])

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    def sign_in(password):
        command = ["xvfb-run", "-a", "xfreerdp", file, f"/p:{password}", "/d:", "/cert:ignore"]
        home = {"HOME": str(lab.laptop.folder), "PATH": os.defpath}
        return subprocess.run([*command, "+auth-only"], env=home, capture_output=True, timeout=120)

    with running(lab.laptop, lab.lines["rdp-forward"]):
        eventually(listens)
        assert (result := sign_in(PASSWORD)).returncode == 0, result
        assert sign_in("a wrong password").returncode


def test_removing_the_key_ends_an_open_shell(lab):
    with open_shell(lab) as shell:
        assert lab.site.api(OWNER, "PUT", "/me/ssh-keys", keys=[])[0] == 200
        assert shell.wait(60) == 255
        assert b"Your key was removed" in shell.stderr.read()
    assert "accepted none of your keys" in lab.laptop.refusal(lab.lines["ssh-line"])
    assert lab.site.api(OWNER, "PUT", "/me/ssh-keys", keys=[lab.laptop.public_key])[0] == 200


def test_the_bookings_end_ends_an_open_shell(lab):
    """The stand-in guest keeps running, so it is the jump host that cuts and refuses."""
    with open_shell(lab) as shell:
        lab.site.set_clock("12:01")

        def has_ended():
            # A guest that is asked to shut down late still gets its whole grace period.
            lab.site.advance(10)
            return shell.poll() is not None

        eventually(has_ended)
        assert b"The desktop is off." in shell.stderr.read()
    assert "The desktop is off." in lab.laptop.refusal(lab.lines["ssh-line"])
