"""The ready Linux image: built by the real command, booted by a booking, and used through the site.

The tests share one guest, and run in order. Without KVM they take over half an hour, and the
first run also installs the packages, which later runs take from the cache.
"""

import hashlib
import os
import subprocess
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from bookables.services.desktops import desktops
from bookables.services.storage.guest_secrets import secrets_of
from hypervisor.cache import cache_dir
from tests.support import guests
from tests.support.browser import ROOT, signed_in
from tests.support.guest_site import GuestSite
from tests.support.live import BOOKABLES, http
from tests.support.sites import campus, eventually
from tests.support.standin import guest_driver

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.xdist_group("linux image")]
TEMPLATE = "Debian desktop"
# Without KVM, and beside other tests, the guest is slow at everything.
PATIENCE = 1200
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"


class Guest:
    """The running guest of the desktop d<number>, which is reached here through its guest agent."""

    def __init__(self, site, number):
        self.site, self.uuid = site, site.desktop(number)["uuid"]
        with site.app.app_context():
            self.secrets = secrets_of(desktops.find_named(f"d{number}"))
        self.user = f"u{number}"
        self.connection = f"/desktops/d{number}/connection"
        eventually(lambda: site.desktop(number)["has_agent"], PATIENCE)
        self.until("[ -e /run/cloud-init/result.json ]")
        self.until("[ $(ss -Hltn4 | grep -cE ':(22|8080|8888) ') = 3 ]")

    def run(self, script):
        return guests.shell(self.site.libvirt, self.uuid, script, PATIENCE, pause=2)

    def as_owner(self, script):
        runtime = f"/run/user/$(id -u {self.user})"
        session = f"DISPLAY=:1 XDG_RUNTIME_DIR={runtime} XAUTHORITY={runtime}/Xauthority"
        account = f"setpriv --reuid={self.user} --regid={self.user} --init-groups --reset-env"
        return self.run(f"{account} env {session} sh <<'END'\ncd\n{script}\nEND")

    def until(self, script, page=None, run=None):
        def holds():
            if page:
                page.wait_for_timeout(1000)
            return (run or self.run)(f"{script} && echo held").endswith("held")

        eventually(holds, PATIENCE)

    def asked(self, name):
        return self.site.api(self.user, "GET", self.connection)[1][name]

    def identity(self):
        return self.run(f"getent shadow {self.user}; cat /etc/ssh/ssh_host_*.pub").splitlines()

    def disk_file(self, path):
        domain = ElementTree.fromstring(self.site.libvirt.lookupByUUIDString(self.uuid).XMLDesc())
        return domain.find(f"devices/disk/{path}").get("file")


def found_in(file, texts):
    command = ["grep", "-oaF", *(f"-e{text}" for text in texts), file]
    done = subprocess.run(command, env={"LC_ALL": "C"}, capture_output=True, text=True)
    assert done.returncode < 2, done.stderr
    return set(done.stdout.splitlines())


def checksum(file):
    with Path(file).open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()


def start(site, number, **request):
    path = f"/desktops/d{number}/start"
    eventually(lambda: site.desktop(number)["state"] == "stopped", PATIENCE)
    eventually(lambda: site.api(f"u{number}", "POST", path, **request)[0] == 202)
    eventually(lambda: site.desktop(number)["state"] == "running", PATIENCE)
    return Guest(site, number)


def shut_down(site, number):
    assert site.api(f"u{number}", "POST", f"/desktops/d{number}/stop", force=False)[0] < 300
    eventually(lambda: site.desktop(number)["state"] == "stopped", PATIENCE)


def add_desktop(site, number, template):
    values = {"name": f"d{number}", "profile": "A40-4Q", "template": template}
    status, body = site.api(f"u{number}", "POST", "/desktops", **values)
    assert status < 300, body


@pytest.fixture(scope="module")
def site():
    with closing(GuestSite()) as site:
        site.environment["BOOKABLES_APPS_DOMAIN"] = "localhost"
        site.apply(campus(uri="local", profile="A40-4Q", people=2, desktops=[], grace_seconds=600))
        (token := site.folder / "licence.tok").write_text("a stand-in")
        driver = guest_driver.run_file(site.folder)
        options = [f"--nvidia-driver={driver}", f"--nvidia-token={token}"]
        command = [*BOOKABLES, "image", "build", f"--network={site.network.name()}", *options]
        subprocess.run(command, env=site.environment, check=True)
        yield site


@pytest.fixture(scope="module")
def guest(site):
    site.serve()
    eventually(lambda: TEMPLATE in str(site.api("u1", "GET", "/templates")), PATIENCE)
    add_desktop(site, 1, TEMPLATE)
    return start(site, 1, minutes=600)


@pytest.fixture
def page(site, guest, chromium):
    clipboard = ["clipboard-read", "clipboard-write"]
    window = {"width": 1000, "height": 640}
    with signed_in(chromium, site, "u1", permissions=clipboard, viewport=window) as page:
        page.set_default_timeout(PATIENCE * 1000)
        yield page


def open_app(page, port):
    page.goto(f"/desktops/1/apps/{port}")
    page.locator("#console[data-link=connected]").wait_for()
    return page.locator("#screen iframe").element_handle().content_frame()


def test_the_image_has_no_identity_and_nothing_of_the_computer_that_built_it(site):
    (image,), raw = site.settings.home.glob("uploads/*"), site.folder / "disk.raw"
    guests.qemu_img("convert", "-O", "raw", image, raw)

    def ask(request):
        command = ["debugfs", "-R", request, f"{raw}?offset={2**20}"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert ask("cat /etc/hostname") == "localhost\n" and ask("cat /etc/machine-id") == ""
    assert "sshd_config" in ask("ls /etc/ssh") and "ssh_host" not in ask("ls /etc/ssh")
    assert "mmdebstrap" not in ask("ls /etc/apt/apt.conf.d") and "mok." not in ask(
        "ls /var/lib/dkms"
    )
    assert ask("cat /etc/apt/sources.list") == ask("cat /usr/share/doc/apt/examples/sources.list")
    paths = [f"-e{folder}" for folder in (cache_dir(), ROOT, site.folder)]
    assert subprocess.run(["grep", "-qaF", *paths, raw], env={"LC_ALL": "C"}).returncode == 1
    raw.unlink()


def test_the_guest_is_set_up_with_no_failed_service_and_with_the_driver(guest):
    assert guest.run("systemctl --failed --no-legend; cloud-init status") == "status: done"
    assert guest.as_owner("sudo -n hostname 2>&1") == "d1"
    assert int(guest.run("df --output=size -BG / | tr -dc 0-9")) >= 19
    assert guest.run("systemctl is-active getty@tty1") == "active"
    assert guest.run("modprobe nvidia && dkms status").endswith("installed")
    licence = guest.run("cat /etc/nvidia/gridd.conf /etc/nvidia/ClientConfigToken/*.tok")
    assert licence == "FeatureType=1\na stand-in"


def test_the_streamed_desktop_takes_keys_and_has_clipboard_sound_and_the_windows_size(page, guest):
    def until(script):
        guest.until(script, page, guest.as_owner)

    frame = open_app(page, 8080)
    frame.locator("#status-display.hidden").wait_for(state="attached")
    until("xwininfo -name xfce4-panel")
    width = round(page.locator("#screen iframe").bounding_box()["width"])
    until(f"xrandr | grep -q 'current {width} x'")

    # The panel's button for a terminal is next to the menu.
    screen = page.locator("#screen iframe").bounding_box()
    page.mouse.click(screen["x"] + 119, screen["y"] + screen["height"] - 17)
    until("xwininfo -root -tree | grep -q u1@d1")
    # Without KVM, the guest can be so late to release a key that the key would repeat.
    guest.as_owner("xset r off")
    for key in "echo ñandú >typed\n":
        page.keyboard.type(key)
        page.wait_for_timeout(700)
    until("[ -s typed ]")
    assert guest.run("cat /home/u1/typed") == "ñandú"

    guest.as_owner("systemd-run --user sh -c 'printf copiado | xclip -quiet -selection clipboard'")
    copied = "navigator.clipboard.readText()"
    eventually(lambda: page.wait_for_timeout(500) or page.evaluate(copied) == "copiado", PATIENCE)
    guest.as_owner("systemd-run --user --unit=noise pacat /dev/urandom")
    frame.wait_for_function("window.currentAudioLevel")
    guest.as_owner("systemctl --user stop noise")


def test_jupyterlab_runs_a_cell_as_the_owner(page):
    lab = open_app(page, 8888)
    lab.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
    lab.get_by_text("| Idle").wait_for()
    lab.locator(".jp-Cell .cm-content").fill("import getpass; getpass.getuser() * 2")
    page.keyboard.press("Shift+Enter")
    expect(lab.locator(".jp-OutputArea-output")).to_contain_text("u1u1")


def test_the_terminal_logs_in_as_the_owner(page):
    page.goto("/desktops/1/terminal")
    page.get_by_text("u1@d1").wait_for()
    page.keyboard.type("echo $USER-$((6 * 7))\n")
    expect(page.get_by_text("u1-42")).to_be_visible()


def test_a_neighbour_gets_into_no_service(site, guest):
    address, token = guest.asked("address"), guest.secrets.app_token

    def status(port, path, **options):
        return http().get(f"http://{address}:{port}{path}", timeout=120, **options).status_code

    logins = [None, ("u1", ""), ("u1", "0" * len(token)), ("u1", token)]
    assert [status(8080, "/", auth=login) for login in logins] == [401, 401, 401, 200]
    tokens = ["", "0" * len(token), token]
    assert [status(8888, f"/api/contents?token={each}") for each in tokens] == [403, 403, 200]
    ssh = ["ssh", "-F", os.devnull, "-oBatchMode=yes", "-oStrictHostKeyChecking=no"]
    ssh += [f"-oUserKnownHostsFile={os.devnull}", "-oIdentityFile=none", "-oIdentityAgent=none"]
    refused = subprocess.run([*ssh, f"u1@{address}"], capture_output=True, text=True)
    assert "Permission denied (publickey)." in refused.stderr
    public = guest.run("ss -Hltn | grep -v '127.0.0.\\|::1]' | awk '{print $4}'").split()
    assert {each.rpartition(":")[2] for each in public} == {"22", "8080", "8888"}
    assert token not in guest.run("cat /proc/*/cmdline")


def test_new_keys_leave_the_password_and_the_host_keys_alone(site, guest):
    guest.run("echo u1:changed | chpasswd")
    before = guest.identity()
    assert site.api("u1", "PUT", "/me/ssh-keys", keys=[KEY])[0] == 200
    shut_down(site, 1)

    guest = start(site, 1, restart=False)

    assert KEY in guest.run("cat /home/u1/.ssh/authorized_keys")
    assert guest.identity() == before


def test_the_disk_holds_none_of_the_desktops_secrets(site, guest):
    """A template that is saved from this desktop is a copy of that disk."""
    shut_down(site, 1)
    disk = guest.disk_file("source")

    secrets = [guest.secrets.app_token, guest.secrets.viewer_token, guest.asked("password")]
    assert found_in(disk, [KEY, *secrets]) == {KEY}


def test_a_clone_of_a_saved_desktop_holds_no_trace_of_its_builder(site, guest):
    builder = start(site, 1, restart=False)
    builder.run("echo installed-by-the-builder >/opt/software")
    builder.as_owner("echo deleted-by-the-builder >draft; sync; rm draft")
    traces = builder.run(
        "cat /etc/machine-id; getent passwd u1; getent shadow u1 | cut -d: -f2;"
        "cut -d' ' -f2 /etc/ssh/ssh_host_*.pub; awk 'FNR == 5' /etc/ssh/ssh_host_*_key"
    ).splitlines()
    assert len(traces) == 7
    traces += [KEY, builder.secrets.ssh_public_key.split()[1], builder.uuid, "/home/u1"]
    shut_down(site, 1)
    disk = builder.disk_file("source")
    before = checksum(disk)
    assert found_in(disk, traces) == set(traces)

    values = {"name": "Saved", "share": {"everyone": True}}
    status, saved = site.api("root", "POST", "/desktops/d1/template", **values)
    assert status == 202, saved

    def is_ready():
        (version,) = site.api("root", "GET", f"/templates/{saved['template_id']}")[1]["versions"]
        assert version["state"] != "failed", version
        return version["state"] == "ready"

    eventually(is_ready, PATIENCE)
    add_desktop(site, 2, "Saved")
    clone = start(site, 2, minutes=600)

    assert clone.run("systemctl --failed --no-legend; cloud-init status") == "status: done"
    assert clone.as_owner("sudo -n cat /opt/software /etc/hostname").split() == [
        "installed-by-the-builder",
        "d2",
    ]
    assert clone.run("ls /home /var/lib/systemd/linger | grep '^u'").split() == ["u2", "u2"]
    accounts = "/etc/passwd* /etc/shadow* /etc/group* /etc/gshadow* /etc/sub?id* /etc/sudoers.d"
    assert clone.run(f"grep -rlw u1 {accounts}") == ""
    assert len(clone.run("cat /etc/machine-id")) == 32
    image = clone.disk_file("backingStore/source")
    sought = [*traces, "deleted-by-the-builder", "installed-by-the-builder"]
    assert found_in(image, sought) == {"installed-by-the-builder"}
    assert checksum(disk) == before
