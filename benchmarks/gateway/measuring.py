"""What the cases share: a served site with stand-in guests, and the figures that they report."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from benchmarks.gateway import guest_server
from tests.support.guest_apps import SELKIES, AppVisitor
from tests.support.guest_site import GuestSite

CLASS_SIZE = 30


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    # This is None where a direct connection has nothing to compare.
    direct: float | None
    gateway: float
    target: str = ""
    met: bool = True


@dataclass(frozen=True)
class Route:
    """A way to a guest's app: where to connect, and which headers to send."""

    address: str
    headers: dict[str, str]


class Bench:
    """Person u<n> owns desktop d<n>, which is started on first use."""

    def __init__(self, site: Any) -> None:
        self.site = site
        self._visitors: dict[int, Any] = {}

    def guest(self, number: int) -> Any:
        if number not in self.site.guests:
            _serve(self.site.start_guest(number))
        return self.site.guests[number]

    def reset_guest(self, number: int) -> None:
        """Ends whatever a case has started in the guest."""
        _serve(self.site.attach_guest(number))

    def visitor(self, number: int) -> Any:
        if number not in self._visitors:
            self._visitors[number] = AppVisitor(self.site, f"u{number}")
        return self._visitors[number]

    def direct(self, number: int) -> Route:
        return Route(f"{self.guest(number).address}:{guest_server.PORT}", {})

    def through_gateway(self, number: int) -> Route:
        self.guest(number)
        app = self.visitor(number).enter(number, guest_server.PORT)
        return Route(f"127.0.0.1:{self.site.port}", app.headers | {"Origin": f"http://{app.host}"})

    def gateway_pids(self) -> list[int]:
        """Returns the processes whose descendants carry the connections."""
        helper = [self.site.helper.process] if self.site.helper else []
        return [process.pid for process in (self.site.processes["web"], *helper)]


def _serve(guest: Any) -> None:
    guest.start(sys.executable, guest_server.__file__, port=guest_server.PORT)


Case = Callable[[Bench], Iterator[Figure]]


@contextmanager
def served(*, over_ssh: bool) -> Iterator[Bench]:
    with closing(GuestSite(over_ssh=over_ssh)) as site:
        site.environment["BOOKABLES_APPS_DOMAIN"] = "localhost"
        apps = [SELKIES, {"name": "Benchmark", "port": guest_server.PORT, "kind": "basic"}]
        document = site.document(people=CLASS_SIZE, apps=apps)
        document["rules"][0]["max_items"] = CLASS_SIZE
        site.apply(document)
        site.start_redis()
        site.start_jobs()
        site.start_web()
        yield Bench(site)
