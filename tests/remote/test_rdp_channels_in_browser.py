"""RDP's clipboard, files and resizing in Chromium, against xrdp. FreeRDP's server lacks them."""

import os
import subprocess
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, see, signed_in
from tests.support.guest_site import GuestSite
from tests.support.rdp_page import ORANGE, colour, sign_in_to_desktop
from tests.support.sites import eventually
from tests.support.standin import rdp_servers

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.xdist_group("rdp channels")]

# This is the colour of xrdp's own first screen, which Enter leaves.
TEAL = [0, 2, 3]


@pytest.fixture(scope="module")
def site():
    with closing(GuestSite()) as site:
        site.apply(site.document())
        site.serve(workers=1)
        site.start_guest(1)
        yield site


@pytest.fixture
def guest(site):
    guest = site.attach_guest(1)
    rdp_servers.start_xrdp(guest)
    rdp_servers.start_typing_pad(guest)
    return guest


@pytest.fixture
def page(site, guest, chromium):
    with signed_in(chromium, site, "u1") as page:
        page.goto("/desktops/1/rdp")
        sign_in_to_desktop(page)
        enter_desktop(page)
        yield page


def enter_desktop(page):
    eventually(lambda: colour(page) == TEAL)
    page.locator("#screen canvas").press("Enter")
    eventually(lambda: colour(page) == ORANGE)


def pasted_in(guest):
    return guest.run(
        "xclip", "-o", "-selection", "clipboard", check=False, stderr=subprocess.DEVNULL
    )


def copy_in(guest, text, kind="UTF8_STRING"):
    (guest.folder / "copied").write_text(text)
    guest.start("xclip", "-quiet", "-selection", "clipboard", "-t", kind, "copied")


def copy_here(page, text):
    press(page, "Clipboard")
    page.locator("#clipboard-text").fill(text)
    page.keyboard.press("Control+a")
    page.keyboard.press("Control+c")
    press(page, "Close")


def test_text_is_copied_both_ways(page, guest):
    # The page has no leave to read the clipboard, so only Ctrl+V can bring this.
    copy_here(page, "ñandú\n日本")
    page.keyboard.press("Control+v")
    eventually(lambda: pasted_in(guest) == "ñandú\n日本")

    press(page, "Clipboard")
    page.locator("#clipboard-text").fill("through the box")
    press(page, "Send to its clipboard")
    eventually(lambda: pasted_in(guest) == "through the box")

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    copy_in(guest, "€ from the desktop")
    eventually(lambda: page.evaluate("navigator.clipboard.readText()") == "€ from the desktop")

    # With that leave, the desktop has the text as soon as its screen has the focus.
    copy_here(page, "for a menu's Paste")
    eventually(lambda: pasted_in(guest) == "for a menu's Paste")


def test_files_go_both_ways(page, guest):
    def send(name, contents):
        with page.expect_file_chooser() as chooser:
            press(page, "Send files")
        chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": contents})

    name, contents = "<b>tesis ñ.bin", os.urandom(3_000_000)
    copy_here(page, "older than the files")
    send("never pasted.txt", b"replaced by the next")
    send(name, contents)
    see(page, "Not sent, since you chose other files")
    see(page, name)
    page.keyboard.press("Control+v")
    # xrdp pastes a file as its path, and fetches the contents when that is read.
    eventually(lambda: pasted_in(guest).endswith(name))
    guest.run("cp", pasted_in(guest), "result.bin")
    assert (guest.folder / "result.bin").read_bytes() == contents
    see(page, "Sent.")

    (guest.folder / "dropped.txt").write_text("dropped")
    drag = {"items": [], "files": [f"{guest.folder}/dropped.txt"], "dragOperationsMask": 1}
    devtools = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 300, "y": 300, "data": drag})
    eventually(lambda: pasted_in(guest).endswith("dropped.txt"))
    assert guest.run("cat", pasted_in(guest)) == "dropped"

    copy_in(guest, f"file://{guest.folder}/result.bin\r\n", "text/uri-list")
    with page.expect_download() as download:
        press(page, "Download")
    assert download.value.suggested_filename == "result.bin"
    assert download.value.path().read_bytes() == contents
    see(page, "Downloaded.")


def test_the_desktop_follows_the_window_and_gets_ctrl_alt_del(page, guest):
    page.set_viewport_size({"width": 1204, "height": 700})
    expect(page.locator("#screen canvas")).to_have_attribute("width", "1204")
    enter_desktop(page)
    height = page.locator("#screen canvas").get_attribute("height")
    eventually(lambda: f" 1204x{height} " in guest.run("xdpyinfo"))

    guest.start("stdbuf", "-oL", "xev", "-geometry", "1204x700+0+0", "-event", "keyboard")
    eventually(lambda: colour(page) != ORANGE)
    page.locator("#screen canvas").click()
    press(page, "Ctrl+Alt+Del")
    # The state holds the bits of Ctrl and Alt.
    pressed = "state 0xc, keycode 119 (keysym 0xffff, Delete)"
    eventually(lambda: pressed in (guest.folder / "stdbuf.log").read_text())

    press(page, "Full screen")
    eventually(lambda: page.evaluate("document.fullscreenElement?.id") == "console")
