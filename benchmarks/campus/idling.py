"""What a site costs while nobody uses it."""

import os
import re
import time
from pathlib import Path

SETTLING_SECONDS, SECONDS = 10, 120


def cost(pid: int) -> tuple[float, float]:
    """The percentage of a core and the PSS in MB, of the process and all that it has started."""
    time.sleep(SETTLING_SECONDS)
    before = _cpu_seconds(pid)
    time.sleep(SECONDS)
    percent = 100 * (_cpu_seconds(pid) - before) / SECONDS
    sums = (Path(f"/proc/{each}/smaps_rollup").read_text() for each in family(pid))
    return percent, sum(int(re.findall(r"Pss: +(\d+)", text)[0]) for text in sums) / 1024


def family(pid: int) -> list[int]:
    """Returns the process and its descendants, whichever of their threads started them."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [child for path in lists for child in path.read_text().split()]
    return [pid, *(each for child in children for each in family(int(child)))]


def _cpu_seconds(pid: int) -> float:
    """Children that have ended count toward their parent."""
    stats = (Path(f"/proc/{each}/stat").read_text().rpartition(")")[2] for each in family(pid))
    ticks = sum(int(field) for stat in stats for field in stat.split()[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")
