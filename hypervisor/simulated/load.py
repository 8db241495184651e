"""Made-up load, so that the demo has something to plot."""

import math
import zlib


def simulated_percent(key: str, seconds: float) -> float:
    """Of a seat's share. A third of the keys stay idle, and the others rise and fall."""
    seed = zlib.crc32(key.encode())
    if seed % 3 == 0:
        return 1.0
    waves = math.sin(seconds / 2100 + seed % 7) + math.sin(seconds / 330 + seed % 11) / 2
    return max(0.0, min(100.0, 35 + seed % 30 + 25 * waves))
