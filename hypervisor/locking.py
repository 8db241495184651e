"""A file lock that works between the threads and processes of one computer."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def file_lock(path: Path) -> Iterator[None]:
    """Holds an exclusive lock on the file, waiting for it as long as necessary."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing the file would not release the lock if a child was forked in the meantime.
            fcntl.flock(file, fcntl.LOCK_UN)
