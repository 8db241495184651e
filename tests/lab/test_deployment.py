"""The manual's set-up steps, command for command, on a fresh Debian server and node.

The tests continue one another's work, so they run in this order.
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from scripts.vfio_lab.stock_debian.pair import running_pair, write
from tests.lab.deployment import Api, collect_packages, follow, reboot, run, wait_for
from tests.support import manual

pytestmark = pytest.mark.long

SITE_FILE = "/etc/bookables.toml"
MDEVS = "ls /sys/bus/mdev/devices"
DCGM_LOG = "/var/log/dcgm-stand-in"
# It stands in for DCGM, and notes what it finds whenever it starts or stops.
DCGM_UNIT = """\
[Service]
ExecStartPre=/usr/local/bin/note start
ExecStart=sleep infinity
ExecStopPost=/usr/local/bin/note stop
[Install]
WantedBy=multi-user.target
"""
DCGM_NOTE = f"""\
#!/bin/sh
driver=$(basename "$(readlink /sys/bus/pci/devices/0000:01:00.0/driver)")
echo "$1 $(systemctl is-active bookables-cards) $driver" >>{DCGM_LOG}
"""
DESKTOPS = """\
host_reserve_mib = 256
desktops = [
    { name = "shared", owner = "admin", profile = "mdpy-vga" },
    { name = "whole", owner = "admin", profile = "1234:1111-whole" },
]
"""


@pytest.fixture(scope="module")
def machines(stock_debian, tmp_path_factory):
    if os.geteuid():
        pytest.skip("The server's container needs root.")
    scratch = tmp_path_factory.mktemp("deployment")
    with running_pair(stock_debian, collect_packages(stock_debian, scratch), scratch) as pair:
        yield pair


@pytest.fixture(scope="module")
def campus(machines):
    """The two machines, once the admin has done every step up to `doctor`."""
    server, node = machines
    server.run("cp /srv/packages/wheels/bookables-*.whl .")
    with ThreadPoolExecutor() as pool:
        preparing = pool.submit(follow, node, manual.PREPARE_NODE)
        follow(server, manual.INSTALL)
        preparing.result()
    password = follow(server, manual.START)[-1].strip()

    write(node, "/etc/systemd/system/nvidia-dcgm.service", DCGM_UNIT)
    write(node, "/usr/local/bin/note", DCGM_NOTE)
    node.run("chmod +x /usr/local/bin/note && systemctl enable --now nvidia-dcgm")
    set_up = follow(server, manual.SET_UP_NODE)
    write(server, SITE_FILE, node_entry())
    doctor = follow(server, manual.ADD_NODE)[-1]
    return SimpleNamespace(
        server=server, node=node, password=password, set_up=set_up, doctor=doctor, api=Api(server)
    )


def node_entry():
    """The manual's entry. The lab's profiles in place of an L40S's are the only change."""
    (entry,) = manual.blocks(manual.ADD_NODE, "toml")
    return entry.replace('"L40S-4Q"', '"mdpy-vga", "1234:1111-whole"')


def apply(server, text):
    write(server, SITE_FILE, text)
    run(server, f"bookables apply {SITE_FILE}")


def start(api, name):
    """Books the desktop from now on, and returns it once it runs."""

    def having(state):
        desktop = api("GET", f"/desktops/{name}")
        return desktop if desktop["state"] == state else None

    wait_for(lambda: having("stopped"))
    api("POST", f"/desktops/{name}/start", minutes=60)
    return wait_for(lambda: having("running"))


def end(api, desktop):
    booking = f"/bookings/{desktop['booking']['id']}"
    api("POST", f"/desktops/{desktop['name']}/stop", force=True)
    api("DELETE", booking)
    wait_for(lambda: api("GET", booking)["state"] == "finished")


def check_holds_an_mdev(machine, desktop):
    (gpu,) = desktop["gpus"]
    assert (machine.run(MDEVS).split(), gpu["simulated"]) == ([gpu["id"]], False)
    group = machine.run(f"basename $(readlink /sys/bus/mdev/devices/{gpu['id']}/iommu_group)")
    process = f"/proc/$(cat /run/libvirt/qemu/$(virsh domname {desktop['uuid']}).pid)"
    assert f"/dev/vfio/{group}" in machine.run(f"ls -l {process}/fd")
    profile = machine.run(f"cat {process}/attr/current").strip()
    assert profile == f"libvirt-{desktop['uuid']} (enforce)"


def open_in_browser(chromium, campus):
    """Signs in with the printed password, and opens the first desktop's console."""
    with chromium.new_context(ignore_https_errors=True) as context:
        context.set_default_timeout(600_000)
        page, site = context.new_page(), f"https://127.0.0.1:{campus.server.https_port}"
        page.goto(site)
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(campus.password)
        page.get_by_role("button", name="Sign in").click()
        page.goto(f"{site}/desktops/1/console")
        link = expect(page.locator("#console"))
        link.to_have_attribute("data-link", "connected", timeout=600_000)


def test_doctor_finds_no_problem(campus):
    assert campus.doctor.endswith("No problems.\n")
    assert "It answers (postgresql)" in campus.doctor
    assert "helper: It answers." in campus.doctor


def test_dcgm_is_pointed_out_until_it_is_named(campus):
    assert ["--pause nvidia-dcgm.service" in printed for printed in campus.set_up] == [True, False]


def test_a_booking_runs_on_a_real_mdev(campus, chromium):
    (tiny_guest,) = campus.api("GET", "/templates")["items"]
    campus.api("PATCH", f"/templates/{tiny_guest['id']}", network="default")
    apply(campus.server, DESKTOPS)

    desktop = start(campus.api, "shared")

    check_holds_an_mdev(campus.node, desktop)
    assert "bookables-isolated" in campus.node.run("virsh nwfilter-binding-list")
    open_in_browser(chromium, campus)
    end(campus.api, desktop)
    assert campus.node.run(MDEVS) == ""


def test_after_a_reboot_the_cards_come_before_dcgm_and_a_booking_runs(campus):
    server, node, api = campus.server, campus.node, campus.api

    reboot(server, node)

    assert node.run(f"tail -n 1 {DCGM_LOG}").split()[:2] == ["start", "active"]
    assert "default" in node.run("virsh net-list --name").split()
    wait_for(api.is_ready)
    desktop = start(api, "shared")
    check_holds_an_mdev(node, desktop)
    end(api, desktop)
    assert run(server, "bookables doctor").endswith("No problems.\n")
    assert [machine.run("systemctl --failed --no-legend") for machine in (server, node)] == ["", ""]
    assert re.findall(r'.*apparmor="DENIED".*', node.run("journalctl")) == []


def test_dcgm_is_paused_around_passthrough(campus):
    campus.node.run(f": >{DCGM_LOG}")

    end(campus.api, start(campus.api, "whole"))

    assert campus.node.run(f"cat {DCGM_LOG}").splitlines() == [
        "stop active bochs-drm",
        "start active vfio-pci",
        "stop active vfio-pci",
        "start active bochs-drm",
    ]


def test_repeating_the_steps_changes_nothing(campus):
    processes = "systemctl show --property=MainPID nginx 'bookables-*'"
    before = campus.server.run(processes)

    printed = [
        run(campus.server, manual.commands(manual.START)[0]),
        *follow(campus.server, manual.SET_UP_NODE),
        *follow(campus.server, manual.PIPE_TO_NODE),
    ]

    assert [text for text in printed if "Nothing needed to change." not in text] == []
    assert campus.server.run(processes) == before


def test_edits_are_kept_and_new_settings_take_effect(campus):
    server, install = campus.server, manual.commands(manual.START)[0]
    unit = "/etc/systemd/system/bookables-scheduler.service"
    server.run(f"echo '# Mine' >>{unit} && echo BOOKABLES_SSH_PORT=2222 >>/etc/bookables.env")
    server.run("systemctl disable --now bookables-worker@3")
    states = "systemctl is-active bookables-ssh bookables-worker@3 || true"

    assert "Would start bookables-ssh" in run(server, f"{install} --dry-run")
    assert server.run(states).split() == ["inactive", "inactive"]

    assert f"Keep {unit}" in run(server, install)
    assert server.run(states).split() == ["active", "inactive"]
    assert server.run(f"tail -n 1 {unit}") == "# Mine\n"


def test_a_backup_restores(campus):
    back_up, restore = manual.commands(manual.BACK_UP)
    run(campus.server, back_up)
    campus.api("PATCH", "/desktops/whole", name="renamed")

    run(campus.server, restore)

    assert [d["name"] for d in campus.api("GET", "/desktops")["items"]] == ["shared", "whole"]


def test_the_selftest_offers_to_try_both_profiles(campus):
    """It is declined, since its guests boot slowly here. Another test of the lab runs it whole."""
    (command,) = manual.commands(manual.PROVE)

    printed = run(campus.server, f"{command} || true", answer="n")

    offer, question, _ = printed.partition("Start?")
    assert ("mdpy-vga" in offer, "1234:1111-whole" in offer, question) == (True, True, "Start?")


def test_the_server_can_be_set_up_as_a_node(campus):
    """The container has no card, so this ends where the site reaches libvirt and the helper."""
    server = campus.server
    follow(server, manual.PREPARE_NODE)
    follow(server, manual.SERVER_AS_NODE)

    apply(server, '[[nodes]]\nname = "server"\nuri = "qemu:///system"\n')

    findings = run(server, "bookables doctor || true").partition("Node server")[2]
    assert "ok   libvirt: Version" in findings
    assert "ok   helper: It answers." in findings
