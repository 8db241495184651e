"""A guest's owner can replace its SSH server. These stand-ins answer as no honest server would."""

import asyncio
import io
import itertools
import socket
import stat
import zipfile
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from pathlib import PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import asyncssh
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bookables.core.file_names import portable
from bookables.errors import Conflict
from bookables.services.remote import archives, guest_ssh
from bookables.services.remote.guest_files import MOST_LISTED, GuestFiles
from bookables.services.remote.guest_ssh import BadAnswer, KeyRefused
from bookables.services.storage.guest_secrets import GuestSecrets
from tests.support.threads import run_async

SECRETS = GuestSecrets("a desktop's secret")
FILE = asyncssh.SFTPAttrs(size=2, permissions=stat.S_IFREG | 0o4777, atime=0, mtime=0)
FOLDER = asyncssh.SFTPAttrs(permissions=stat.S_IFDIR | 0o755)


class StandInVisit(AsyncExitStack):
    """Connects to `serve` over a pair of sockets, in place of a guest's port."""

    guest = SimpleNamespace(account="u1", secrets=SECRETS)

    def __init__(self, serve):
        super().__init__()
        self.serve, self.connections, self.kept = serve, 0, {}

    async def connect(self, port):
        ours, theirs = socket.socketpair()
        self.connections += 1
        self.callback(asyncio.create_task(self.serve(theirs)).cancel)
        return ours

    async def keep(self, key, make):
        if key not in self.kept:
            self.kept[key] = await self.enter_async_context(make())
        return self.kept[key]


def sftp_server(names=(), content=b"ok", key=SECRETS.ssh_public_key):
    """Its folder /work holds a file for each of the names, and its folder /stuck never answers."""

    class Files(asyncssh.SFTPServer):
        def stat(self, path):
            return FOLDER if path in (b"/work", b"/stuck") else FILE

        lstat = stat

        async def scandir(self, path):
            if path == b"/stuck":
                await asyncio.Future()
            for name in names:
                yield asyncssh.SFTPName(name, b"-", FILE)

        def open(self, path, flags, attrs):
            return io.BytesIO()

        def read(self, file, offset, size):
            return content[offset:]

    async def serve(stream):
        await asyncssh.run_server(
            stream,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            authorized_client_keys=asyncssh.import_authorized_keys(key),
            sftp_factory=Files,
            gss_host=None,
            process_factory=lambda process: process.wait_closed(),
            line_editor=False,
            window=2**31,
        )

    return serve


def archive_from(serve):
    sent = io.BytesIO()

    async def send(data):
        sent.write(data)

    async def work():
        async with StandInVisit(serve) as visit:
            files = await GuestFiles.of(visit)
            archive = archives.Archive(send, UTC)
            await archives.send_folder(
                files, await files.tree(b"/work"), archive, datetime.now(UTC)
            )

    run_async(work())
    return zipfile.ZipFile(sent)


def test_an_archive_holds_only_distinct_paths_inside_itself():
    names = [b"..", b"..\\..\\up", b"C:\\boot.ini", b"C:", b".. ", b"NUL.txt", b"a", b"A", b"a (2)"]
    archive = archive_from(sftp_server([*names, b"\xff\n", b"\xfe\n"]))

    assert [name.removeprefix("work/") for name in archive.namelist()[1:]] == [
        *(".._.._up", "C__boot.ini", "C_", ".._", "_NUL.txt"),
        *("a", "A (2)", "a (2) (2)", "��", "�� (2)"),
    ]
    assert {info.external_attr >> 16 for info in archive.infolist()[1:]} == {stat.S_IFREG | 0o755}
    assert archive.testzip() is None


@pytest.mark.parametrize("name", [b"../../up", b"/etc/passwd", b"", b"a\0b"])
def test_a_name_that_no_file_can_have_is_refused(name):
    with pytest.raises(BadAnswer, match="no file can have"):
        archive_from(sftp_server([name]))


@given(st.binary(max_size=8) | st.text("./\\: aC", max_size=6).map(str.encode))
def test_a_portable_name_is_one_part_on_every_system(name):
    safe = portable(name)
    assert PureWindowsPath("top", safe).parts == PurePosixPath("top", safe).parts == ("top", safe)
    assert safe.rstrip(". ") == safe


def test_a_file_of_another_length_than_listed_fails_the_archive():
    with pytest.raises(BadAnswer, match="more than it was asked"):
        archive_from(sftp_server([b"a"], b"too long"))
    with pytest.raises(Conflict, match="became shorter"):
        archive_from(sftp_server([b"a"], b"x"))


@pytest.mark.parametrize(
    "padding",
    [pytest.param(b"", marks=pytest.mark.slow), pytest.param(b"x" * 20_000, id="long names")],
)
def test_an_endless_listing_is_cut_short(padding):
    async def work():
        endless = (b"%d%s" % (number, padding) for number in itertools.count())
        async with StandInVisit(sftp_server(endless)) as visit:
            files = await GuestFiles.of(visit)
            listing = await files.listing(b"/work")
            assert not listing.complete
            assert 0 < len(listing.entries) <= (500 if padding else MOST_LISTED)
            with pytest.raises(Conflict, match="The limit is 10 files"):
                await files.tree(b"/work", 10)

    run_async(work())


def test_a_stuck_session_is_replaced_and_open_terminals_stay(monkeypatch):
    async def work():
        async with StandInVisit(sftp_server([b"a"])) as visit:
            files = await GuestFiles.of(visit)
            shell = await files.login.open_shell(80, 24)
            with monkeypatch.context() as patch, pytest.raises(BadAnswer, match="did not answer"):
                patch.setattr(guest_ssh, "ANSWER_SECONDS", 0.2)
                await files.listing(b"/stuck")
            listing = await (await GuestFiles.of(visit)).listing(b"/work")
            assert [entry.name for entry in listing.entries] == [b"a"]
            await GuestFiles.of(visit)
            assert visit.connections == 2
            retired = shell.channel.get_connection()
            assert not retired.is_closed()
            shell.close()
            await asyncio.wait_for(retired.wait_closed(), 60)

    run_async(work())


@pytest.mark.parametrize(
    ("greeting", "seconds", "problem"),
    [(b"", 0.2, "did not answer"), (b"SSH-2.0-x\r\n" + b"\xff" * 64, 30, "makes no sense")],
)
def test_a_server_that_is_silent_or_speaks_nonsense_is_named_so(
    greeting, seconds, problem, monkeypatch
):
    monkeypatch.setattr(guest_ssh, "ANSWER_SECONDS", seconds)

    async def serve(stream):
        with stream:
            stream.send(greeting)
            await asyncio.Future()

    with pytest.raises(BadAnswer, match=problem):
        archive_from(serve)


def test_a_guest_that_stops_reading_is_cut_off_before_much_is_queued(monkeypatch):
    async def work():
        loop, pumps = asyncio.get_running_loop(), []

        async def pump(source, target):
            while data := await loop.sock_recv(source, 2**16):
                await loop.sock_sendall(target, data)

        async def serve(outer):
            inner, servers = socket.socketpair()
            with outer, inner:
                outer.setblocking(False)
                inner.setblocking(False)
                pumps.extend(
                    asyncio.create_task(pump(*e)) for e in ((outer, inner), (inner, outer))
                )
                await sftp_server()(servers)
                await asyncio.Future()

        async with StandInVisit(serve) as visit:
            login = await guest_ssh.login_of(visit)
            shell = await login.open_shell(80, 24)
            monkeypatch.setattr(guest_ssh, "ANSWER_SECONDS", 0.2)
            for task in pumps:
                task.cancel()
            with pytest.raises(BrokenPipeError):
                for _ in range(100):
                    await login.drain()
                    await asyncio.sleep(0)
                    shell.stdin.write(bytes(2**16))

    run_async(work())


def test_the_servers_own_keys_and_settings_are_not_used(tmp_path, monkeypatch):
    own = asyncssh.generate_private_key("ssh-ed25519")
    (tmp_path / ".ssh").mkdir()
    own.write_private_key(tmp_path / ".ssh/id_ed25519")
    (tmp_path / ".ssh/config").write_text("Port not-a-number\n")
    monkeypatch.setenv("HOME", str(tmp_path))

    with pytest.raises(KeyRefused):
        archive_from(sftp_server(key=own.export_public_key().decode()))
