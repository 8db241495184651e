"""The console's clipboard dialog in Chromium, against QEMU's display and against TigerVNC."""

import base64
import gzip
import string
import subprocess
from contextlib import closing

import libvirt
import pytest
from playwright.sync_api import expect

from hypervisor.virt.connection import resolve_uri
from tests.support.browser import press, see, signed_in
from tests.support.guest_site import GuestSite
from tests.support.guests import shell
from tests.support.sites import campus, eventually
from tests.support.standin import rdp_servers

pytestmark = pytest.mark.slow


def open_console(page):
    page.goto("/desktops/1/console")
    expect(page.locator("#console")).to_have_attribute("data-link", "connected")


def paste(page, text, button="Type it"):
    if not page.locator("#clipboard").is_visible():
        press(page, "Clipboard")
    page.locator("#clipboard-text").fill(text)
    press(page, button)


def type_in(page, text):
    paste(page, text)
    expect(page.locator("#clipboard")).to_be_hidden()


@pytest.mark.long
def test_text_arrives_whole_in_a_spanish_guest_or_the_person_is_told(live, chromium):
    live.apply(campus(uri="local", people=1))
    live.serve(workers=1)
    eventually(lambda: live.api("u1", "POST", "/desktops/d1/start", minutes=60)[0] == 202)
    eventually(lambda: live.desktop(1)["state"] == "running")
    # This is the Linux console's own Spanish layout, which is not derived from the page's.
    keymap = gzip.compress(subprocess.check_output(["loadkeys", "--unicode", "--bkeymap", "es"]))
    with (
        closing(libvirt.open(resolve_uri("local"))) as raw,
        signed_in(chromium, live, "u1") as page,
    ):

        def run(script):
            return shell(raw, live.desktop(1)["uuid"], script)

        run(f"echo {base64.b64encode(keymap).decode()} | base64 -d | gunzip | loadkmap")
        eventually(lambda: run("ps -o args | grep -x sh"))
        open_console(page)
        paste(page, "cat >/typed\n")
        see(page, "Choose the keyboard layout")
        page.get_by_label("Keyboard layout").select_option(label="Spanish")
        paste(page, "a 日本 😀 b")
        see(page, "Nothing was typed, because the keyboard has no key for: 日 本 😀")

        # The layout is remembered, and Caps Lock in the guest changes nothing.
        open_console(page)
        type_in(page, "cat >/typed\n")
        domain = raw.lookupByUUIDString(live.desktop(1)["uuid"])
        caps_lock = 58
        domain.sendKey(libvirt.VIR_KEYCODE_SET_LINUX, 0, [caps_lock], 1)
        text = f"https://uni.es/a-b\n{string.punctuation}\n¿Ñandú, pingüino, Àç?\tend\n"
        type_in(page, text)
        assert (
            eventually(lambda: (got := run("cat /typed")).lower().endswith("end") and got)
            == text.strip()
        )

        paste(page, "x" * 5000)
        see(page, "Typing…")
        press(page, "Stop")
        see(page, "Stopped after")
        left = len(page.locator("#clipboard-text").input_value())
        type_in(page, "\n")
        eventually(lambda: run("tail -n 1 /typed") == "x" * (5000 - left))

        paste(page, "x" * 5000)
        see(page, "Typing…")
        assert live.api("u1", "POST", "/desktops/d1/stop", force=True)[0] == 202
        see(page, "The connection was lost after")


@pytest.mark.long
def test_the_guests_own_vnc_server_takes_any_text(chromium):
    with closing(GuestSite()) as site:
        site.apply(site.document(people=1))
        site.serve(workers=1)
        guest = site.start_guest(1)
        rdp_servers.start_tigervnc(guest)
        typed = rdp_servers.start_typing_pad(guest)
        guest.run("setxkbmap", "es")
        assert site.api("u1", "PUT", "/desktops/d1/console", guest_vnc_port=5901)[0] < 300
        with signed_in(chromium, site, "u1") as page:
            open_console(page)
            page.locator("#screen canvas").click()
            text = "https://uni.es/a-b Ñandú € 日本\n"
            type_in(page, text)
            eventually(lambda: typed.read_text().endswith("\n"))
            assert typed.read_text() == text

            paste(page, "ñ 日本", "Send to its clipboard")
            see(page, "these become question marks: 日 本")
            press(page, "Send to its clipboard")
            read = ["xclip", "-o", "-selection", "clipboard"]
            eventually(lambda: guest.run(*read, check=False) == "ñ 日本")
