"""Generates a simulated GPU load, so that the demo's charts have something to show."""

import math
import zlib


def simulated_percent(key: str, seconds: float) -> float:
    """Returns the load at a given time, as a percentage of a seat's share of its card.

    The result depends only on the arguments. A third of all keys stay idle, and the load of the
    others rises and falls.
    """
    seed = zlib.crc32(key.encode())
    if seed % 3 == 0:
        return 1.0
    waves = math.sin(seconds / 2100 + seed % 7) + math.sin(seconds / 330 + seed % 11) / 2
    return max(0.0, min(100.0, 35 + seed % 30 + 25 * waves))
