"""How the node agent calls its site: certificates, redirects, proxies, limits and messages."""

import json
import os
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hypervisor import agent
from tests.support.campus_servers import Certificate
from tests.support.live import free_port

GRANTED = json.dumps({"id": 7, "credential": "granted"}).encode()


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def serve():
    """Starts a server that gives one fixed answer, and lists the requests that it got."""
    with ExitStack() as cleanup:

        def start(status=201, body=GRANTED, headers=(), certificate=None):
            class Handler(BaseHTTPRequestHandler):
                def do_POST(self):
                    self.rfile.read(int(self.headers["Content-Length"]))
                    server.seen.append((self.path, self.headers["Authorization"]))
                    self.send_response(status)
                    for header in headers:
                        self.send_header(*header)
                    self.end_headers()
                    with suppress(OSError):
                        self.wfile.write(body)

                def log_message(self, *arguments):
                    pass

            server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            if certificate:
                context = certificate.server_context()
                server.socket = context.wrap_socket(server.socket, server_side=True)
            scheme = "https" if certificate else "http"
            server.seen, server.url = [], f"{scheme}://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            cleanup.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def join(tmp_path):
    def join(url):
        identity = agent.Identity(url, "gpu-1", "simulated", ["NVIDIA A40"])
        return agent.join(identity, tmp_path, "token", "lab", "simulated")

    return join


def refusal(join, url):
    with pytest.raises(agent.SiteError) as error:
        join(url)
    return str(error.value), error.value.status


def test_the_certificate_is_checked_against_the_hosts_trust_store(
    serve, join, tmp_path, monkeypatch
):
    site = serve(certificate=(certificate := Certificate.make(tmp_path)))
    assert "certificate verify failed" in refusal(join, site.url)[0]

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate.file))
    assert "Hostname mismatch" in refusal(join, site.url.replace("127.0.0.1", "localhost"))[0]
    assert site.seen == []
    assert join(site.url).credential == "granted"


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_not_followed(serve, join, status):
    elsewhere = serve()
    site = serve(status, b"", [("Location", elsewhere.url)])

    assert refusal(join, site.url) == (f"The site answered with HTTP {status}.", None)
    assert elsewhere.seen == []


def test_only_the_sites_own_refusal_has_a_status(serve, join):
    site, proxy = serve(401, b'{"detail": "Unknown token."}'), serve(401, b"<h1>Sign in</h1>")

    assert refusal(join, site.url) == ("Unknown token.", 401)
    assert refusal(join, proxy.url) == ("The site answered with HTTP 401.", None)


def test_no_more_than_64_kib_of_an_answer_are_read(serve, join):
    assert join(serve(body=GRANTED.rjust(65536)).url).agent_id == 7
    assert "did not answer as a Bookables" in refusal(join, serve(body=GRANTED.rjust(65537)).url)[0]


def test_a_site_that_is_down_or_never_answers_gives_a_short_message(join, monkeypatch):
    down = f"http://127.0.0.1:{free_port()}"
    refused = "Cannot reach the site. It refused the connection. Check its address and port."
    assert refusal(join, down) == (refused, None)

    monkeypatch.setattr(agent, "TIMEOUT_SECONDS", 0.2)
    # This server listens, and never accepts a connection.
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        late = "It did not answer in time. Check the address, and any firewall on the way."
        assert refusal(join, url) == (f"Cannot reach the site. {late}", None)


def test_the_environment_sets_the_proxy_and_never_the_secret(serve, join, tmp_path, monkeypatch):
    site, proxy = serve(), serve()
    (tmp_path / "netrc").write_text("default login someone password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))

    monkeypatch.setenv("http_proxy", proxy.url)
    join(site.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    join(site.url)

    assert proxy.seen == [(f"{site.url}/api/v1/agents", "Bearer token")]
    assert site.seen == [("/api/v1/agents", "Bearer token")]
