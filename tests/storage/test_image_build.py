"""`bookables image build`, short of a whole build, which tests/remote/test_linux_image.py makes."""

import os
import platform
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from bookables.cli import bookables
from bookables.errors import BookablesError
from bookables.services.storage import ready_template
from bookables.services.storage.ready_template import Destination, ImageOptions
from hypervisor.errors import HostError
from hypervisor.linux_image import machine, namespaces, nvidia
from hypervisor.linux_image.progress import OutputCounter
from tests.support.guests import bootable_image, until
from tests.support.live import BOOKABLES, free_port
from tests.support.postgres import unavailable
from tests.support.sites import campus
from tests.support.standin import guest_driver

DESKTOP = {"name": "Desktop", "port": 8080, "kind": "selkies"}
JUPYTER = {"name": "JupyterLab", "port": 8888, "kind": "jupyter"}


@pytest.fixture
def cache(site, tmp_path, monkeypatch):
    """Points the command at the site and at an empty cache. Returns the build's folder there."""
    if os.geteuid() or platform.machine() != "x86_64" or not shutil.which("mmdebstrap"):
        unavailable("These tests need root and mmdebstrap, on x86-64")
    windows = {"name": "W", "system": "windows", "node": "node-1", "pool": "p", "volume": "v"}
    site.apply(campus(people=1, templates=[windows]))
    monkeypatch.setenv("BOOKABLES_HOME", str(site.settings.home))
    monkeypatch.setenv("BOOKABLES_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache/linux-image"


def template_named(site, name):
    listed = site.api("root", "GET", "/templates")[1]["items"]
    found = next((each for each in listed if each["name"] == name), None)
    return found and site.api("root", "GET", f"/templates/{found['id']}")[1]


def add(site, desktop=True, **destination):
    image = bootable_image(site.settings.home / "built.qcow2")
    with site.app.app_context():
        ready_template.add_image(Destination(**destination), ImageOptions(desktop), image)


def refusal(*options):
    """The mirror is a closed port, so a build that was not refused would fail in another way."""
    mirror = f"--mirror=http://127.0.0.1:{free_port()}/debian"
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    result = CliRunner().invoke(bookables, ["image", "build", mirror, *map(str, options)])
    for number, handler in handlers.items():
        signal.signal(number, handler)
    assert isinstance(result.exception, BookablesError) and result.output == ""
    return str(result.exception)


def assert_nothing_is_left(site, cache):
    assert [path.name for path in cache.iterdir()] == ["lock"]
    assert not list(site.settings.home.glob("image.*"))
    assert template_named(site, "Debian desktop") is None


def test_an_image_becomes_a_template_for_everyone_and_the_next_one_a_version(site):
    site.apply(campus(people=1))
    add(site, network="lab")
    until(site, lambda: template_named(site, "Debian desktop")["state"] == "ready")
    template = template_named(site, "Debian desktop")
    assert (template["network"], template["apps"]) == ("lab", [DESKTOP, JUPYTER])
    made = site.api(
        "u1", "POST", "/desktops", name="a", profile="A40-48Q", template=template["name"]
    )
    assert made[0] < 300

    own = [JUPYTER | {"name": "Notebooks"}, {"name": "Board", "port": 6006, "kind": "web"}]
    assert site.api("root", "PATCH", f"/templates/{template['id']}", apps=own, vcpus=8)[0] == 200
    add(site)
    site.work()

    template = template_named(site, "Debian desktop")
    assert [version["state"] for version in template["versions"]] == ["ready", "ready"]
    assert (template["network"], template["vcpus"]) == ("lab", 8)
    assert template["apps"] == [*own, DESKTOP]
    assert not list(site.settings.home.glob("**/*.image"))


def test_the_light_image_lists_no_desktop_and_cannot_replace_one_that_has(site):
    site.apply(campus(people=1))
    add(site, desktop=False)
    add(site)

    assert template_named(site, "Debian with JupyterLab")["apps"] == [JUPYTER]
    with pytest.raises(BookablesError, match="has a desktop"):
        add(site, desktop=False, name="Debian desktop")


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--node=nowhere", "no node named"),
        ("--pool=none", "No such pool"),
        (f"--name={'x' * 500}", "name:"),
        ("--name=", "name:"),
        ("--name=W", "not for Linux"),
        ("--name=Tiny guest", "not for Linux"),
        ("--network=a/b", "network:"),
        ("--mirror=/srv/debian", "must begin with http"),
        ("--mirror=http://127.0.0.1/ sid main", "no space"),
        (f"--nvidia-token={__file__}", "only with a driver"),
        (f"--nvidia-driver={__file__}", "not a .run or .deb"),
    ],
)
def test_a_bad_option_is_refused_before_the_build(cache, option, reason):
    assert reason in refusal(option)


def test_missing_tools_are_named(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(namespaces, "PATH", str(tmp_path))

    assert "apt-get install mmdebstrap qemu-utils util-linux" in refusal()


def test_a_small_disk_is_refused(cache, tmp_path):
    script = 'mkdir "$0" && mount -t tmpfs -o size=1G none "$0" && exec "$@" image build'
    command = ["unshare", "--mount", "sh", "-c", script, cache.parent, *BOOKABLES]

    done = subprocess.run(command, capture_output=True, text=True)

    assert done.stderr == f"Error: The build needs 12 GiB free in {cache}, which has 1.0 GiB.\n"


def test_the_needs_of_one_file_system_add_up(tmp_path):
    most = int(shutil.disk_usage(tmp_path).free * 0.6) >> 30
    machine.check_room([(tmp_path, most)])
    with pytest.raises(HostError, match=f"needs {2 * most + 9} GiB"):
        machine.check_room([(tmp_path, most), (tmp_path.parent, most + 9)])


@pytest.mark.parametrize("make", [guest_driver.run_file, guest_driver.deb_file])
def test_a_driver_file_must_be_whole_and_be_nvidias(tmp_path, make):
    driver = make(tmp_path)
    assert nvidia.files_to_install(driver, None) == {f"driver{driver.suffix}": driver}
    with pytest.raises(HostError, match="not a licence token"):
        nvidia.files_to_install(driver, Path(__file__))

    driver.write_bytes(driver.read_bytes()[:-40])
    with pytest.raises(HostError, match="damaged or incomplete"):
        nvidia.files_to_install(driver, None)

    driver.write_text("<html>Sign in to NVIDIA to download this file</html>")
    with pytest.raises(HostError, match="not an NVIDIA driver"):
        nvidia.files_to_install(driver, None)


def test_the_nodes_driver_is_not_taken_for_the_guests(tmp_path):
    run = guest_driver.run_file(tmp_path).rename(tmp_path / "NVIDIA-Linux-x86_64-1-vgpu-kvm.run")
    for driver in (run, guest_driver.deb_file(tmp_path, "nvidia-vgpu-ubuntu-1")):
        with pytest.raises(HostError, match="driver for a node"):
            nvidia.files_to_install(driver, None)


def test_progress_follows_apts_packages():
    class Seen(list):
        def advance(self, done, total):
            self.append((done, total))

    count = OutputCounter(seen := Seen())
    for line in ("I: start", "0 upgraded, 2 newly installed", "Get:1 a", "other", "Unpacking a"):
        count(line)

    assert seen == [(1, None), (0, 6), (1, 6), (1, 6), (2, 6)]


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "kill"])
def test_an_interrupted_build_leaves_nothing_behind(site, cache, ending):
    with socket.create_server(("127.0.0.1", 0)) as silent_mirror:
        silent_mirror.settimeout(120)
        mirror = f"--mirror=http://127.0.0.1:{silent_mirror.getsockname()[1]}/debian"
        build = subprocess.Popen(
            [*BOOKABLES, "image", "build", mirror],
            stderr=subprocess.PIPE,
            text=True,
            # A shell's background job, as these tests may be, passes on that Ctrl-C is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        with silent_mirror.accept()[0] as download:
            assert (cache / "work/root/etc").is_dir()
            build.send_signal(ending)
            said = build.communicate(timeout=120)[1]
            # apt was waiting for an answer, so its connection ends only if it has been ended.
            download.settimeout(10)
            download.makefile("rb").read()

    assert build.returncode == 1 and said.endswith("Aborted!\n")
    assert_nothing_is_left(site, cache)


@pytest.mark.slow
@pytest.mark.long
def test_a_mirror_that_is_down_is_reported_without_its_password(site, cache):
    mirror = f"--mirror=http://me:hunter2@127.0.0.1:{free_port()}/debian"

    done = subprocess.run([*BOOKABLES, "image", "build", mirror], capture_output=True, text=True)

    assert "Error: Installing Debian's packages failed" in done.stderr
    assert "Connection refused" in done.stderr and "hunter2" not in done.stderr
    assert_nothing_is_left(site, cache)
