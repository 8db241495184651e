"""Whom the jump host lets in, what it refuses, and what the pages say of it. No guest runs here."""

import asyncio
import socket
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

import asyncssh
import pytest

from bookables.db import writing
from bookables.errors import SetupError
from bookables.services.admin import doctor, stored_secrets
from bookables.services.people import users
from bookables.services.remote.jump_host import host_key, limits
from bookables.services.remote.jump_host.server import CONNECTIONS_PER_PERSON, JumpHost
from bookables.services.remote.jump_host.targets import Targets
from bookables.settings import Settings
from tests.support.live import free_port
from tests.support.sites import campus, eventually
from tests.support.ssh_client import Laptop, lines_on
from tests.support.threads import run_async

LINUX = {"name": "L", "node": "node-1", "pool": "p", "volume": "v", "network": "default"}
KEY_WORKS = "Your key works, but this jump host has no shell"


def configure(site, **settings):
    site.app.config["BOOKABLES"] = replace(site.settings, **settings)


@pytest.fixture
def laptop(site, tmp_path):
    """It holds a key of u1's."""
    document = campus(templates=[LINUX])
    for desktop in document["desktops"]:
        desktop["template"] = "L"
    site.apply(document)
    laptop = Laptop(tmp_path / "laptop")
    assert site.api("u1", "PUT", "/me/ssh-keys", keys=[laptop.public_key])[0] == 200
    yield laptop
    configure(site)


@contextmanager
def serving(site):
    with site.app.app_context():
        key = host_key.private_key()
    listener = socket.create_server(("127.0.0.1", 0))
    loop = asyncio.new_event_loop()
    task = loop.create_task(JumpHost(site.app, key).serve(listener))

    def run():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield listener.getsockname()[1]
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()


@pytest.fixture
def port(site, laptop):
    with serving(site) as port:
        yield port


def connect(port, username, keys, source="127.0.0.1"):
    options = {"known_hosts": None, "agent_path": None, "config": None, "local_addr": (source, 0)}
    return asyncssh.connect("127.0.0.1", port, username=username, client_keys=keys, **options)


def stranger_key():
    return asyncssh.generate_private_key("ssh-ed25519")


def fail(port, username, times):
    async def work():
        for _ in range(times):
            with pytest.raises(asyncssh.PermissionDenied):
                await connect(port, username, [stranger_key()])

    run_async(work())


@pytest.mark.parametrize(
    "line",
    [
        "ssh -p {} u1@127.0.0.1",
        "ssh -tt -A -p {} u1@127.0.0.1",
        "ssh -p {} U1@127.0.0.1 touch made",
        "scp -P {} u1@127.0.0.1:/etc/hostname made",
        "scp -O -P {} config u1@127.0.0.1:made",
    ],
)
def test_a_shell_a_command_or_a_copy_gets_only_advice(laptop, port, line):
    said = laptop.refusal(line.format(port))
    assert KEY_WORKS in said
    assert f"ssh -J u1@127.0.0.1:{port} u1@d1" in said
    assert not (laptop.folder / "made").exists()


def test_only_ones_own_running_desktop_can_be_named(site, laptop, port):
    site.api("root", "PUT", "/me/ssh-keys", keys=[laptop.public_key])
    assert site.api("u2", "POST", "/desktops/d2/start", minutes=60)[0] == 202
    site.work()

    def refusal(username, target):
        return laptop.refusal(f"ssh -W {target} -p {port} {username}@127.0.0.1")

    assert "The desktop is off." in refusal("u1", "d1:22")
    for target in ("d2:22", "d2--2:22", f"127.0.0.1:{port}"):
        assert "You have no desktop of that name. Yours: d1." in refusal("u1", target)
    assert "Yours: none." in refusal("root", "d2:22")


def test_nothing_else_is_forwarded(laptop, port):
    async def work():
        with closing(socket.socket(socket.AF_UNIX)) as ours:
            ours.bind(path := f"\0bookables-test-{port}")
            ours.listen()
            async with connect(port, "u1", [laptop.key_file]) as connection:
                with pytest.raises(asyncssh.ChannelListenError):
                    await connection.forward_remote_port("127.0.0.1", 0, "127.0.0.1", port)
                with pytest.raises(asyncssh.ChannelOpenError):
                    await connection.open_unix_connection(path)
                with pytest.raises(asyncssh.ChannelOpenError, match="no port 70000"):
                    await connection.open_connection("d1", 70000)

    run_async(work())


def test_another_persons_name_and_an_unknown_one_are_refused_alike(laptop, port):
    for name in ("u2", "nobody"):
        said = laptop.refusal(f"ssh -J {name}@127.0.0.1:{port} {name}@d2")
        assert "accepted none of your keys" in said
        assert "Permission denied (publickey)" in said


def test_deactivating_the_account_ends_a_connection_that_forwards_nothing(site, laptop, port):
    with site.app.app_context():
        user_id = users.get_user("u1").id
    with laptop.start(f"ssh -v -N -p {port} u1@127.0.0.1") as idle:
        assert any(b"Authenticated to" in line for line in idle.stderr)
        assert site.api("root", "PATCH", f"/users/{user_id}", active=False)[0] == 200
        assert b"account was deactivated" in idle.communicate(timeout=60)[1]
    assert "accepted none" in laptop.refusal(f"ssh -p {port} u1@127.0.0.1")


def test_a_connection_may_offer_many_keys_but_not_any_number(laptop, port):
    async def work():
        wrong = [stranger_key() for _ in range(limits.TRIES_PER_CONNECTION)]
        for _ in range(limits.FAILURES_PER_NAME + 1):
            (await connect(port, "u1", [*wrong[:3], laptop.key_file])).close()
        (await connect(port, "u1", [*wrong[1:], laptop.key_file])).close()
        with pytest.raises(asyncssh.PermissionDenied, match="Too many"):
            await connect(port, "u1", [*wrong, laptop.key_file])

    run_async(work())


def test_too_many_failures_refuse_one_name_at_one_address(site, laptop, port, caplog):
    site.api("u2", "PUT", "/me/ssh-keys", keys=[laptop.public_key])
    fail(port, "u1", limits.FAILURES_PER_NAME)
    eventually(lambda: "Too many failed sign-ins from 127.0.0.1" in caplog.text)

    assert "Too many failed sign-ins" in laptop.refusal(f"ssh -p {port} u1@127.0.0.1")
    assert KEY_WORKS in laptop.refusal(f"ssh -p {port} u2@127.0.0.1")
    assert KEY_WORKS in laptop.refusal(f"ssh -b 127.0.0.2 -p {port} u1@127.0.0.1")


def test_adding_the_missing_key_lifts_the_refusal(site, laptop, port):
    fail(port, "u2", limits.FAILURES_PER_NAME)
    assert "Too many failed sign-ins" in laptop.refusal(f"ssh -p {port} u2@127.0.0.1")
    site.api("u2", "PUT", "/me/ssh-keys", keys=[laptop.public_key])
    assert KEY_WORKS in laptop.refusal(f"ssh -p {port} u2@127.0.0.1")


def test_a_classmate_cannot_lock_out_someone_who_has_signed_in_from_their_address(laptop, port):
    assert KEY_WORKS in laptop.refusal(f"ssh -p {port} u1@127.0.0.1")
    fail(port, "u1", limits.FAILURES_PER_NAME)
    assert KEY_WORKS in laptop.refusal(f"ssh -p {port} u1@127.0.0.1")


def test_an_address_with_many_failures_is_slowed_for_a_while_but_never_refused():
    now = 0
    failures = limits.Failures(lambda: now)
    address = limits.address_group("2001:db8::1")
    for number in range(limits.FAILURES_PER_ADDRESS):
        failures.add(limits.Attempt(address, f"name-{number}", frozenset()))
    near, far = (
        limits.Attempt(limits.address_group(each), "u1", frozenset())
        for each in ("2001:db8::2", "2001:db8:0:1::1")
    )
    assert (failures.is_slowed(near), failures.is_refused(near)) == (True, False)
    assert not failures.is_slowed(far)
    now += limits.WINDOW_SECONDS
    assert not failures.is_slowed(near)


def test_idle_connections_give_way_to_someone_at_the_same_address(laptop, port):
    with ExitStack() as stack:
        idle = []
        for _ in range(limits.WAITING_PER_ADDRESS):
            idle.append(stack.enter_context(socket.create_connection(("127.0.0.1", port), 60)))
            assert idle[-1].recv(100).startswith(b"SSH-2.0-Bookables")
        assert KEY_WORKS in laptop.refusal(f"ssh -p {port} u1@127.0.0.1")
        with suppress(ConnectionResetError):
            while idle[0].recv(4096):
                pass
        idle[1].setblocking(False)
        with pytest.raises(BlockingIOError):
            idle[1].recv(1)


def test_a_full_waiting_room_closes_a_connection_of_the_busiest_address():
    waiting = limits.Waiting()
    addresses = ["quiet", "busy", "busy", *map(str, range(limits.WAITING_IN_ALL - 3))]
    assert not any(waiting.add(number, address) for number, address in enumerate(addresses))
    assert waiting.add("newcomer", "another") == 1


def test_one_person_has_a_limited_number_of_connections(laptop, port):
    async def work():
        held = [await connect(port, "u1", [laptop.key_file]) for _ in range(CONNECTIONS_PER_PERSON)]
        said = await asyncio.to_thread(laptop.refusal, f"ssh -p {port} u1@127.0.0.1")
        assert f"You already have {CONNECTIONS_PER_PERSON} connections." in said
        for connection in held:
            connection.close()

    run_async(work())


def test_each_line_leads_to_its_own_desktop_whatever_the_names(site):
    names = ["Lab", "lab", "LAB!", "lab--1", "桌面", "电脑", "2026", "localhost", "Àlex 1"]
    desktops = [{"name": name, "owner": "u1", "profile": "A40-48Q"} for name in names]
    site.apply(campus(desktops=desktops))
    with site.app.app_context():
        targets = Targets(users.get_user("u1").id)
    ids = [site.row_id(name) for name in names]
    shown = [targets.of(each) for each in ids]

    assert [targets.find(target) for target in shown] == ids
    assert shown == [
        *("lab--1", "lab", "lab--3", "lab-1", "desktop", "desktop--6"),
        *("2026--7", "localhost--8", "alex-1"),
    ]
    assert [targets.find(name) for name in ("Lab", "lab!", "ÀLEX 1")] == [1, 3, 9]


def test_the_card_leads_to_what_is_missing(site, laptop):
    page = site.pages("u1").get("/desktops/1").text
    assert ("--ssh-port" in page, lines_on(page)) == (True, {})
    assert site.api("u1", "GET", "/desktops/d1/connection")[1]["jump_host"] is None
    assert site.api("u1", "GET", "/desktops/d1/desktop.rdp?jump_host=true")[0] == 409

    configure(site, ssh_port=2222)
    page = site.pages("u2").get("/desktops/2").text
    assert ("Add an SSH key" in page, "--ssh-port" in page, lines_on(page)) == (True, False, {})
    assert site.api("root", "GET", "/desktops/d1/connection")[1]["jump_host"] is None


@pytest.mark.parametrize(
    ("host", "line"),
    [
        (None, "ssh -J u1@localhost:22 u1@d1"),
        ("ssh.uni.example", "ssh -J u1@ssh.uni.example:22 u1@d1"),
        ("2001:db8::1", "ssh -J 'u1@[2001:db8::1]:22' u1@d1"),
    ],
)
def test_the_page_and_the_api_give_the_same_lines(site, laptop, host, line):
    configure(site, ssh_host=host, ssh_port=22)
    shown = lines_on(site.pages("u1").get("/desktops/1").text)
    given = site.api("u1", "GET", "/desktops/d1/connection")[1]["jump_host"]
    assert list(shown.values()) == [line, given["scp"], given["ssh_config"], given["rdp_forward"]]
    assert given["ssh"] == line


@pytest.mark.parametrize(("name", "value"), [("PORT", "0"), ("PORT", "x"), ("HOST", "a.test:22")])
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"BOOKABLES_SSH_{name}", value)
    with pytest.raises(SetupError, match=f"BOOKABLES_SSH_{name} must"):
        Settings.from_environment()


def jump_host_finding(site):
    def examine():
        with site.app.app_context():
            return next(doctor.examine())[1]

    # The check runs an event loop, which it cannot do on a thread where Playwright's is running.
    findings = run_async(asyncio.to_thread(examine))
    return next((finding for finding in findings if finding.subject == "jump host"), None)


def test_doctor_finds_a_jump_host_that_is_down_or_has_another_key(site, laptop, port):
    assert jump_host_finding(site) is None
    configure(site, ssh_port=port)
    assert not jump_host_finding(site).fix
    with site.app.app_context():
        host_key.replace()
    assert "has another key" in jump_host_finding(site).text
    configure(site, ssh_port=free_port())
    assert "No SSH server answers" in jump_host_finding(site).text


def test_the_host_key_lasts_and_is_not_replaced_unasked(site, monkeypatch):
    with site.app.app_context():
        key, former = host_key.private_key(), site.settings.secret_key()
    monkeypatch.setenv("BOOKABLES_SECRET_KEY", "another key")
    assert "--new-host-key" in jump_host_finding(site).fix
    with site.app.app_context():
        with pytest.raises(SetupError, match="does not open"):
            host_key.private_key()
        with writing():
            stored_secrets.reseal(former)
        assert host_key.private_key() == key
