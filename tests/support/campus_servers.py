"""A campus's servers, real and on loopback: slapd, SMTP, and a receiver of webhooks."""

import base64
import email
import email.policy
import ipaddress
import os
import re
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bookables.services.people.ldap import ldap3
from tests.support.live import free_port, stop
from tests.support.postgres import unavailable
from tests.support.sites import eventually

BASE = "dc=campus,dc=test"
SEARCHER, SEARCH_PASSWORD = f"cn=searcher,{BASE}", "the searcher's secret"
DIRECTORY_PASSWORD = "contraseña del campus"
SMTP_PASSWORD = "the mailer's secret"


@dataclass
class Certificate:
    """Self-signed, for 127.0.0.1 only."""

    file: Path
    key_file: Path

    @classmethod
    def make(cls, folder):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name = x509.Name.from_rfc4514_string("CN=Test campus")
        address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        day = timedelta(days=1)
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        builder = builder.add_extension(x509.SubjectAlternativeName([address]), critical=False)
        made, pem = cls(folder / "certificate.pem", folder / "key.pem"), serialization.Encoding.PEM
        made.file.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        made.key_file.write_bytes(key.private_bytes(pem, *plain))
        return made

    @property
    def text(self):
        return self.file.read_text()

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.file, self.key_file)
        return context


@contextmanager
def silent_port():
    """Takes connections, and never says a word."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


class Directory:
    def __init__(self, port, tls_port, certificate):
        self.port, self.tls_port = port, tls_port
        self.admin = ldap3.Connection(
            f"ldap://127.0.0.1:{port}", SEARCHER, SEARCH_PASSWORD, True, raise_exceptions=True
        )
        self.admin.add(BASE, ["dcObject", "organization"], {"o": "Campus"})
        self._certificate, self._count = certificate, 0

    def begin(self):
        """Gives a test a branch of its own, and returns the settings that point at it."""
        self._count += 1
        self.base = f"ou=test{self._count},{BASE}"
        self.admin.add(self.base, "organizationalUnit")
        return {
            "enabled": True,
            "url": f"ldap://127.0.0.1:{self.port}",
            "ca_certificate": self._certificate.text,
            "bind_dn": SEARCHER,
            "secret": SEARCH_PASSWORD,
            "people_base": self.base,
            "groups_base": self.base,
        }

    def name_of(self, username):
        return f"uid={username},{self.base}"

    def add_person(self, username, **more):
        values = {"cn": username.title(), "sn": username, "userPassword": DIRECTORY_PASSWORD}
        self.admin.add(self.name_of(username), "inetOrgPerson", values | more)

    def add_group(self, name, *usernames):
        members = [self.name_of(username) for username in usernames]
        self.admin.add(f"cn={name},{self.base}", "groupOfNames", {"member": members})


@contextmanager
def running_slapd(folder, certificate):
    program = shutil.which("slapd", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        unavailable("slapd is not installed")
    # Ubuntu's AppArmor profile goes by the program's path, and forbids a test's folder.
    program = shutil.copy(program, folder / "slapd")
    schemas = ("core", "cosine", "inetorgperson", "nis")
    (folder / "slapd.conf").write_text(
        "".join(f"include /etc/ldap/schema/{name}.schema\n" for name in schemas)
        + f'TLSCertificateFile "{certificate.file}"\n'
        + f'TLSCertificateKeyFile "{certificate.key_file}"\n'
        # As Active Directory does, it takes a name with no password as an anonymous success.
        + "allow bind_anon_dn\nmodulepath /usr/lib/ldap\nmoduleload back_mdb\nmoduleload memberof\n"
        + f'database mdb\ndbnosync\ndirectory "{folder}"\nsuffix "{BASE}"\n'
        + f'rootdn "{SEARCHER}"\nrootpw "{SEARCH_PASSWORD}"\noverlay memberof\n'
    )
    port, tls_port = free_port(), free_port()
    addresses = f"ldap://127.0.0.1:{port} ldaps://127.0.0.1:{tls_port}"
    process = subprocess.Popen([program, "-d", "0", "-f", folder / "slapd.conf", "-h", addresses])
    try:
        eventually(lambda: process.poll() is not None or listens(port))
        assert process.poll() is None, "slapd did not start"
        yield Directory(port, tls_port, certificate)
    finally:
        stop(process)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mailbox:
    """An SMTP server that demands STARTTLS, and a password or a token."""

    def __init__(self, certificate):
        self.messages, self.refusals, self.port = [], {}, free_port()
        self.settings = {
            "enabled": True,
            "host": "127.0.0.1",
            "port": self.port,
            "username": "mailer",
            "secret": SMTP_PASSWORD,
            "sender": "gpu@campus.test",
            "site_url": "https://gpu.campus.test/",
            "ca_certificate": certificate.text,
        }
        self._certificate, self._controller = certificate, None
        self.accepts_token = lambda token: False

    def start(self):
        self._controller = Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="campus.test",
            ready_timeout=60,
            tls_context=self._certificate.server_context(),
            require_starttls=True,
            auth_required=True,
            authenticator=self._check,
        )
        self._controller.start()

    def close(self):
        if self._controller:
            self._controller.stop()
        self._controller = None

    def take(self):
        taken, self.messages = self.messages, []
        return taken

    def _check(self, server, session, envelope, mechanism, login):
        return AuthResult(success=login.password.decode() == SMTP_PASSWORD, handled=False)

    async def auth_XOAUTH2(self, server, arguments):
        """Follows the exchange that Microsoft documents, which begins with an empty challenge."""
        given = await server.challenge_auth("")
        found = re.fullmatch("user=mailer\x01auth=Bearer (.+)\x01\x01", given.decode())
        if found and self.accepts_token(found[1]):
            return AuthResult(success=True)
        return AuthResult(
            success=False, handled=False, message="535 5.7.3 Authentication unsuccessful"
        )

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        assert envelope.rcpt_tos == [message["To"]]
        self.messages.append(message)
        return "250 OK"


@contextmanager
def receiving_webhooks():
    """The server has `url`, `calls` of (headers, body), and the `status` that it answers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.calls.append((self.headers, body))
            self.send_response(server.status)
            self.send_header("Location", server.url)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.status = [], 204
        path = base64.urlsafe_b64encode(os.urandom(9)).decode()
        server.url = f"http://127.0.0.1:{server.server_port}/{path}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
