"""A failed connection to an outside server is explained in plain words, whatever the client."""

import re
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bookables.errors import Unreachable
from bookables.services.notifications import smtp, webhooks
from bookables.services.people import ldap, openid
from bookables.services.people.campus_servers import Ldap, Mail, Oidc
from hypervisor.clusters import kubernetes
from hypervisor.errors import HostError
from hypervisor.exporter import read_exporter
from tests.support.live import free_port

pytestmark = pytest.mark.usefixtures("no_proxy", "long_sign_in_timeouts")

KUBECONFIG = """
current-context: c
contexts: [{name: c, context: {cluster: k}}]
clusters: [{name: k, cluster: {server: "%s"}}]
"""
PYTHON_WORDS = re.compile(r"Errno|Error|Exception|0x[0-9a-f]|_ssl\.c|[<\[]")


def use_mail(host, port, _folder):
    with smtp.connected(Mail(host=host, port=port, security="tls", sender="a@campus.test")):
        pass


def use_kubernetes(host, port, folder):
    (config := folder / "kubeconfig").write_text(KUBECONFIG % f"https://{host}:{port}")
    kubernetes.read(config)


CLIENTS = {
    "ldap": lambda host, port, _: ldap.look_up(Ldap(url=f"ldaps://{host}:{port}"), "dan"),
    "openid": lambda host, port, _: openid.check(Oidc(issuer=f"https://{host}:{port}")),
    "mail": use_mail,
    "webhook": lambda host, port, _: webhooks.post(
        webhooks.Call(f"https://{host}:{port}/secret", "", "1", b"{}")
    ),
    "exporter": lambda host, port, _: read_exporter(f"https://{host}:{port}/metrics"),
    "kubernetes": use_kubernetes,
}


@contextmanager
def serving(status=200, body=b"", certificate=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            server.socket = certificate.server_context().wrap_socket(server.socket, True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


def message_of(site, call, *arguments):
    with site.app.app_context(), pytest.raises((Unreachable, HostError)) as raised:
        call(*arguments)
    assert not PYTHON_WORDS.search(str(raised.value))
    return str(raised.value)


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_names_the_cause(site, client, certificate, tmp_path, monkeypatch):
    def message(port, host="127.0.0.1"):
        return message_of(site, CLIENTS[client], host, port, tmp_path)

    def resolve_nothing(*_arguments, **_options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    assert "It refused the connection" in message(free_port())
    with serving(certificate=certificate) as port:
        assert "Its certificate is not trusted" in message(port)
    monkeypatch.setattr(socket, "getaddrinfo", resolve_nothing)
    assert "Its host name was not found" in message(free_port(), "localhost")


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (404, b"", "It answered with HTTP 404"),
        (200, b"<html>", "not an OpenID Connect configuration"),
        (200, b"[1]", "not an OpenID Connect configuration"),
        (200, b"{}", "not an OpenID Connect configuration"),
    ],
)
def test_an_issuer_that_is_no_provider_is_named_as_such(site, status, body, words):
    with serving(status, body) as port:
        assert words in message_of(site, openid.check, Oidc(issuer=f"http://127.0.0.1:{port}"))
