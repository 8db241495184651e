"""Chromium uploads an image, and sees a desktop made from it boot."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, serious_findings, signed_in
from tests.support.guests import bootable_image, qemu_img
from tests.support.live import http
from tests.support.sites import PASSWORD, campus

pytestmark = pytest.mark.slow

GREEN = """() => {
  const canvas = document.querySelector("#screen canvas");
  if (!canvas?.width) return false;
  const [red, green, blue] = canvas.getContext("2d").getImageData(50, 50, 1, 1).data;
  return green > 150 && red < 30 && blue < 30;
}"""


@pytest.mark.long
def test_upload_template_and_first_boot(live, chromium, tmp_path):
    image = bootable_image(tmp_path / "lab.qcow2", os.urandom(9 * 2**20))
    qemu_img("create", "-f", "qcow2", "-b", image, "-F", "qcow2", tmp_path / "overlay.qcow2")
    live.apply(campus(uri="local", people=0))
    live.serve(workers=1)
    with signed_in(chromium, live, "root") as page:
        press(page, "Templates", "link")
        press(page, "New template", "link")
        for label, value in {"Name": "Lab", "Memory": "128", "Network": ""}.items():
            page.get_by_label(label, exact=True).fill(value)
        press(page, "Save template")

        page.get_by_label("Disk image").set_input_files(tmp_path / "overlay.qcow2")
        press(page, "Upload")
        expect(page.locator("#upload-error")).to_contain_text("names a backing file")

        # The second part is lost once, which also holds the progress bar still.
        page.route(re.compile("offset=8388608"), lambda route: route.abort(), times=1)
        page.get_by_label("Disk image").set_input_files(image)
        press(page, "Upload")
        page.wait_for_function("() => document.querySelector('#upload progress').value > 0.5")
        expect(page.locator("[data-version]")).to_have_attribute("data-state", "ready")
        assert serious_findings(page) == []

        press(page, "New desktop from it", "link")
        page.get_by_label("Name", exact=True).fill("first")
        press(page, "Create desktop")
        press(page, "Start now")
        page.wait_for_function(GREEN)

        width = "() => document.querySelector('#screen canvas').clientWidth"
        fitted = page.evaluate(width)
        press(page, "Actual size")
        assert page.evaluate(width) == 640 < fitted


def test_a_large_body_does_not_sign_in_the_next_request_on_its_connection(live):
    live.apply(campus(people=0))
    live.give_password("root")
    live.start_web(processes=1)
    # One connection for two people, as a reverse proxy keeps it.
    proxy = http()
    token = re.search(r'name="csrf_token"[^>]* value="([^"]+)"', proxy.get(live.url).text)[1]
    form = {"csrf_token": token, "username": "root", "password": PASSWORD}
    proxy.post(f"{live.url}/login", data=form)
    token = re.search(r'name="csrf_token"[^>]* value="([^"]+)"', proxy.get(live.url).text)[1]
    large = {"csrf_token": token, "keys": "\n" * 150_000}
    assert proxy.post(f"{live.url}/account/ssh-keys", data=large, allow_redirects=False).is_redirect

    proxy.cookies.clear()

    assert "/login" in proxy.get(f"{live.url}/templates").url
