"""The gateway's memory while it carries a large file, and while its reader is slow."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.campus.idling import family
from benchmarks.gateway.guest_server import PORT
from benchmarks.gateway.measuring import Bench, Figure

SIZE, BLOCK = 2 * 10**9, 2**20
MOST_MB = 50
SLOW_SECONDS = 10
# Python's allocator takes memory in steps, so a level buffer can still show as this much growth.
NOISE_MB = 2


def transfers(bench: Bench) -> Iterator[Figure]:
    guest, site, session = bench.guest(1), bench.site, bench.visitor(1).session
    guest.start_sshd()
    files, source = f"{site.url}/desktops/1/files", site.folder / "large"
    with source.open("wb") as file:
        file.truncate(SIZE)
    stored = guest.home / "large"

    def upload() -> None:
        with source.open("rb") as file:
            url = f"{files}/upload?path=large&replace"
            session.put(url, file, headers={"Origin": site.url}).raise_for_status()
        assert stored.stat().st_size == SIZE

    def download() -> None:
        with session.get(f"{files}/download?path=large", stream=True) as answer:
            assert sum(map(len, answer.iter_content(BLOCK))) == SIZE

    session.get(f"{files}/list").raise_for_status()
    remote = f"{guest.account}@{guest.address}:large"
    for name, work, ends in (
        ("upload", upload, (source, remote)),
        ("download", download, (remote, "/dev/null")),
    ):
        direct = _scp_seconds(guest, *ends)
        seconds, added = _seconds_and_added_mb(bench, work)
        yield Figure(f"A 2 GB {name}: time", "s", direct, seconds)
        yield Figure(
            f"A 2 GB {name}: added memory", "MB", None, added, f"< {MOST_MB} MB", added < MOST_MB
        )
    with session.get(f"{files}/download?path=large", stream=True) as answer:
        yield _slow_reader(bench, "a download", lambda: answer.raw.read(25_000))
    with bench.visitor(1).enter(1, PORT).websocket("/flood", close_timeout=0) as stream:
        yield _slow_reader(bench, "a stream", stream.recv)
    stored.unlink()


def _scp_seconds(guest: Any, source: object, target: object) -> float:
    key = guest.folder / "site_key"
    key.touch(0o600)
    key.write_bytes(guest.secrets.ssh_private_key)
    options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-F/dev/null"]
    began = time.perf_counter()
    subprocess.run(["scp", "-q", "-i", key, *options, str(source), str(target)], check=True)
    return time.perf_counter() - began


def _seconds_and_added_mb(bench: Bench, work: Callable[[], None]) -> tuple[float, float]:
    before = peak = _memory_mb(bench)
    began = time.perf_counter()
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        while not working.done():
            peak = max(peak, _memory_mb(bench))
            time.sleep(0.1)
    working.result()
    return time.perf_counter() - began, peak - before


def _slow_reader(bench: Bench, name: str, read: Callable[[], object]) -> Figure:
    """Reads 250 kB a second, and compares the memory after one period with that after two."""
    levels = []
    for _ in range(2):
        for _ in range(SLOW_SECONDS * 10):
            assert read()
            time.sleep(0.1)
        levels.append(_memory_mb(bench))
    growth = levels[1] - levels[0]
    title = f"Memory growth in {SLOW_SECONDS} s with a slow reader of {name}"
    return Figure(title, "MB", None, growth, f"< {NOISE_MB} MB", growth < NOISE_MB)


def _memory_mb(bench: Bench) -> float:
    """Adds up the private memory of the web processes, their ssh, and the helper behind it."""
    while True:
        # A process may end while they are being listed.
        with suppress(OSError):
            pids = [each for pid in bench.gateway_pids() for each in family(pid)]
            text = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
            return sum(map(int, re.findall(r"RssAnon:\s+(\d+)", text))) / 1024
