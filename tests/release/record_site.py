"""Fills a site with the code that is running, and writes it to a folder. `record.py` runs this."""

import io
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlencode, urlsplit

from bookables import clock
from bookables.db import Base, db, writing
from tests.release import interface
from tests.release.recordings import write_json
from tests.release.stored_site import feed_events, open_in_place, run_command
from tests.support import sites
from tests.support.filled import all_rows, fill
from tests.support.inline import InlineSite
from tests.support.postgres import running_postgres
from tests.support.sites import DAY, at

STORED_AT = f"{DAY} 09:30"
PASSWORD = "a password from the release"
PEOPLE = ("root", "boss", "t1", "t2", "u1", "u2", "u3", "s01")
# One card with one seat, for which three desktops compete.
SCARCE = "T4-16Q"
SECOND_NODE = {
    "nodes": [
        {
            "name": "node-2",
            "uri": "simulated",
            "simulated_cards": [{"model": "Tesla T4", "profiles": [SCARCE]}],
        }
    ],
    "users": [{"username": "u1", "name": "Àlex Núñez", "email": "u1@campus.test"}],
    "categories": [{"name": "art", "max_desktops": 3}],
    "pools": [{"name": "shared", "nodes": ["node-1", "node-2"], "shared": True}],
    "desktops": [
        {"name": f"small-{owner}", "owner": owner, "profile": SCARCE}
        for owner in ("u2", "u3", "t2")
    ],
}
# These routes answer with a file, or with what is true only at the moment of asking.
NOT_STORED = (".rdp", "/earliest", "/outages")
# These fields hold sentences that are composed for each answer, and that may be reworded.
SENTENCES = {"detail", "progress", "reason"}


def record(target, scratch):
    (folder := scratch / "filled").mkdir()
    with _years_ago(), closing(InlineSite(folder)) as site:
        known = _fill(site, folder)
        empty = [name for name, rows in all_rows(site).items() if not rows]
        assert not empty, f"Put something in these tables: {empty}"
    write_json(target / "site.json", known, depth=2)
    _save_home(folder / "home", target / "home")
    run_command(folder, None, "backup", target / "backup.zip")
    with running_postgres() as postgres:
        url = postgres.new_database()
        run_command(scratch / "moved", url, "restore", target / "backup.zip")
        (target / "postgresql.sql").write_text(_dump_postgres(url), encoding="utf-8")
    with closing(open_in_place(target, scratch / "reopened", None)) as site:
        write_json(target / "answers.json", _answers(site), depth=2)


@contextmanager
def _years_ago():
    """Sets the real clock back, so that leases and readings are old on any day that tests run."""

    class Earlier(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - timedelta(days=3650)

    with patch.object(clock, "datetime", Earlier), patch.object(sites, "datetime", Earlier):
        yield


def _fill(site, folder):
    """Returns the secrets and the ids that the tests need."""

    def ok(username, method, path, /, **body):
        status, answer = site.api(username, method, path, **body)
        assert status < 300, (path, answer)
        return answer

    def ask(owner, start, end, **more):
        times = {"start": at(start).isoformat(), "end": at(end).isoformat()}
        return site.api(owner, "POST", "/bookings", desktop=f"small-{owner}", **times, **more)[1]

    secrets = fill(site)
    site.apply(SECOND_NODE)
    site.controls().add_foreign_domain("made-by-hand")
    mail = {"host": "mail.test", "sender": "site@campus.test", "site_url": "https://site.test"}
    sealed = {"mail": "the mail password", "ldap": secrets["directory"], "oidc": "a client secret"}
    ok("root", "PATCH", "/settings/mail", enabled=True, username="a", secret=sealed["mail"], **mail)
    ok("root", "PATCH", "/settings/oidc", issuer="https://id.test", secret=sealed["oidc"])
    ok("root", "PATCH", "/settings", grace_seconds=90, sample_days=30)
    ok("u1", "PATCH", "/me", timezone="America/New_York")
    ok("t1", "PATCH", "/classes/1", co_teachers=["t2"])
    cluster = ok("root", "POST", "/fleets", name="cluster", kind="slurm")
    site.work()

    bookings = {"running": 1, "finished": ask("u2", "08:15", "08:45")["id"]}
    bookings["missed"] = ask("u3", "08:15", "08:45", wait=True)["id"]
    bookings["displaced"] = ask("u2", "13:00", "14:00")["id"]
    bookings["displacing"] = ask("t2", "13:00", "14:00", displace=True)["id"]
    assert ask("u3", "13:00", "14:00")["code"] == "no_capacity"
    bookings["waiting"] = ask("u3", "13:00", "14:00", wait=True)["id"]
    for moment in ("08:15", "08:16", "08:44", "08:45", "09:29"):
        site.jump(moment)

    site.visitor().post("/login", username="u2", password="a wrong password")
    roster = (io.BytesIO(b"username,name\ns04,Student 4\n"), "roster.csv")
    site.pages("root").post("/admin/people/import", file=roster)
    run_command(folder, None, "password", "u1", "--ask", typed=f"{PASSWORD}\n")
    feeds = [f"/feeds/{secrets['feed']}", urlsplit(ok("t1", "POST", "/classes/1/feed")["url"]).path]
    _insert_remaining_rows(site, cluster["id"])
    return {
        "stored_at": STORED_AT,
        "bookings": bookings,
        "tokens": {username: site.token(username) for username in PEOPLE},
        "passwords": {"u1": PASSWORD, "root": sites.PASSWORD},
        "agent_credential": secrets["agent"],
        "join_token": ok("root", "POST", "/fleets/1/tokens")["token"],
        "sealed": sealed | {"webhook": secrets["webhook"], "webhook_url": "https://chat.test/"},
        "feeds": {address: feed_events(site, address) for address in feeds},
    }


def _insert_remaining_rows(site, fleet_id):
    """Adds rows that would take a cluster, a campus server, a console or a real card to write."""
    now, real_now = site.now, clock.real_now()
    report = all_rows(site)["agents"][0]["report"]

    quarter = int(now.timestamp()) // 900
    rows = {
        "cluster_nodes": {"fleet_id": fleet_id, "name": "batch-1", "report": report}
        | {"first_report": report, "registered_at": real_now, "read_at": real_now},
        "identities": {"user_id": 4, "issuer": "https://id.test", "subject": "1234"},
        "console_visits": {"key": "visit", "desktop_id": 1, "user_id": 2, "seen_at": real_now},
        "session_samples": {"booking_id": 1, "at": int(now.timestamp()), "used": 42.5},
        "heartbeats": {"part": "scheduler", "at": now, "real_at": real_now},
        "capacity_samples": {"quarter": quarter, "model": "NVIDIA A40"}
        | {"counts": 1, "held": 1, "available": 3},
    }
    with site.app.app_context(), writing():
        for table, row in rows.items():
            db.session.execute(Base.metadata.tables[table].insert(), row)


def _save_home(home, target):
    for source in home.rglob("*"):
        if source.is_dir() or source.name.endswith((".lock", "-turn", "-wal", "-shm")):
            continue
        copy = target / source.relative_to(home)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix.startswith(".sqlite"):
            with closing(sqlite3.connect(source)) as database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                lines = [f"PRAGMA user_version = {version};", *database.iterdump(), ""]
            Path(f"{copy}.sql").write_text("\n".join(lines), encoding="utf-8")
        else:
            shutil.copyfile(source, copy)


def _dump_postgres(url):
    """Leaves out the comments and settings, which differ between versions of PostgreSQL."""
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
    dump = subprocess.check_output(command, encoding="utf-8")
    return re.sub(r"(?m)^(--.*|SET .*|\\.*|)\n", "", dump)


def _answers(site):
    """The admin's answer from every route that reads, and each role's own lists."""
    span = {"from": at("08:00").isoformat(), "to": at("2027-03-03 00:00").isoformat()}
    values = span | {"profile": SCARCE, "minutes": 60}
    paths = []
    for path, operations in interface.openapi(site)["paths"].items():
        if "get" in operations and not path.endswith(NOT_STORED):
            parameters = operations["get"]["parameters"]
            query = urlencode(
                {
                    each["name"]: values[each["name"]]
                    for each in parameters
                    if each["in"] == "query" and each["required"]
                }
            )
            path = re.sub("{.*?}", "1", path.removeprefix("/api/v1").replace("{name}", "d1"))
            paths.append(f"{path}?{query}".rstrip("?"))
    own = ["/me", "/me/limits", "/me/mail", "/me/feeds", "/bookings", "/desktops", "/notices"]
    asked = {"root": sorted(paths)} | dict.fromkeys(("boss", "t1", "u1", "u2", "s01"), own)
    answers = {
        username: {path: site.api(username, "GET", path) for path in paths}
        for username, paths in asked.items()
    }
    return {
        username: {
            path: _without_sentences(body)
            for path, (status, body) in found.items()
            if status == 200
        }
        for username, found in answers.items()
    }


def _without_sentences(value):
    if isinstance(value, dict):
        return {key: _without_sentences(value[key]) for key in value if key not in SENTENCES}
    return list(map(_without_sentences, value)) if isinstance(value, list) else value


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        record(Path(sys.argv[1]), Path(name))
