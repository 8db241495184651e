"""python -m benchmarks.roster: the largest roster, and how soon a larger one is refused."""

import io
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import openpyxl

from bookables.cli.common import open_site
from bookables.errors import BadFile
from bookables.services.changes.roster import import_roster
from bookables.services.people.roster_columns import MOST_ROWS
from bookables.services.people.roster_import import Options
from bookables.settings import Settings


def _files(count: int) -> dict[str, bytes]:
    rows = [["username", "name", "email", "role", "category", "groups"]]
    rows += [
        [f"s{n}", f"Student {n}", f"s{n}@example.edu", "user", f"c{n % 20}", f"g{n % 500}"]
        for n in range(count)
    ]
    book, saved = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(saved)
    return {"CSV": "\n".join(map(",".join, rows)).encode(), "xlsx": saved.getvalue()}


@contextmanager
def _timed(what: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    click.echo(
        f"{what}: {time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} s CPU)"
    )


def main() -> None:
    most = MOST_ROWS
    with tempfile.TemporaryDirectory() as home, open_site(Settings(Path(home))):
        for kind, data in _files(most + 1000).items():
            with _timed(f"Refusing {most + 1000:,} rows of {kind}"):
                try:
                    import_roster(None, data, Options(), dry_run=True)
                except BadFile:
                    pass
                else:
                    raise SystemExit("The file was not refused.")
        files = _files(most)
        for kind, data in files.items():
            with _timed(f"Previewing {most:,} rows of {kind}"):
                import_roster(None, data, Options(), dry_run=True)
        for outcome in ("new", "unchanged"):
            with _timed(f"Importing {most:,} {outcome} rows of CSV"):
                assert import_roster(None, files["CSV"], Options())[0].counts[outcome] == most


if __name__ == "__main__":
    main()
