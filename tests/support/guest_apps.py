"""Starts real web apps in a stand-in guest, and enters them through the site without a browser."""

import re
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

from websockets.sync.client import connect

from tests.support.live import http
from tests.support.sites import PASSWORD, eventually

SELKIES = {"name": "Desktop", "port": 8080, "kind": "selkies"}
JUPYTER = {"name": "JupyterLab", "port": 8888, "kind": "jupyter"}
TEST_APP = {"name": "Test app", "port": 80, "kind": "basic"}


def start_selkies(guest, *flags, largest="1920x1200"):
    """Starts a display, a sound server and Selkies. It can resize the display up to `largest`."""
    guest.start_display(largest)
    guest.environment |= {
        "PULSE_SERVER": "unix:/run/pulse.socket",
        "SELKIES_BASIC_AUTH_PASSWORD": guest.secrets.app_token,
        "SELKIES_BASIC_AUTH_VIEWONLY_PASSWORD": guest.secrets.viewer_token,
        "XDG_RUNTIME_DIR": "/run",
    }
    guest.start(
        # PulseAudio refuses a home folder that is another user's.
        *("env", "HOME=/run", "pulseaudio", "-n", "--exit-idle-time=-1", "--disable-shm"),
        "--load=module-native-protocol-unix socket=/run/pulse.socket auth-anonymous=1",
        "--load=module-null-sink sink_name=output",
    )
    return guest.start(
        *("selkies", "--public", "--port=8080", "--mode=websockets", "--enable-dual-mode=false"),
        *("--stun-host=127.0.0.1", "--turn-host=127.0.0.1", f"--basic-auth-user={guest.account}"),
        *("--ui-sidebar-show-sharing=false", "--ui-sidebar-show-apps=false"),
        *("--second-screen=false", "--printing-enabled=false", *flags),
        port=SELKIES["port"],
    )


def start_jupyter(guest):
    guest.environment["JUPYTER_TOKEN"] = guest.secrets.app_token
    return guest.start(
        *("jupyter-lab", "--ip=0.0.0.0", "--port=8888", "--no-browser", "--allow-root"),
        *(f"--ServerApp.root_dir={guest.home}", "--ServerApp.allow_remote_access=True"),
        # These would otherwise try to fetch news, updates and extensions.
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        port=JUPYTER["port"],
    )


def start_test_app(guest):
    """Starts `standin/web_app.py`, which reports what it gets and misbehaves on request."""
    program = Path(__file__).parent / "standin" / "web_app.py"
    return guest.start(sys.executable, str(program), port=TEST_APP["port"])


class AppVisitor:
    """A person who has signed in to a site whose apps domain is `localhost`.

    Only browsers resolve the names under it, so this connects to the site and names the app's host.
    """

    def __init__(self, site, username, *, again=False):
        self.site, self.session = site, http()
        # Setting the password would end the person's other sign-ins.
        if not again:
            site.give_password(username)
        self.session.post(
            f"{site.url}/login",
            {"username": username, "password": PASSWORD, "csrf_token": self._csrf_token("/login")},
        ).raise_for_status()

    def sign_out(self):
        token = self._csrf_token("/inbox")
        self.session.post(f"{self.site.url}/logout", {"csrf_token": token}).raise_for_status()

    def ask_for_ticket(self, desktop_id, port, query=""):
        url = f"{self.site.url}/desktops/{desktop_id}/apps/{port}/ticket{query}"
        return self.session.post(url, headers={"Origin": self.site.url}, timeout=60)

    def ticket(self, desktop_id, port, query=""):
        """Returns the app, not yet entered, and the path that enters it."""
        answer = eventually(lambda: self.ask_for_ticket(desktop_id, port, query))
        url = urlsplit(answer.json()["url"])
        return App(self.site, url.netloc), f"{url.path}?{url.query}"

    def enter(self, desktop_id, port, query=""):
        app, path = self.ticket(desktop_id, port, query)
        app.headers["Cookie"] = app.get(path).headers["Set-Cookie"].partition(";")[0]
        return app

    def _csrf_token(self, path):
        page = self.session.get(f"{self.site.url}{path}").text
        return re.search(r'name="csrf_token"[^>]* value="([^"]+)"', page)[1]


class App:
    """An app's origin. `headers` are sent with every request."""

    def __init__(self, site, host):
        self.site, self.host, self.session = site, host, http()
        self.headers = {"Host": host}

    def request(self, method, path, headers=(), **options):
        options = {"allow_redirects": False, "timeout": 90} | options
        headers = self.headers | dict(headers)
        return self.session.request(method, self.site.url + path, headers=headers, **options)

    def get(self, path, headers=(), **options):
        return self.request("GET", path, headers, **options)

    def websocket(self, path, **options):
        options = {"origin": f"http://{self.host}", "max_size": None, "proxy": None} | options
        return connect(
            f"ws://{self.host}{path}",
            sock=socket.create_connection(("127.0.0.1", self.site.port)),
            additional_headers={"Cookie": self.headers.get("Cookie", "")},
            **options,
        )
