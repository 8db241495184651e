"""Real JupyterLab and Selkies in Chromium, through the site, on a student's desktop in class."""

from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect

from tests.support import guest_apps
from tests.support.browser import press, see, signed_in
from tests.support.guest_apps import JUPYTER, SELKIES, TEST_APP, AppVisitor
from tests.support.guest_site import GuestSite
from tests.support.sites import DAY, PASSWORD, eventually
from tests.support.teaching import book_class, students

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("apps in browser")]
WINDOW = {"width": 900, "height": 600}
# Selkies shows its picture in one of these, whichever the browser draws faster.
BRIGHTNESS = """async ([x, y]) => {
    const surfaces = [...document.querySelectorAll("video, canvas[id]")];
    const shown = surfaces.find((each) => each.offsetWidth);
    const probe = new OffscreenCanvas(1, 1).getContext("2d");
    if (shown) probe.drawImage(shown, -x, -y);
    return probe.getImageData(0, 0, 1, 1).data[0];
}"""


@pytest.fixture(scope="module")
def site():
    """Desktop 1 is u1's, and desktop 2 is that of the student s01. The node is reached by SSH."""
    with closing(GuestSite(over_ssh=True)) as site:
        site.environment["BOOKABLES_APPS_DOMAIN"] = "localhost"
        document = site.document(people=1, apps=[SELKIES, JUPYTER, TEST_APP])
        teacher = {"username": "t1", "name": "Teacher 1", "role": "teacher"}
        document["users"] += [teacher, *students(1, 1)]
        site.apply(document | {"grace_seconds": 1})
        site.serve(workers=1)
        # A teacher can choose the template only once a worker has checked its image.
        eventually(lambda: site.api("t1", "GET", "/templates/2")[0] == 200)
        today = {"weekdays": ["mon"], "first_day": DAY, "last_day": DAY}
        book_class(site, profile="A40-1Q", template="Lab", **today)
        site.set_clock("09:00")
        eventually(lambda: site.api("s01", "GET", "/desktops/cad-s01")[1]["state"] == "running")
        guest_apps.start_test_app(site.attach_guest(2))
        guest_apps.start_test_app(site.start_guest(1))
        yield site


@pytest.fixture(scope="module")
def streaming(site):
    """The student's guest, with Selkies and a terminal that writes what is typed to a file."""
    guest = site.guests[2]
    # A few frames a second are enough here, and leave the processor to the other tests.
    guest_apps.start_selkies(guest, "--framerate=8", largest="1280x800")
    guest.start("xterm", "-u8", "-geometry", "80x24+0+0", "-e", "sh", "-c", "cat >>typed")
    eventually((guest.folder / "typed").exists)
    return guest


def app_in(page):
    expect(page.locator("#console")).to_have_attribute("data-link", "connected")
    return page.locator("#screen iframe").element_handle().content_frame()


def until(page, check):
    """Waits like `eventually`, while the page's events go on being handled."""
    return eventually(lambda: page.wait_for_timeout(50) or check(), 90)


def stream_in(page):
    """Returns the frame once it shows the white terminal on the black desktop."""
    frame = app_in(page)
    expect(frame.locator("#status-display")).to_contain_class("hidden")
    until(page, lambda: frame.evaluate(BRIGHTNESS, [300, 200]) > 200)
    assert frame.evaluate(BRIGHTNESS, [600, 200]) < 50
    return frame


@contextmanager
def at_the_stream(chromium, site, **options):
    with signed_in(chromium, site, "s01", viewport=WINDOW, **options) as page:
        page.goto("/desktops/2/apps/8080")
        yield page, stream_in(page)


def screen_size(guest):
    primary = next(line for line in guest.run("xrandr").splitlines() if " connected" in line)
    width, height = next(word for word in primary.split() if "+" in word).split("+")[0].split("x")
    return {"width": int(width), "height": int(height)}


def fits_frame(page, guest):
    box = page.locator("#screen iframe").bounding_box()
    return all(abs(length - box[side]) < 2 for side, length in screen_size(guest).items())


def typed_line(page, guest, line):
    """Presses Enter, and waits until this is the last line that the guest's terminal has got."""
    page.keyboard.press("Enter")
    until(page, lambda: (guest.folder / "typed").read_text().splitlines()[-1:] == [line])


@pytest.mark.long
def test_jupyterlab_is_waited_for_and_runs_a_cell(site, chromium):
    with signed_in(chromium, site, "s01") as page:
        page.goto("/desktops/2/apps/8888")
        see(page, "Nothing listens on port 8888")
        guest_apps.start_jupyter(site.guests[2])
        lab = app_in(page)
        lab.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
        expect(lab.get_by_text("| Idle")).to_be_visible()
        lab.locator(".jp-Cell .cm-content").fill("6 * 7")
        page.keyboard.press("Shift+Enter")
        expect(lab.locator(".jp-OutputArea-output")).to_contain_text("42")
        see(page, "left · shuts down at")


def test_the_streamed_desktop_has_keys_clipboard_sound_and_the_windows_size(
    site, chromium, streaming
):
    clipboard = ["clipboard-read", "clipboard-write"]
    with at_the_stream(chromium, site, permissions=clipboard) as (page, frame):
        page.mouse.click(100, 150)
        page.keyboard.type("ñandú", delay=30)
        typed_line(page, streaming, "ñandú")
        # A Spanish keyboard sends these events. The guest's US layout has other letters there.
        browser = page.context.new_cdp_session(page)
        for key, code in (("ñ", "Semicolon"), ("-", "Slash"), ("ç", "Backslash")):
            for event in ({"type": "keyDown", "text": key}, {"type": "keyUp"}):
                browser.send("Input.dispatchKeyEvent", {"key": key, "code": code} | event)
        typed_line(page, streaming, "ñ-ç")

        streaming.start("sh", "-c", "printf 'de la máquina' | xclip -quiet -selection clipboard")
        until(page, lambda: page.evaluate("navigator.clipboard.readText()") == "de la máquina")
        page.get_by_role("heading", level=1).click()
        page.evaluate("navigator.clipboard.writeText('del ñavegador')")
        page.mouse.click(100, 150)
        in_guest = ("xclip", "-o", "-selection", "clipboard")
        until(page, lambda: streaming.run(*in_guest, check=False) == "del ñavegador")

        assert not frame.evaluate("window.currentAudioLevel")
        streaming.start("sh", "-c", "until [ -e quiet ]; do timeout 2 pacat /dev/urandom; done")
        until(page, lambda: frame.evaluate("window.currentAudioLevel"))
        (streaming.folder / "quiet").touch()

        page.set_viewport_size({"width": 1000, "height": 500})
        until(page, lambda: screen_size(streaming)["width"] == 1000 and fits_frame(page, streaming))
        press(page, "Full screen")
        until(page, lambda: page.evaluate("document.fullscreenElement?.id") == "console")


@pytest.mark.long
def test_a_teacher_watches_without_control_and_gets_into_no_other_app(site, chromium, streaming):
    with at_the_stream(chromium, site) as (student, _):
        until(student, lambda: fits_frame(student, streaming))
        size = screen_size(streaming)
        with signed_in(chromium, site, "t1", viewport={"width": 700, "height": 450}) as page:
            page.goto("/dates/1/screens/2")
            watched = stream_in(page)
            see(student, "Teacher 1 is connected to this desktop")
            assert not watched.evaluate("document.featurePolicy.allowsFeature('clipboard-read')")
            assert page.goto("/desktops/2/apps/8080").status == 404

        # A teacher's own client could ask for control, which Selkies itself must refuse.
        teacher = AppVisitor(site, "t1")
        app = teacher.enter(2, 8080, "?watch")
        with app.websocket("/api/websockets") as socket:
            for message in ("kd,120", "ku,120", "r,640x480,primary"):
                socket.send(message)
            log = streaming.folder / "selkies.log"
            eventually(lambda: "r,640x480" in log.read_text())
        student.mouse.click(100, 150)
        student.keyboard.type("mine", delay=30)
        typed_line(student, streaming, "mine")
        assert screen_size(streaming) == size
    assert app.request("POST", "/api/upload").status_code == 403
    asked = [(8080, ""), (8888, ""), (80, "?watch")]
    assert [teacher.ask_for_ticket(2, *each).status_code for each in asked] == [404, 404, 403]


@pytest.mark.long
def test_a_streamed_desktop_moves_to_its_own_tab_and_back(site, chromium, streaming):
    with at_the_stream(chromium, site) as (page, _):
        with page.context.expect_page() as opened:
            press(page, "Open in its own tab", "link")
        see(page, "Desktop is in its own tab")
        until(page, lambda: screen_size(streaming) == WINDOW)
        opened.value.close()
        press(page, "Show it here")
        stream_in(page)
        until(page, lambda: fits_frame(page, streaming))


@pytest.mark.long
def test_a_browser_that_denies_the_frame_storage_is_told_so(site, chromium):
    with signed_in(chromium, site, "s01") as page:
        page.add_init_script(
            "if (top !== self) Object.defineProperty(window, 'localStorage', {get() { throw 1; }})"
        )
        page.goto("/desktops/2/apps/80")
        frame = app_in(page)
        see(frame, "Open in its own tab")
        press(frame, "Try it here anyway", "link")
        see(frame, "The test app at /")


@pytest.mark.long
def test_a_bookmark_leads_back_in_through_the_site(site, chromium):
    with signed_in(chromium, site, "s01") as page:
        page.goto("/desktops/2/apps/80?tab")
        see(page, "The test app at /")
        bookmark = f"{page.url}notes/a%20b?line=3"
        page.context.clear_cookies()
        page.goto(bookmark)
        page.get_by_label("Username").fill("s01")
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Sign in")
        see(page, "The test app at /notes/a b")
        assert page.url == bookmark
        assert page.reload().ok and page.evaluate("document.cookie") == ""
        register = "(path) => navigator.serviceWorker.register(path).then(() => true, () => false)"
        assert [page.evaluate(register, path) for path in ("/worker.js", "/a/worker.js")] == [
            False,
            True,
        ]


def test_another_desktops_page_can_neither_use_the_app_nor_the_site(site, chromium):
    attempts = """async ([app, site]) => {
        const socket = (url) => new Promise((resolve) => {
            Object.assign(new WebSocket(url.replace("http", "ws")), {
                onopen: () => resolve("opened"), onclose: () => resolve("refused") });
        });
        const frame = Object.assign(document.createElement("iframe"), { src: `${app}echo` });
        await new Promise((resolve) => { frame.onload = resolve; document.body.append(frame); });
        const credentials = "include";
        for (const method of ["GET", "POST"]) {
            await fetch(`${app}echo`, { method, credentials, mode: "no-cors" }).catch(() => {});
        }
        const ticket = await fetch(`${site}/desktops/2/apps/80/ticket`, {
            method: "POST", credentials }).then((answer) => answer.text(), () => "refused");
        let moved = true;
        try { top.location = `${location.origin}/moved`; } catch { moved = false; }
        return [
            await socket(`${app}socket`),
            await socket(`${site}/desktops/2/console/socket`),
            ticket,
            moved,
        ];
    }"""
    # An admin's browser has both apps open in frames, so it holds the cookies of both.
    with signed_in(chromium, site, "root") as page:
        victim_page = page.context.new_page()
        victim_page.goto("/desktops/2/apps/80")
        victim = app_in(victim_page)
        expect(victim.get_by_role("heading")).to_have_text("The test app at /")
        page.goto("/desktops/1/apps/80")
        other = app_in(page)
        expect(other.get_by_role("heading")).to_have_text("The test app at /")
        assert other.evaluate(attempts, [victim.url, site.url]) == [*["refused"] * 3, False]
        counts = "fetch('/echo').then(() => fetch('/counts')).then((answer) => answer.json())"
        assert victim.evaluate(counts) == {"echo": 1}


def test_a_used_ticket_another_person_and_an_ended_booking_are_refused(site, chromium):
    with signed_in(chromium, site, "u1") as page:
        page.goto("/desktops/1/apps/80")
        app = app_in(page)
        expect(app.get_by_role("heading")).to_have_text("The test app at /")
        with signed_in(chromium, site, "s01") as other:
            other.goto(page.locator("#screen iframe").get_attribute("src"))
            see(other, "This link has been used")
            other.goto(app.url)
            see(other, "There is no such desktop")
        app_url = app.url
        (booking,) = site.api("u1", "GET", "/bookings")[1]["items"]
        assert site.api("u1", "DELETE", f"/bookings/{booking['id']}")[0] == 204
        see(page, "The desktop is off")
        expect(page.locator("#screen iframe")).to_have_count(0)
        page.goto(app_url)
        expect(page).to_have_url("/desktops/1/apps/80?tab")
        see(page, "The desktop is off")
