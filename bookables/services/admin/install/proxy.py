"""Sets up nginx in front of the site."""

import re
from pathlib import Path

from bookables.errors import SetupError
from bookables.services.admin.install import shipped
from hypervisor.install.changes import Changes

_FILE = Path("/etc/nginx/conf.d/bookables.conf")
_APPS_BLOCK = "\n# Desktops' web apps."
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"


def check_name(name: str) -> None:
    if len(name) > 253 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        raise SetupError(f"“{name}” is not a host name. Give one with no scheme or port.")


def configuration(name: str, apps_domain: str | None) -> str:
    """Returns deploy/nginx.conf for these names. Without a domain, it serves no web apps."""
    site, heading, apps = shipped("nginx.conf").partition(_APPS_BLOCK)
    site = site.replace("gpu.example.edu", name)
    if not apps_domain:
        return site
    return site + heading + apps.replace("gpu-apps.example.net", apps_domain)


def install(changes: Changes, name: str, apps_domain: str | None) -> None:
    names = {"bookables": name}
    if apps_domain := (apps_domain or "").lower().removeprefix("*."):
        check_name(apps_domain)
        names["bookables-apps"] = f"*.{apps_domain}"
    certificates = [_ensure_certificate(changes, stem, host) for stem, host in names.items()]
    changes.offer(_FILE, configuration(name, apps_domain).encode())
    changes.do_once("start nginx at each boot", ("systemctl", "enable", "nginx"))
    changes.do_if_changed(
        "nginx",
        b"\0".join(changes.read(path) or b"" for path in (_FILE, *certificates)),
        "check nginx's configuration, and reload it",
        ("nginx", "-t"),
        ("systemctl", "reload-or-restart", "nginx"),
    )


def _ensure_certificate(changes: Changes, stem: str, name: str) -> Path:
    certificate, key = Path(f"/etc/ssl/{stem}.crt"), Path(f"/etc/ssl/private/{stem}.key")
    if certificate.exists() != key.exists():
        raise SetupError(f"Only one of {certificate} and {key} exists. Give both, or neither.")
    if not certificate.exists():
        is_address = re.fullmatch(r"[\d.]+", name)
        changes.do(
            f"make a self-signed certificate for {name}, until you replace {certificate}",
            ("mkdir", "-p", "-m", "700", str(key.parent)),
            (
                *("openssl", "req", "-x509", "-days", "825", "-subj", f"/CN={name[:64]}"),
                *("-addext", f"subjectAltName={'IP' if is_address else 'DNS'}:{name}"),
                # Whoever trusts this certificate should not thereby trust others that it signs.
                *("-addext", "basicConstraints=critical,CA:FALSE"),
                *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
                *("-keyout", str(key), "-out", str(certificate)),
            ),
        )
    return certificate
