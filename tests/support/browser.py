"""Chromium, from the distribution."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from scripts.vendor_assets import vendor
from tests.support.postgres import unavailable
from tests.support.sites import PASSWORD

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # This replaces Playwright's list, which also turns off the storage that browsers give to a
    # framed web app. It keeps the features off that call outside servers, or that upset Playwright.
    "--disable-features=AimEnabled,HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,"
    "MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch,"
    "AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,"
    "DestroyProfileOnBrowserClose,PaintHolding,SuppressFullscreenFromUnfocusedView",
]
PATIENCE_MS = 90_000
ROOT = Path(__file__).parents[2]
AXE = ROOT / "node_modules" / "axe-core" / "axe.min.js"


@contextmanager
def running_chromium(*flags):
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        unavailable("Chromium is not installed")
    # A plain `pytest` skips the build, so the libraries could be older than package.json.
    vendor(ROOT)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        # Only root's tests make networks.
        if os.geteuid() == 0:
            guard = Path(__file__).with_name("without_netlink.py")
            command = shlex.join([sys.executable, "-I", str(guard), program])
            program = Path(folder, "chromium")
            program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            program.chmod(0o755)
        yield playwright.chromium.launch(executable_path=program, args=[*FLAGS, *flags])


@contextmanager
def signed_in(chromium, site, username, **options):
    """Fails on a script error, a breach of the content policy, or a request to another origin."""
    site.give_password(username)
    options = {"viewport": {"width": 1360, "height": 900}, "base_url": site.url} | options
    context = chromium.new_context(**options)
    context.set_default_timeout(PATIENCE_MS)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    web_app = rf"http://[\w-]+\.localhost:{site.url.rpartition(':')[2]}/"
    own = re.compile(f"{re.escape(site.url)}|{web_app}|data:|blob:")
    page.on("request", lambda sent: own.match(sent.url) or faults.append(sent.url))
    page.goto("/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", name="My desktops")).to_be_visible()
    try:
        yield page
    finally:
        context.close()
    assert faults == []


def calendar_point(page, day, hour):
    """Where `hour` lies in the week's column number `day`, once scrolled into view."""
    expect(page.locator("#calendar")).to_have_attribute("aria-busy", "false")
    box = page.locator(".ec-body .ec-day").nth(day).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] * hour / 24


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=8)
    page.mouse.up()


def serious_findings(page):
    """What axe-core finds serious or critical on the page as it stands."""
    page.evaluate(AXE.read_text() + "; 0")
    violations = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    return [
        (violation["id"], node["html"][:120], node["failureSummary"][-160:])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:2]
    ]


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def go(page, *links):
    for name in links:
        press(page, name, "link")


def fill(page, **values):
    for label, value in values.items():
        page.get_by_label(label.replace("_", " "), exact=True).fill(value)


def see(page, text):
    expect(page.get_by_text(text).first).to_be_visible()
