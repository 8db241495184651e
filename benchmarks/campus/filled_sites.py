"""Keeps filled sites in a folder, and lends each run a copy, since a run changes its site."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import text

from benchmarks.campus.filling import Size, fill
from bookables import clock
from bookables.cli.common import open_site
from bookables.db import db
from bookables.settings import Settings


@contextmanager
def copy_of(size: Size, folder: Path, *, postgresql: bool) -> Iterator[Settings]:
    """Fills the site, unless the folder has it. The copy's clock starts at the time of filling."""
    kept = folder / f"{'postgresql' if postgresql else 'sqlite'}-{size.cards}"
    database, filled_at = f"cards{size.cards}", kept / "filled-at"
    with ExitStack() as stack:
        server = stack.enter_context(_postgres_in(folder)) if postgresql else None
        if not filled_at.exists():
            shutil.rmtree(kept, ignore_errors=True)
            began = clock.real_now()
            _fill(size, Settings(kept / "home", server and server.create(database)))
            filled_at.write_text(began.isoformat())
        # Opening the site upgrades it, which each copy would otherwise do again.
        with open_site(Settings(kept / "home", server and server.url_of(database))):
            pass
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.copytree(kept / "home", copy / "home")
        url = server and server.create("run", like=database)
        since = clock.real_now() - datetime.fromisoformat(filled_at.read_text())
        (copy / "clock").write_text(str(-since.total_seconds()))
        yield Settings(copy / "home", url, clock_file=copy / "clock")


@contextmanager
def _postgres_in(folder: Path) -> Iterator[Any]:
    # This import is late because it needs the `postgresql` extra and pytest.
    from tests.support.postgres import running_postgres

    with running_postgres(folder / "postgresql", fsync="on") as server:
        yield server


def _fill(size: Size, settings: Settings) -> None:
    with open_site(settings):
        fill(size)
        if settings.outside_database_url:
            # On a site that has grown over a year, autovacuum has long since done this.
            with db.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as link:
                link.execute(text("VACUUM ANALYZE"))
