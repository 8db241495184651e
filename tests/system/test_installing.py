"""Each way of installing runs the demo from another folder."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.browser import PATIENCE_MS
from tests.support.live import stop
from tests.support.working_tree import ROOT, copy_working_tree

pytestmark = pytest.mark.slow

UV = [sys.executable, "-m", "uv", "--quiet"]


@pytest.fixture
def repository(tmp_path):
    """The working tree as a fresh repository, with nothing that git ignores."""
    target = tmp_path / "repository"
    copy_working_tree(target)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "test"]):
        subprocess.run(["git", "-c", "core.hooksPath=/dev/null", *command], cwd=target, check=True)
    return target


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_demo_shows_a_terminal_files_an_app_and_a_console(
    source, repository, tmp_path, chromium
):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        subprocess.run([*UV, "build", "--wheel", "-o", tmp_path, repository], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    venv = tmp_path / "venv"
    subprocess.run([*UV, "venv", "--python", sys.executable, venv], check=True)
    pins = ["--constraints", ROOT / "requirements.lock"]
    subprocess.run([*UV, "pip", "install", "--python", venv, *pins, requirement], check=True)
    shutil.rmtree(repository)
    demo = [venv / "bin/bookables", "demo"]
    options = {"cwd": tmp_path, "env": os.environ | {"BOOKABLES_HOME": str(tmp_path / "home")}}

    process = subprocess.Popen([*demo, "--port=0"], stdout=subprocess.PIPE, text=True, **options)
    try:
        greeting = ""
        while "Ctrl+C" not in greeting and (line := process.stdout.readline()):
            greeting += line
        with chromium.new_context() as context:
            context.set_default_timeout(PATIENCE_MS)
            page = context.new_page()
            page.goto(re.search(r"http://\S+", greeting)[0])
            page.get_by_label("Username").fill("student")
            page.get_by_label("Password").fill(re.search(r"student +(\S+)", greeting)[1])
            page.get_by_role("button", name="Sign in").click()
            page.get_by_role("button", name="Start now").first.click()
            use_every_way_in(page)
    finally:
        stop(process)
        subprocess.run([*demo, "--remove"], check=True, **options)


def use_every_way_in(page):
    """Begins on the terminal, which is where Start now leads."""

    def wait_until_connected():
        expect(page.locator("#console")).to_have_attribute("data-link", "connected")

    def switch_to(name):
        page.get_by_role("button", name="Switch to").click()
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator(".dropdown-item[aria-current]")).to_have_text(name)
        wait_until_connected()

    wait_until_connected()
    page.locator("#terminal").click()
    page.keyboard.type("touch made-by-$(whoami) && echo $((6 * 7)) done\n")
    expect(page.locator("#terminal")).to_contain_text("42 done")
    switch_to("Files")
    expect(page.locator("#rows")).to_contain_text("made-by-student")
    switch_to("Status page")
    expect(page.frame_locator("#screen iframe").locator("#gpu")).to_contain_text("1 GPU attached")
    switch_to("Console")
