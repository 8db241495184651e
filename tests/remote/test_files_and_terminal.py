"""Chromium uses the terminal and the files, alone and in a class, against real OpenSSH."""

import io
import json
import os
import re
import socket
import zipfile
from contextlib import closing
from urllib.parse import quote

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from bookables.web.remote.streams.terminal import MOST_UNSHOWN_BYTES
from tests.support.browser import press, see, serious_findings, signed_in
from tests.support.guest_site import GuestSite
from tests.support.live import http
from tests.support.sites import DAY, PASSWORD, eventually
from tests.support.standin.guest import UID
from tests.support.teaching import school, seats, states

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("files")]


@pytest.fixture(scope="module", params=["over ssh", pytest.param("local", marks=pytest.mark.long)])
def site(request):
    """u1's desktop runs, and so does a class of three. The third student's guest has no sshd."""
    with closing(GuestSite(over_ssh=request.param == "over ssh")) as site:
        document, teaching = site.document(people=2), school(3, people=0)
        users = document["users"] + teaching["users"][1:]
        site.apply(document | {"rules": teaching["rules"], "users": users})
        site.serve(workers=1)
        course = {"name": "CAD", "group": "cad", "template": "Lab", "profile": "A40-1Q"}
        when = {"weekdays": ["mon"], "first_day": DAY, "last_day": DAY, "head_start": 0}
        assert site.api("t1", "POST", "/classes", **course, **when, start="09:00", end="11:00")[1]
        site.set_clock("09:00")
        site.start_guest(1).start_sshd()
        eventually(lambda: states(site) == ["running"] * 3)
        for name in ("cad-s01", "cad-s02"):
            site.attach_guest(site.row_id(name)).start_sshd()
        site.attach_guest(site.row_id("cad-s03"))
        yield site


@pytest.fixture(scope="module")
def owner(site, chromium):
    with signed_in(chromium, site, "u1", permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page


@pytest.fixture
def page(owner):
    yield owner
    owner.goto("about:blank")


@pytest.fixture
def guest(site):
    guest = site.guests[site.row_id("d1")]
    guest.run("find", guest.home, "-mindepth", "1", "-delete")
    return guest


@pytest.fixture
def client(site, owner):
    return Client(site, owner.context.cookies()[0])


class Client:
    """Sends what the pages' scripts send, with a sign-in's cookie."""

    def __init__(self, site, cookie):
        self.site = site
        self.headers = {"Cookie": f"{cookie['name']}={cookie['value']}", "Origin": site.url}

    @classmethod
    def of(cls, site, username):
        site.give_password(username)
        session = http()
        form = session.get(f"{site.url}/login", timeout=90).text
        token = re.search(r'name="csrf_token" value="([^"]+)"', form)[1]
        fields = {"username": username, "password": PASSWORD, "csrf_token": token}
        assert "My desktops" in session.post(f"{site.url}/login", fields, timeout=90).text
        (cookie,) = session.cookies
        return cls(site, {"name": cookie.name, "value": cookie.value})

    def send(self, method, path, headers=None, **options):
        headers = self.headers | (headers or {})
        return http().request(method, self.site.url + path, headers=headers, timeout=90, **options)

    def files(self, method, route, **options):
        return self.send(method, f"/desktops/1/files/{route}", **options)

    def terminal(self, desktop_id=1, **headers):
        address = f"ws://127.0.0.1:{self.site.port}/desktops/{desktop_id}/terminal/socket"
        return connect(address, additional_headers=self.headers | headers, proxy=None)

    def half_upload(self, query):
        """Returns a connection that has sent the first half of a file."""
        stream = socket.create_connection(("127.0.0.1", self.site.port))
        headers = self.headers | {"Host": f"127.0.0.1:{self.site.port}", "Content-Length": 2**21}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        stream.sendall(f"PUT /desktops/1/files/upload?{query} HTTP/1.1\r\n{lines}\r\n".encode())
        stream.sendall(bytes(2**20))
        return stream


def put(guest, name, content=b""):
    """Makes a file as the guest's account would."""
    path = guest.home / os.fsdecode(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    for made in (path, *path.parents[: len(path.relative_to(guest.home).parts) - 1]):
        os.chown(made, UID, UID)
    return path


def open_page(page, path):
    page.goto(path)
    expect(page.locator("#console")).to_have_attribute("data-link", "connected")


def drop(page, *paths):
    """Drops files from the computer, as a file manager does."""
    browser = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 300, "y": 400, "data": data})


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value


def first_answer(terminal):
    terminal.send(json.dumps({"size": [80, 24]}))
    return json.loads(terminal.recv(60))


@pytest.mark.long
def test_the_terminal_types_resizes_copies_pastes_and_survives_a_flood(page, guest):
    open_page(page, "/desktops/1/terminal")
    page.keyboard.type("echo ñandú-$USER; stty size > wide\n")
    see(page, "ñandú-u1")

    box = page.get_by_text("ñandú-u1").bounding_box()
    page.mouse.dblclick(box["x"] + 10, box["y"] + 8)
    page.keyboard.press("Control+c")
    assert page.evaluate("navigator.clipboard.readText()") == "ñandú-u1"
    page.set_viewport_size({"width": 700, "height": 500})
    page.keyboard.type("echo ")
    page.keyboard.press("Control+v")
    page.keyboard.type(" > pasted; stty size > narrow; yes flood$?\n")
    see(page, "flood0")
    page.keyboard.press("Control+c")
    page.keyboard.type("exit\n")
    see(page, "The shell has ended.")
    page.set_viewport_size({"width": 1360, "height": 900})

    wide, narrow = ((guest.home / name).read_text().split() for name in ("wide", "narrow"))
    assert int(narrow[0]) < int(wide[0]) and int(narrow[1]) < int(wide[1])
    assert (guest.home / "pasted").read_text() == "ñandú-u1\n"


def test_output_waits_for_the_page_to_show_it(client, guest):
    with client.terminal() as terminal:
        assert first_answer(terminal) == {"ready": True}
        terminal.send(b"yes\n")
        unshown = 0
        while unshown < MOST_UNSHOWN_BYTES:
            unshown += len(terminal.recv(60))
        with pytest.raises(TimeoutError):
            terminal.recv(0.5)
        terminal.send(json.dumps({"shown": unshown}))
        assert b"y\r\n" in terminal.recv(60)


def test_dropped_files_arrive_whole_and_come_back(page, guest, tmp_path):
    content = os.urandom(3_000_001)
    (tmp_path / "run/empty").mkdir(parents=True)
    (tmp_path / "run/ñ &#%41.bin").write_bytes(content)
    for name in ("kept.txt", "replaced.sh"):
        (tmp_path / name).write_text("new")
        put(guest, name, b"old").chmod(0o775)
    open_page(page, "/desktops/1/files")
    see(page, "kept.txt")

    drop(page, tmp_path / "run", tmp_path / "kept.txt")
    press(page, "Skip")
    see(page, "Uploaded 1 of 2 files. Skipped 1")
    with page.expect_file_chooser() as chooser:
        press(page, "Upload")
    chooser.value.set_files(tmp_path / "replaced.sh")
    press(page, "Replace")
    see(page, "Uploaded.")
    assert (guest.home / "kept.txt").read_text() == "old"
    assert (guest.home / "replaced.sh").read_text() == "new"
    assert (guest.home / "replaced.sh").stat().st_mode & 0o777 == 0o775

    press(page, "run", "link")
    see(page, "empty")
    page.reload()
    file = downloaded(page, "Download ñ &#%41.bin")
    assert (file.suggested_filename, file.path().read_bytes()) == ("ñ &#%41.bin", content)
    page.go_back()
    archive = zipfile.ZipFile(downloaded(page, "Download run").path())
    assert sorted(archive.namelist()) == ["run/", "run/empty/", "run/ñ &#%41.bin"]
    assert archive.read("run/ñ &#%41.bin") == content


def test_awkward_names_stay_text_and_can_be_renamed_and_deleted(page, guest, client):
    markup = "<img src=x onerror=alert(1)>\"'.html"
    put(guest, markup, b"<script>alert(1)</script>")
    put(guest, b"caf\xe9\r\nX-Evil: 1/back\\slash")
    put(guest, ".hidden/precious")
    (guest.home / os.fsdecode(b"caf\xe9\r\nX-Evil: 1/link")).symlink_to("../.hidden")
    open_page(page, "/desktops/1/files")
    expect(page.locator(".files-name")).to_have_text(["caf���X-Evil: 1", markup])

    answer = client.files("GET", f"download?path={quote(markup)}")
    assert answer.headers["Content-Disposition"].startswith("attachment;")
    assert answer.headers["Content-Type"] == "application/octet-stream"
    assert "sandbox" in answer.headers["Content-Security-Policy"]
    assert "X-Evil" not in client.files("GET", "download?path=caf%E9%0D%0AX-Evil: 1").headers

    press(page, f"Rename {markup}")
    for name, problem in ((".hidden", "“.hidden” already exists."), ("../x", "or contain “/”")):
        page.locator("#name").fill(name)
        page.keyboard.press("Enter")
        see(page, problem)
    page.locator("#name").fill("plain.html")
    page.keyboard.press("Enter")
    press(page, "New folder")
    page.keyboard.type("Made\n")
    press(page, "Delete caf���X-Evil: 1")
    page.locator("#confirm-yes").click()
    expect(page.locator(".files-name")).to_have_text(["Made", "plain.html"])
    assert (guest.home / ".hidden/precious").exists()
    assert client.files("POST", "delete?path=").json()["detail"].endswith("cannot be deleted.")


def test_an_interrupted_upload_keeps_the_old_file_and_leaves_nothing(client, guest):
    old = put(guest, "thesis.pdf", b"old")
    with client.half_upload("path=thesis.pdf&replace"):
        eventually(lambda: any(each.stat().st_size > 3 for each in guest.home.iterdir()))
        listed = client.files("GET", "list").json()["entries"]
        assert [(each["name"], each["size"]) for each in listed] == [("thesis.pdf", 3)]
    eventually(lambda: list(guest.home.iterdir()) == [old])
    assert old.read_bytes() == b"old"

    os.utime(put(guest, ".bookables-upload-left-by-a-crash"), (0, 0))
    client.files("GET", "list")
    eventually(lambda: list(guest.home.iterdir()) == [old])


def test_a_full_disk_says_so_before_or_during_an_upload(client, guest):
    disk = guest.folder / "small"
    disk.mkdir()
    guest.run("mount", "-t", "tmpfs", "-o", f"size=3m,uid={UID}", "none", disk)
    refused = client.files("PUT", f"upload?path={disk}/a&check&size=4000000").json()
    assert refused["detail"].endswith("“a” needs 3.8 MiB, and 3 MiB is free.")

    with client.half_upload(f"path={disk}/a") as stream:
        eventually(lambda: guest.run("ls", "-A", disk))
        guest.run("sh", "-c", f"cat /dev/zero > {disk}/filler 2>&-", check=False)
        stream.sendall(bytes(2**20))
        answer = stream.makefile("rb")
        assert b"409" in answer.readline()
        while answer.readline().strip():
            pass
        assert b"disk is full" in answer.read1()
    eventually(lambda: guest.run("ls", "-A", disk) == "filler\n")


def test_pipes_devices_and_links_are_neither_opened_nor_archived(client, guest):
    put(guest, "work/data", b"1")
    put(guest, "work/locked", b"2").chmod(0)
    os.mkfifo(guest.home / "work/pipe")
    (guest.home / "work/link").symlink_to("/etc/passwd")
    for path in ("work/pipe", "/dev/zero"):
        assert "a pipe, a socket" in client.files("GET", f"download?path={path}").json()["detail"]

    archive = zipfile.ZipFile(io.BytesIO(client.files("GET", "download?path=work").content))
    assert archive.namelist() == ["work/", "work/data", "Left out.txt"]
    left_out = archive.read("Left out.txt").decode().splitlines()
    assert sorted(line.partition(":")[0] for line in left_out) == ["link", "locked", "pipe"]


@pytest.mark.parametrize("path", ["work/big", "work"])
def test_a_download_that_breaks_does_not_look_complete(client, guest, path):
    big = put(guest, "work/big")
    os.truncate(big, 2**30)
    with client.files("GET", f"download?path={path}", stream=True) as answer:
        blocks = answer.iter_content(2**16)
        received = 0
        while received < 2**16:
            received += len(next(blocks))
        os.truncate(big, 0)
        with pytest.raises(OSError, match=r"IncompleteRead|ended prematurely"):
            sum(map(len, blocks))


def test_other_people_and_other_origins_are_refused(site, client, guest):
    kept = put(guest, "kept")
    routes = [("GET", "list"), ("GET", "places"), ("GET", "download?path=kept")]
    writes = [("PUT", "upload?path=new"), ("POST", "delete?path=kept")]
    writes += [("POST", "folder?name=new"), ("POST", "rename?path=kept&name=new")]
    other, nobody = Client.of(site, "u2"), Client(site, {"name": "a", "value": "b"})
    sibling = {"Origin": f"http://app.127.0.0.1:{site.port}", "Sec-Fetch-Site": "same-site"}
    for route in routes + writes:
        assert other.files(*route).status_code == 404
        assert nobody.files(*route).status_code == 403
        assert client.files(*route, headers=sibling).status_code == 403
    for route in writes:
        assert client.files(*route, headers={"Origin": None}).status_code == 403
    assert list(guest.home.iterdir()) == [kept]

    with other.terminal() as terminal:
        assert json.loads(terminal.recv(60))["problem"]["status"] == 404
    with pytest.raises(InvalidStatus):
        client.terminal(**sibling).close()


def test_each_reader_is_refused_in_their_own_language(site, client, guest):
    def refusal(headers):
        return client.files("GET", "list?path=gone", headers=headers).json()["detail"]

    spanish = {"Accept-Language": "es-MX,en;q=0.5"}
    chose_catalan = spanish | {"Cookie": f"{client.headers['Cookie']}; bookables-language=ca"}
    assert refusal(spanish) == "«gone» no existe."
    assert refusal(chose_catalan) == "«gone» no existeix."
    assert refusal({}) == "“gone” does not exist."
    assert refusal(spanish | {"Cookie": ""}) == "Primero inicia sesión."

    # This refusal comes from a check of access, which runs apart from the request, on a thread.
    with client.terminal(999, **spanish) as terminal:
        problem = json.loads(terminal.recv(60))["problem"]
    assert problem["detail"] == "Ese escritorio no existe."


def test_a_teacher_hands_out_and_collects(site, chromium):
    first, second = (site.guests[site.row_id(f"cad-s0{n}")] for n in (1, 2))
    put(second, "Lab 1/task.txt", b"my own work")
    (second.home / "Lab 1/key").symlink_to("/etc/passwd")
    with signed_in(chromium, site, "t1") as page:
        page.goto("/dates/1")
        for number in (1, 2):
            press(page, "Hand out a file")
            task = {"name": "task.txt", "mimeType": "text/plain", "buffer": b"do the task"}
            page.get_by_label("File", exact=True).set_input_files(task)
            page.get_by_label("Into the folder").fill("~/Lab 1/")
            press(page, "Hand out")
            expect(page.locator(f"#transfer-{number}")).to_contain_text("2 of 3")
            expect(page.locator(f"#transfer-{number} .spinner-border")).to_have_count(0)
        see(page, "s02 Their own file was kept. This one is “task (2).txt”.")
        see(page, "s01 Already had it.")
        assert (first.home / "Lab 1/task.txt").stat().st_uid == UID

        press(page, "Collect a folder")
        archive = zipfile.ZipFile(downloaded(page, "Collect").path())
        expect(page.locator("#transfer-3")).to_contain_text("s03 Nothing listens on port 22")

    assert {n: archive.read(n) for n in archive.namelist() if n.startswith("s0")} == {
        "s01/": b"",
        "s01/task.txt": b"do the task",
        "s02/": b"",
        "s02/task.txt": b"my own work",
        "s02/task (2).txt": b"do the task",
    }
    report = archive.read("Report.txt").decode()
    assert "Missed: 1\n  s03: Nothing listens on port 22" in report
    assert "key: It is a symbolic link." in report
    assert not any(seat["claimed"] or seat["connected"] for seat in seats(site).values())
    (booking,) = site.api("s01", "GET", "/bookings")[1]["items"]
    history = site.api("s01", "GET", f"/bookings/{booking['id']}/history")[1]["items"]
    assert [(event["actor"], event["text"]) for event in history[-2:]] == [
        ("t1", "Handed out the file Lab 1/task.txt to cad-s01"),
        ("t1", "Collected the folder Lab 1 from cad-s01"),
    ]


def test_a_teacher_reaches_nothing_else(site):
    desktop_id, teacher = site.row_id("cad-s01"), Client.of(site, "t1")
    student = site.guests[desktop_id]
    put(student, ".ssh/id", b"secret")
    (student.home / "keys").symlink_to(".ssh")

    assert teacher.send("GET", f"/desktops/{desktop_id}/files/list").status_code == 404
    with teacher.terminal(desktop_id) as terminal:
        assert json.loads(terminal.recv(60))["problem"]["status"] == 404
    for folder in ("", ".ssh", "/etc", "a/../..", "a\\..\\b", "C:"):
        for method, route in (("POST", "collect?"), ("PUT", "hand-out?name=a&")):
            assert teacher.send(method, f"/dates/1/files/{route}folder={folder}").status_code == 422
    for query in ("name=.profile", "name=../a", "name=a&check&size=999999999"):
        assert teacher.send("PUT", f"/dates/1/files/hand-out?folder=a&{query}").status_code == 422
    linked = teacher.send("POST", "/dates/1/files/collect?folder=keys").content
    assert zipfile.ZipFile(io.BytesIO(linked)).namelist() == ["Report.txt"]
    assert "s01: “keys” is a symbolic link.".encode() in linked
    for other in (Client.of(site, "t2"), Client.of(site, "s02")):
        for method, route in (("POST", "collect?"), ("PUT", "hand-out?name=a&")):
            assert other.send(method, f"/dates/1/files/{route}folder=a").status_code in (403, 404)


@pytest.mark.long
def test_a_hung_guest_and_a_folder_past_the_limit_do_not_hold_up_the_rest(site):
    teacher = Client.of(site, "t1")
    first, second = (site.guests[site.row_id(f"cad-s0{n}")] for n in (1, 2))
    put(first, "Exam/answer", b"41")
    put(second, "Exam/answer", b"42")
    hung = site.guests[site.row_id("cad-s03")]
    hung.start("busybox", "nc", "-ll", "-p", "22", "-e", "sleep", "600", port=22)
    with teacher.send("POST", "/dates/1/files/collect?folder=Exam", stream=True) as answer:
        parts = answer.iter_content(None)
        early = next(parts)
        assert b"Report.txt" not in early
        archive = zipfile.ZipFile(io.BytesIO(early + b"".join(parts)))
    assert archive.read("s02/answer") == b"42"
    assert b"s03: The desktop's SSH server did not answer in 30 s." in archive.read("Report.txt")

    site.attach_guest(site.row_id("cad-s03"))
    os.truncate(put(second, "Exam/huge"), 2**30)
    sent = teacher.send("POST", "/dates/1/files/collect?folder=Exam").content
    assert zipfile.ZipFile(io.BytesIO(sent)).namelist() == ["s01/", "s01/answer", "Report.txt"]
    assert b"s02: The folder holds 1 GiB. The limit is 512 MiB." in sent

    os.truncate(second.home / "Exam/huge", 2**26)
    teacher.send("POST", "/dates/1/files/collect?folder=Exam", stream=True).close()
    eventually(lambda: "the archive is not whole" in teacher.send("GET", "/dates/1").text)


@pytest.mark.long
def test_on_a_phone_the_pages_wait_explain_a_refused_key_and_reconnect(site, chromium):
    guest, phone = site.start_guest(2), {"width": 390, "height": 720}
    with signed_in(chromium, site, "u2", viewport=phone, has_touch=True) as page:
        page.goto("/desktops/2/terminal")
        see(page, "Nothing listens on port 22")
        (guest.folder / "authorized_keys").touch()
        guest.run("mount", "--bind", "/dev/null", guest.folder / "authorized_keys")
        guest.start_sshd()
        see(page, guest.secrets.ssh_public_key)
        assert serious_findings(page) == []
        guest.run("umount", guest.folder / "authorized_keys")
        expect(page.locator("#console")).to_have_attribute("data-link", "connected")

        page.keyboard.type("kill -9 $PPID\n")
        see(page, "This is a new shell")
        page.keyboard.type("touch made; seq 1000 1100; cat\n")
        see(page, "1099")
        page.get_by_role("button", name="Ctrl").tap()
        page.keyboard.type("c")
        see(page, "^C")
        browser = page.context.new_cdp_session(page)
        for step, heights in (("Start", [300]), ("Move", [400]), ("Move", [600]), ("End", [])):
            points = [{"x": 150, "y": y} for y in heights]
            browser.send(
                "Input.dispatchTouchEvent", {"type": f"touch{step}", "touchPoints": points}
            )
        see(page, "1060")
        expect(page.get_by_text("1099")).to_have_count(0)
        open_page(page, "/desktops/2/files")
        see(page, "made")
        assert serious_findings(page) == []


def test_access_ends_with_the_booking(site, page, client, guest):
    os.truncate(put(guest, "big"), 2**33)
    open_page(page, "/desktops/1/terminal")
    with client.terminal() as terminal, client.files("GET", "download?path=big", stream=True) as a:
        assert first_answer(terminal) == {"ready": True}
        (booking,) = site.api("u1", "GET", "/bookings")[1]["items"]
        assert site.api("u1", "DELETE", f"/bookings/{booking['id']}")[0] == 204
        # The domain ignores a request to shut down, so the wait to force it off is skipped. Its
        # stand-in guest keeps running, so it is the site that ends these connections.
        eventually(lambda: site.advance(20) or site.desktop(1)["state"] == "stopped")
        ended = next(message for message in terminal if isinstance(message, str))
        assert json.loads(ended)["problem"]["detail"] == "The desktop is off."
        with pytest.raises(OSError, match="IncompleteRead"):
            sum(map(len, a.iter_content(2**20)))
    see(page, "The desktop is off")
    assert client.files("GET", "list").json()["detail"] == "The desktop is off."


@pytest.mark.long
def test_a_teacher_collects_nothing_after_the_class(site):
    site.set_clock("20:00")
    eventually(lambda: site.advance(20) or set(states(site)) == {"finished"}, 120)
    late = Client.of(site, "t1").send("POST", "/dates/1/files/collect?folder=Lab 1")
    assert late.json()["detail"].endswith("only during the class.")
