"""A throwaway PostgreSQL server on a Unix socket."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path

import psycopg
import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


class Postgres:
    def __init__(self, folder, restart):
        self.restart = restart
        self._folder = folder
        self._numbers = count()

    def new_database(self):
        return self.create(f"site{next(self._numbers)}")

    def create(self, name, like="template1"):
        """Makes a copy of a database, in place of any that has the name, and returns its URL."""
        with psycopg.connect(host=str(self._folder), user="postgres", autocommit=True) as server:
            server.execute(f"DROP DATABASE IF EXISTS {name}")
            server.execute(f"CREATE DATABASE {name} TEMPLATE {like}")
        return self.url_of(name)

    def url_of(self, name):
        return f"postgresql://postgres@/{name}?host={self._folder}"


@contextmanager
def running_postgres(kept_in=None, fsync="off"):
    """The databases are deleted afterwards, unless `kept_in` names a folder for them."""
    found = [*map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not any(found):
        unavailable("PostgreSQL is not installed")
    programs = Path(next(filter(None, found))).parent
    # The server refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with nullcontext(kept_in) if kept_in else tempfile.TemporaryDirectory(prefix="pg-") as name:
        folder = Path(name)
        folder.mkdir(exist_ok=True)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", folder / "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if not (folder / "data").exists():
            run("initdb", "--no-sync", "-Upostgres", "-Atrust", "-EUTF8", "--locale=C.UTF-8")
        options = f"-k {folder} -c listen_addresses= -c fsync={fsync} -c max_connections=200"
        run("pg_ctl", "-w", "-l", folder / "log", "-o", options, "start")
        try:
            yield Postgres(
                folder,
                lambda: run("pg_ctl", "-w", "-l", folder / "log", "-m", "immediate", "restart"),
            )
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")
