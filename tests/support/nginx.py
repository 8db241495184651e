"""nginx with the example configuration, in front of a live site."""

import shutil
import subprocess
from pathlib import Path

from tests.support.live import free_port
from tests.support.postgres import unavailable
from tests.support.sites import eventually

# Browsers take these names for their own computer, and for parts of one site.
SITE_HOST, APPS_DOMAIN = "gpu.campus.localhost", "apps.campus.localhost"
EXAMPLE = Path(__file__).parents[2] / "deploy" / "nginx.conf"


def start_nginx(live, folder):
    """Returns its port, and the certificate that it shows."""
    program = shutil.which("nginx", path="/usr/sbin:/usr/bin") or unavailable("nginx is missing")
    port, certificate, key = free_port(), folder / "site.crt", folder / "site.key"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-days", "1"]
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *request, *subject], check=True, capture_output=True)
    server = (
        EXAMPLE.read_text()
        .replace("listen 443", f"listen 127.0.0.1:{port}")
        .replace("gpu.example.edu", SITE_HOST)
        .replace("gpu-apps.example.net", APPS_DOMAIN)
        .replace("bookables-apps.", "bookables.")
        .replace(":8000", f":{live.port}")
        .replace("/var/log/nginx", str(folder))
        .replace("/etc/ssl/bookables.crt", str(certificate))
        .replace("/etc/ssl/private/bookables.key", str(key))
    )
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}\n"
        f"http {{ access_log off; {scratch}\n{server} }}"
    )
    live.start("nginx", program, "-e", "stderr", "-c", folder / "nginx.conf")
    eventually((folder / "pid").exists)
    return port, certificate
