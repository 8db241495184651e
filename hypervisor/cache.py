"""A cache for build results, such as the tiny guest, that all of a user's sites share."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from hypervisor.locking import file_lock


def cache_dir() -> Path:
    return Path(os.environ.get("BOOKABLES_CACHE") or Path.home() / ".cache/bookables").absolute()


def cached_build(name: str, sources: Iterable[Path], build: Callable[[Path], None]) -> Path:
    """Returns the cached folder that `build` filled, and calls `build` if there is none yet.

    A change to any file in `sources` leads to a new build.
    """
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()
    folder = cache_dir() / f"{name}-{digest[:12]}"
    if folder.is_dir():
        return folder
    with file_lock(cache_dir() / f"{name}.lock"):
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(prefix=f"{name}.", dir=cache_dir()) as scratch:
                output = Path(scratch, "output")
                output.mkdir()
                build(output)
                output.rename(folder)
    return folder
