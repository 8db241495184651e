"""Opens the site that a release stored, and reads it as a program outside the site would."""

import sqlite3
from contextlib import closing

import psycopg
from click.testing import CliRunner
from icalendar import Calendar
from sqlalchemy import MetaData, create_engine, select

from bookables.cli import bookables
from tests.release.recordings import read_json
from tests.support.inline import InlineSite

DATABASE = "bookables.sqlite"


class StoredSite(InlineSite):
    """A recorded site, opened at the time when it was stored and called with its own tokens."""

    def __init__(self, folder, database_url, recording):
        self.known = read_json(recording / "site.json")
        super().__init__(folder, database_url)
        self.set_clock(self.known["stored_at"])

    def token(self, username):
        return self.known["tokens"][username]


def open_in_place(recording, folder, database_url):
    """Opens the release's home and database, as after an upgrade of the program."""
    if database_url:
        unpack_home(recording, folder / "home", without=[DATABASE])
        with psycopg.connect(database_url) as database:
            database.execute((recording / "postgresql.sql").read_text(encoding="utf-8"))
    else:
        unpack_home(recording, folder / "home")
    return StoredSite(folder, database_url, recording)


def open_from_backup(recording, folder, database_url):
    """Restores the release's backup into an empty site. The simulated nodes keep their state."""
    unpack_home(recording, folder / "home", without=[DATABASE, "secret-key"])
    run_command(folder, database_url, "restore", recording / "backup.zip")
    return StoredSite(folder, database_url, recording)


def unpack_home(recording, home, without=()):
    """Copies the recorded home. Each SQLite file is recorded as SQL, with `.sql` after its name."""
    for source in (path for path in (recording / "home").rglob("*") if path.is_file()):
        target = home / str(source.relative_to(recording / "home")).removesuffix(".sql")
        if target.name in without:
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".sql":
            with closing(sqlite3.connect(target)) as database:
                database.executescript(source.read_text(encoding="utf-8"))
        else:
            target.write_bytes(source.read_bytes())


def run_command(folder, database_url, *arguments, typed=None):
    """Runs `bookables` on the site in `folder`, and returns what it prints."""
    clock_file = folder / "clock"
    environment = {
        "BOOKABLES_HOME": str(folder / "home"),
        "BOOKABLES_DATABASE_URL": database_url,
        "BOOKABLES_CLOCK_FILE": str(clock_file) if clock_file.exists() else None,
    }
    result = CliRunner().invoke(
        bookables, list(map(str, arguments)), typed, environment, catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def read_rows(database_url):
    """Every row by table, read with the database's own schema and none of the site's models."""
    engine, schema = create_engine(database_url), MetaData()
    with engine.connect() as connection:
        schema.reflect(connection)
        rows = {
            name: [dict(row) for row in connection.execute(select(table)).mappings()]
            for name, table in schema.tables.items()
            if name != "alembic_version"
        }
    engine.dispose()
    return rows


def feed_events(site, address):
    """The start, end, status and sequence number of each event of a calendar feed, by its id."""
    response = site.app.test_client().get(address)
    assert response.status_code == 200
    return {
        str(event["UID"]): [
            event[key].to_ical().decode() for key in ("DTSTART", "DTEND", "STATUS", "SEQUENCE")
        ]
        for event in Calendar.from_ical(response.data).walk("VEVENT")
    }
