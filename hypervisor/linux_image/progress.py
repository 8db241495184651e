"""How the build reports its progress."""

import re
from typing import Protocol


class Progress(Protocol):
    def step(self, title: str) -> None:
        """A new step begins."""

    def advance(self, done: int, total: int | None) -> None:
        """The step has done this much of its work. `total` is None if it is not known."""


class OutputCounter:
    """Turns a program's output into progress: apt's by its packages, and any other by its lines."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._done = 0
        self._total: int | None = None

    def __call__(self, line: str) -> None:
        if summary := re.search(r"(\d+) newly installed", line):
            self._done, self._total = 0, 3 * int(summary[1])
        elif self._total is None:
            self._done += 1
        elif line.startswith(("Get:", "Unpacking ", "Setting up ")):
            self._done = min(self._done + 1, self._total)
        self._progress.advance(self._done, self._total)
