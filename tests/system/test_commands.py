import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from bookables.services.people import credentials
from tests.support.live import BOOKABLES
from tests.support.sites import campus, eventually

pytestmark = pytest.mark.slow


def run(site, *arguments, **environment):
    return subprocess.run(
        [*BOOKABLES, *arguments], env=site.environment | environment, capture_output=True, text=True
    )


def descendants(pid):
    files = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in files for child in file.read_text().split()]
    return [*children, *(further for child in children for further in descendants(child))]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_the_first_admin_and_tokens(live):
    live.apply(campus())
    password = run(live, "admin", "create", "First").stdout.strip()
    tokens = run(live, "token", "create", "u2", "first", "u1").stdout.splitlines()

    with live.app.app_context():
        assert credentials.user_of_session(credentials.sign_in("first", password, "")).is_admin
        assert [credentials.user_of_token(t).username for t in tokens] == ["u2", "first", "u1"]


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        (["token", "create", "u1", "nobody"], {}, "no user named “nobody”"),
        (["apply", "missing.toml"], {}, "Cannot read missing.toml"),
        (["demo", "--port=0"], {}, "holds a real site"),
        (["worker"], {"BOOKABLES_DATABASE_URL": "postgresql:///x?host=/nowhere"}, "the database"),
    ],
)
def test_errors_go_to_stderr_without_a_traceback(live, arguments, environment, message):
    live.apply(campus())
    result = run(live, *arguments, **environment)

    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_port_in_use_is_named(live):
    with socket.create_server(("127.0.0.1", live.port)):
        result = run(live, "serve", f"--port={live.port}")
    assert f"Cannot listen on 127.0.0.1:{live.port}" in result.stderr


def test_serve_restarts_a_dead_part_and_sigterm_stops_them_all(live):
    live.apply(campus())
    live.serve(workers=1)
    os.kill(live.redis.info()["process_id"], signal.SIGKILL)
    assert live.api("u1", "POST", "/desktops/d1/start", minutes=30)[0] == 202
    eventually(lambda: live.desktop(1)["state"] == "running")
    supervisor = live.processes["serve"]
    parts = descendants(supervisor.pid)

    live.stop("serve")

    assert (supervisor.returncode, len(parts) >= 6) == (0, True)
    eventually(lambda: not any(map(is_running, parts)))
