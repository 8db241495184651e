"""Things that are built once a machine, and kept outside any site."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from hypervisor.locking import file_lock


def cache_dir() -> Path:
    return Path(os.environ.get("BOOKABLES_CACHE") or Path.home() / ".cache/bookables").absolute()


def cached_build(name: str, recipe: Iterable[Path], build: Callable[[Path], None]) -> Path:
    """The folder that `build` filled, built again whenever a file of the recipe changes."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(recipe))).hexdigest()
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
