"""Identity providers that we did not write, on loopback: oidc-provider and SimpleSAMLphp."""

import html
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

from bookables.services.people import saml_key
from tests.support.campus_servers import listens
from tests.support.live import free_port, http, stop
from tests.support.postgres import unavailable
from tests.support.sites import eventually

OIDC_PACKAGE = Path(__file__).parents[2] / "node_modules" / "oidc-provider"
SIMPLESAMLPHP = Path("/usr/share/simplesamlphp")
PROVIDER_PASSWORD = "the provider's password"
MAIL_CLIENT = {"client_id": "mailer", "client_secret": "the mailer's client secret"}


@contextmanager
def _serving(command, port, **options):
    process = subprocess.Popen(command, **options)
    try:
        eventually(lambda: process.poll() is not None or listens(port))
        assert process.poll() is None, f"{command[0]} did not start"
        yield
    finally:
        stop(process)


def _hidden_fields(page):
    found = re.findall(r'<input type="hidden"[^>]* name="(\w+)" value="([^"]*)"', page)
    return {name: html.unescape(value) for name, value in found}


class OidcProvider:
    def __init__(self, port, accounts):
        self.issuer, self._accounts = f"http://127.0.0.1:{port}", accounts
        self.settings = {"enabled": True, "issuer": self.issuer, "client_id": "bookables"}
        self.settings["secret"] = "the-client-secret"

    def approve(self, address, sub, **claims):
        """Signs in and consents, and returns the address to which the browser is sent back."""
        self._accounts.write_text(json.dumps({sub: claims}))
        browser = http()
        while address.startswith(self.issuer):
            answer = browser.get(address, allow_redirects=False)
            if not answer.is_redirect:
                assert answer.ok, answer.text
                form = _hidden_fields(answer.text) | {"login": sub, "password": PROVIDER_PASSWORD}
                answer = browser.post(address, form, allow_redirects=False)
            address = urljoin(address, answer.headers["Location"])
        return address

    def allows_mail(self, token):
        found = http().post(f"{self.issuer}/token/introspection", MAIL_CLIENT | {"token": token})
        return found.json().get("scope") == "mail.send"


@contextmanager
def running_oidc_provider(folder, redirect="http://localhost/sso/callback"):
    if not (shutil.which("node") and OIDC_PACKAGE.is_dir()):
        unavailable("oidc-provider is not installed")
    port, accounts = free_port(), folder / "accounts.json"
    script = Path(__file__).with_name("oidc_provider.mjs")
    with _serving(["node", script, str(port), redirect, accounts], port):
        yield OidcProvider(port, accounts)


class SamlProvider:
    """Its host is `localhost`, which is another site than `127.0.0.1` to a browser."""

    def __init__(self, folder, port):
        self.url, self._folder = f"http://localhost:{port}/", folder
        self.metadata_url = self.entity_id = f"{self.url}saml2/idp/metadata.php"
        self._write(
            "config",
            "config",
            {
                "baseurlpath": self.url,
                **dict.fromkeys(("certdir", "tempdir", "loggingdir", "metadatadir"), f"{folder}/"),
                "attributenamemapdir": "/etc/simplesamlphp/attributemap/",
                "secretsalt": "only for tests",
                "timezone": "UTC",
                "logging.handler": "file",
                "enable.saml20-idp": True,
                "module.enable": {"exampleauth": True, "core": True, "saml": True},
                "session.phpsession.savepath": str(folder),
                "session.cookie.secure": False,
                "metadata.sources": [
                    {"type": "flatfile"},
                    {"type": "xml", "file": f"{folder}/sp.xml"},
                ],
                "admin.checkforupdates": False,
            },
        )
        self.change_key()
        self.configure()

    def change_key(self):
        made = saml_key.generate()
        (self._folder / "idp.key").write_text(made["secret"])
        (self._folder / "idp.crt").write_text(made["certificate"])

    def configure(self, **options):
        """By default it wants signed requests, names attributes by OID, and signs everything."""
        hosted = {
            "host": "__DEFAULT__",
            "privatekey": "idp.key",
            "certificate": "idp.crt",
            "auth": "people",
            "validate.authnrequest": True,
            "attributes.NameFormat": "urn:oasis:names:tc:SAML:2.0:attrname-format:uri",
            "authproc": {100: {"class": "core:AttributeMap", 0: "name2oid"}},
        }
        self._write("saml20-idp-hosted", "metadata", {self.entity_id: hosted | options})

    def register(self, metadata):
        (self._folder / "sp.xml").write_text(metadata)

    def set_person(self, **attributes):
        """Sets the attributes of the only person, who signs in as "someone"."""
        source = {0: "exampleauth:UserPass", f"someone:{PROVIDER_PASSWORD}": attributes}
        self._write("authsources", "config", {"people": source})

    def approve(self, address, **attributes):
        """Signs in, and returns the answer that the provider's page would post."""
        self.set_person(**attributes)
        browser = http()
        page = browser.get(address)
        login = {"username": "someone", "password": PROVIDER_PASSWORD}
        page = browser.post(page.url, _hidden_fields(page.text) | login)
        assert "SAMLResponse" in page.text, (self._folder / "simplesamlphp.log").read_text()
        return _hidden_fields(page.text)["SAMLResponse"]

    def _write(self, name, variable, value):
        (self._folder / f"{name}.json").write_text(json.dumps(value))
        loader = (
            f"<?php ${variable} = json_decode(file_get_contents(__DIR__.'/{name}.json'), true);"
        )
        (self._folder / f"{name}.php").write_text(loader)


@contextmanager
def running_simplesamlphp(folder):
    if not (SIMPLESAMLPHP.is_dir() and shutil.which("php") and shutil.which("xmlsec1")):
        unavailable("SimpleSAMLphp or xmlsec1 is not installed")
    port = free_port()
    provider = SamlProvider(folder, port)
    command = ["php", "-q", "-S", f"127.0.0.1:{port}", "-t", SIMPLESAMLPHP / "www"]
    with _serving(command, port, env=os.environ | {"SIMPLESAMLPHP_CONFIG_DIR": str(folder)}):
        yield provider
