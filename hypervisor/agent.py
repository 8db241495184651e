"""The node agent: it joins a site once, then tells it what this host has. It takes no orders."""

import http.client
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
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from hypervisor.connect import open_host
from hypervisor.errors import HostError
from hypervisor.model import HostConfig
from hypervisor.reports import Report, report_of

CALL_SECONDS = 15
LONGEST_ANSWER = 65536
LONGEST_PROBLEM = 500


class SiteError(Exception):
    """`status` is None when the site did not answer."""

    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status


@dataclass(frozen=True)
class Identity:
    site: str
    name: str
    # How the agent reaches its own libvirt.
    libvirt: str
    simulated_cards: list[str]
    agent_id: int = 0
    credential: str = ""

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        draft.touch(0o600, exist_ok=False)
        draft.write_text(json.dumps(asdict(self), indent=2))
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Identity":
        return cls(**json.loads(path.read_text()))


def survey(identity: Identity, folder: Path) -> Report:
    """A host that cannot be read is reported as that, and not as empty."""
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
    return problem and "".join(c if c.isprintable() else " " for c in problem[:LONGEST_PROBLEM])


def join(identity: Identity, folder: Path, token: str, fleet: str, address: str) -> Identity:
    body = {"name": identity.name, "fleet": fleet, "address": address}
    report = _wire(survey(identity, folder))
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
    say: Callable[[str], None],
) -> None:
    """Sends heartbeats through any outage. Raises `SiteError` once the credential is refused."""
    url = f"{identity.site}/api/v1/agents/{identity.agent_id}/heartbeat"
    said = None
    while not stopping.is_set():
        report = survey(identity, folder)
        try:
            _post(url, identity.credential, {"interval": interval, "report": _wire(report)})
            news = f"Reporting to {identity.site} every {interval} s. {report.problem or ''}"
        except SiteError as error:
            if error.status == 401:
                raise
            news = f"{error} Trying again."
        if news != said:
            say((said := news).strip())
        # Hosts that boot together must not keep arriving together.
        stopping.wait(interval * random.uniform(0.8, 1))


def _wire(report: Report) -> dict[str, Any]:
    """Without what only clusters say."""
    body = report.to_json()
    del body["closed"], body["silent"]
    for group in body["gpus"] or ():
        del group["slices"], group["cards"]
    return body


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would carry the secret elsewhere."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def _post(url: str, secret: str, body: dict[str, Any]) -> bytes:
    headers = {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"}
    request = Request(url, json.dumps(body).encode(), headers)
    try:
        with build_opener(_NoRedirects).open(request, timeout=CALL_SECONDS) as response:
            return bytes(response.read(LONGEST_ANSWER))
    except HTTPError as error:
        with error, suppress(ValueError, KeyError, TypeError, OSError, http.client.HTTPException):
            raise SiteError(json.loads(error.read(LONGEST_ANSWER))["detail"], error.code) from None
        # A proxy's own 401 is no word on the credential.
        raise SiteError(f"The site answered with HTTP {error.code}.") from None
    except (OSError, http.client.HTTPException) as error:
        raise SiteError(f"Cannot reach the site: {getattr(error, 'reason', error)}.") from None
