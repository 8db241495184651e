"""The node agent, which joins a site once and then reports this host's cards to it.

The agent only sends reports. The site cannot give it commands.
"""

import json
import os
import platform
import random
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies

from hypervisor import network_errors
from hypervisor.connect import open_host
from hypervisor.errors import HostError
from hypervisor.model import HostConfig
from hypervisor.reports import Report, report_of

TIMEOUT_SECONDS = 15
MAX_ANSWER_BYTES = 65536
MAX_PROBLEM_LENGTH = 500


class SiteError(Exception):
    """A call to the site failed. `status` is the HTTP status if the site itself refused it."""

    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status


@dataclass(frozen=True)
class Identity:
    """What the agent stores on its host: the site's address, and its own name and credential."""

    site: str
    name: str
    # The URI of the libvirt on the agent's own host.
    libvirt: str
    simulated_cards: list[str]
    agent_id: int = 0
    credential: str = ""

    def save(self, path: Path) -> None:
        """Replaces the file in one step. Only its owner can read it, as it holds the credential."""
        draft = path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        draft.touch(0o600, exist_ok=False)
        draft.write_text(json.dumps(asdict(self), indent=2))
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Identity":
        return cls(**json.loads(path.read_text()))


def build_report(identity: Identity, folder: Path) -> Report:
    """Reads this host. If that fails, the report gives the problem and no list of cards."""
    config = HostConfig(
        name=identity.name,
        uri=identity.libvirt,
        state_dir=folder / "agent",
        site_id="agent",
        now=lambda: datetime.now(UTC),
        simulated_cards=tuple(identity.simulated_cards),
    )
    try:
        with closing(open_host(config)) as host:
            report = report_of(inventory := host.inventory())
            with suppress(HostError):
                report = report_of(inventory, host.health())
    except HostError as error:
        report = Report(problem=str(error))
    return replace(
        report,
        gpus=report.gpus and [replace(g, problem=_one_line(g.problem)) for g in report.gpus],
        problem=_one_line(report.problem),
        cpus=os.cpu_count(),
        system=f"{platform.system()} {platform.release()}",
        software=f"bookables {version('bookables')}",
    )


def _one_line(problem: str | None) -> str | None:
    return problem and "".join(c if c.isprintable() else " " for c in problem[:MAX_PROBLEM_LENGTH])


def join(identity: Identity, folder: Path, token: str, fleet: str, address: str) -> Identity:
    """Trades a join token for this host's own credential, and returns the completed identity."""
    body = {"name": identity.name, "fleet": fleet, "address": address}
    report = _request_json(build_report(identity, folder))
    answer = _post(f"{identity.site}/api/v1/agents", token, body | {"report": report})
    try:
        granted = json.loads(answer)
        return replace(identity, agent_id=granted["id"], credential=granted["credential"])
    except (ValueError, KeyError, TypeError):
        raise SiteError(f"{identity.site} did not answer as a Bookables site.") from None


def run(
    identity: Identity,
    folder: Path,
    interval: int,
    stopping: threading.Event,
    log: Callable[[str], None],
) -> None:
    """Sends a heartbeat every `interval` seconds until `stopping` is set.

    It keeps trying while the site is down, and raises `SiteError` once the site refuses the
    credential.
    """
    url = f"{identity.site}/api/v1/agents/{identity.agent_id}/heartbeat"
    last_message = None
    while not stopping.is_set():
        report = build_report(identity, folder)
        try:
            _post(url, identity.credential, {"interval": interval, "report": _request_json(report)})
            message = f"Reporting to {identity.site} every {interval} s. {report.problem or ''}"
        except SiteError as error:
            if error.status == 401:
                raise
            message = f"{error} Trying again."
        if message != last_message:
            log((last_message := message).strip())
        # The wait varies, so that hosts that boot together do not keep reporting at once.
        stopping.wait(interval * random.uniform(0.8, 1))


def _request_json(report: Report) -> dict[str, Any]:
    """Returns the report as the site's API takes it, without the fields that only clusters have."""
    body = report.to_json()
    del body["closed"], body["silent"]
    for group in body["gpus"] or ():
        del group["slices"], group["cards"]
    return body


class _SystemTrustAdapter(HTTPAdapter):
    """Checks certificates against the host's trust store, where `requests` has its own list.

    An admin can therefore add a private authority to the host, or name one in `SSL_CERT_FILE`.
    """

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """Names no CA file. urllib3 still requires a certificate, and loads the system's store."""


def _post(url: str, secret: str, body: dict[str, Any]) -> bytes:
    """Sends `body` as JSON, and returns the start of the answer. Raises `SiteError`."""
    request = requests.Request("POST", url, {"Authorization": f"Bearer {secret}"}, json=body)
    try:
        # A bare adapter follows no redirect, which could send the secret elsewhere. A session
        # would also read a redirect's whole body, and let ~/.netrc replace the secret.
        with (
            closing(_SystemTrustAdapter()) as adapter,
            adapter.send(
                request.prepare(), stream=True, timeout=TIMEOUT_SECONDS, proxies=_proxies(url)
            ) as response,
        ):
            status, answer = response.status_code, response.raw.read(MAX_ANSWER_BYTES)
    except (OSError, urllib3.exceptions.HTTPError) as error:
        raise SiteError(f"Cannot reach the site. {network_errors.explain(error)}") from None
    if 200 <= status < 300:
        return bytes(answer)
    try:
        detail = json.loads(answer)["detail"]
    except (ValueError, KeyError, TypeError):
        # The status is left out, because a proxy's 401 does not mean that the site refused us.
        raise SiteError(f"The site answered with HTTP {status}.") from None
    raise SiteError(detail, status)


def _proxies(url: str) -> dict[str, str]:
    """Returns the proxies that `http_proxy`, `https_proxy` and `no_proxy` set for this URL."""
    proxies = get_environ_proxies(url)
    return {scheme: proxies[scheme] for scheme in ("http", "https") if scheme in proxies}
