"""The tiny guest's SSH server and web app, on the site's private network."""

import subprocess
from base64 import b64decode
from contextlib import closing
from dataclasses import replace

import pytest

from hypervisor.model import PRIVATE_NETWORK, Login, SiteAccess
from tests.support.live import http
from tests.support.openssh import new_key
from tests.support.tiny_desktops import TinyDesktops

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("guest networks")]
TOKEN = "0123456789abcdef" * 4


def run(node, spec, program, key, *arguments, script=None):
    """Runs ssh or sftp. It accepts the guest's first host key, and no other after that."""
    endpoint = node.host.guest_endpoint(spec.uuid, 22)
    options = (
        *(f"Port={endpoint.port}", f"IdentityFile={node.folder / key}", "IdentitiesOnly=yes"),
        *(f"UserKnownHostsFile={node.folder / 'known'}", "StrictHostKeyChecking=accept-new"),
        *("HostKeyAlias=tiny", "BatchMode=yes"),
    )
    command = [program, "-F", "/dev/null", *(f"-o{option}" for option in options)]
    command += [f"ada@{endpoint.address}", *arguments]
    return subprocess.run(command, input=script or "", text=True, capture_output=True, timeout=120)


def test_its_servers_let_in_only_the_site_and_the_owner_and_its_host_key_lasts():
    with closing(TinyDesktops()) as node:
        site, owner, later = (new_key(node.folder / name) for name in ("site", "owner", "later"))
        login = Login("cad", "ada", "unused", (owner,), SiteAccess(site, TOKEN, "viewer"))
        spec = node.start('Ñandú "</b>', PRIVATE_NETWORK, login=login)
        node.wait_for(spec, 22)

        assert run(node, spec, "ssh", "site", "whoami; hostname").stdout == "ada\ncad\n"
        assert "Permission denied" in run(node, spec, "ssh", "later", "true").stderr
        (node.folder / "notes").write_text("thesis")
        run(node, spec, "sftp", "owner", script=f"put {node.folder / 'notes'}")
        web = node.host.guest_endpoint(spec.uuid, 80)
        page = f"http://{web.address}:{web.port}/"
        for path in ("", "cgi-bin/status"):
            for wrong in (None, ("ada", "viewer"), ("root", TOKEN)):
                assert http().get(page + path, auth=wrong).status_code == 401
        status = http().get(f"{page}cgi-bin/status", auth=("ada", TOKEN)).json()
        assert b64decode(status["title"]).decode() == spec.title
        assert "Network adapter" in [device["name"] for device in status["devices"]]
        assert TOKEN not in node.domain(spec).XMLDesc()
        assert "default" not in node.shell(spec, "ip route")

        # This data disk comes after the seed disk, and the guest must still tell them apart.
        node.host.force_off(spec.uuid)
        node.host.resize_desktop(replace(spec, data_gib=1, login=replace(login, ssh_keys=(later,))))
        node.host.start(spec.uuid)
        node.wait_for(spec, 22)

        again = run(node, spec, "ssh", "later", "cat notes; grep -c ' /data ' /proc/mounts")
        assert again.stdout == "thesis1\n", again.stderr
        assert "Permission denied" in run(node, spec, "ssh", "owner", "true").stderr


@pytest.mark.long
def test_two_sites_have_private_networks_of_their_own_and_remove_them():
    with closing(TinyDesktops()) as one:
        with closing(TinyDesktops()) as two:
            # This desktop is like one of an earlier release's demo, which had no network.
            older = two.create("older", None)
            older = replace(older, network=PRIVATE_NETWORK, login=Login("older", "ada", ""))
            two.host.resize_desktop(older)
            two.host.start(older.uuid)
            first = one.start("first", PRIVATE_NETWORK, login=older.login)

            assert one.wait_for(first, 22)[:7] == two.wait_for(older, 22)[:7] == b"SSH-2.0"
        names = " ".join(network.name() for network in one.raw.listAllNetworks())
        assert two.config.site_id not in names
        assert one.first_bytes(first, 22).startswith(b"SSH-2.0")
