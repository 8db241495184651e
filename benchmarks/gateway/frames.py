"""How many frames a second of a real Selkies stream reach a real browser."""

import statistics
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.gateway.measuring import Bench, Figure
from tests.support import guest_apps
from tests.support.browser import running_chromium, signed_in

SETTLING_SECONDS, SECONDS, ROUNDS = 5, 10, 2
WINDOW = {"width": 1280, "height": 720}
# This scrolls coloured lines through a terminal that fills the screen.
_MOVING_PICTURE = """
import itertools, time
for n in itertools.count():
    print(f"\\033[4{n % 7 + 1}m{n:>{n % 90 + 10}}\\033[K\\033[0m", flush=True)
    time.sleep(1 / 90)
"""


def frames(bench: Bench) -> Iterator[Figure]:
    guest, port = bench.guest(2), guest_apps.SELKIES["port"]
    guest_apps.start_selkies(guest, "--framerate=30", largest="1280x720")
    guest.start("xterm", "-geometry", "212x55+0+0", "-e", sys.executable, "-c", _MOVING_PICTURE)
    address = f"http://{guest.address}:{port}"
    login = {"username": guest.account, "password": guest.secrets.app_token}
    # A browser decodes video only for an origin that it takes to be secure.
    flag = f"--unsafely-treat-insecure-origin-as-secure={address}"
    directly, through_site = [], []
    with running_chromium(flag) as chromium:
        for _ in range(ROUNDS):
            with chromium.new_context(viewport=WINDOW, http_credentials=login) as context:
                page = context.new_page()
                page.goto(address)
                directly += _rates(page)
            with signed_in(chromium, bench.site, "u2", viewport=WINDOW) as page:
                page.goto(f"/desktops/2/apps/{port}?tab")
                page.wait_for_url(lambda url: ".localhost" in url and ".bookables" not in url)
                through_site += _rates(page)
    bench.reset_guest(2)
    direct, gateway = statistics.mean(directly), statistics.mean(through_site)
    name = "Frames a second of a streamed desktop"
    yield Figure(name, "fps", direct, gateway, "95% of direct", gateway >= 0.95 * direct)


def _rates(page: Any) -> list[float]:
    """Returns the number of frames that Selkies' own client counts in each second."""
    page.wait_for_function("window.fps > 0")
    rates = []
    for _ in range(SETTLING_SECONDS + SECONDS):
        page.wait_for_timeout(1000)
        rates.append(page.evaluate("window.fps"))
    return rates[SETTLING_SECONDS:]
