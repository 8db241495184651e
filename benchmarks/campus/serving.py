"""The site as `bookables serve` runs it, and a client of it."""

import http.client
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any

from sqlalchemy import Select, func, select

from bookables import clock
from bookables.db import db, stop_reading
from bookables.services.people import credentials, users
from bookables.settings import Settings


class Served:
    def __init__(self, settings: Settings, process: subprocess.Popen[str]) -> None:
        assert process.stdout is not None
        self.settings, self.pid = settings, process.pid
        self.port = int(process.stdout.readline().rpartition(":")[2])
        self._cookies: dict[str, str] = {}

    def ask(self, path: str, headers: dict[str, str], body: Any = None) -> tuple[int, str, str]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as link:
            link.request("POST" if body else "GET", path, body, headers)
            response = link.getresponse()
            cookie = (response.getheader("Set-Cookie") or "").partition(";")[0]
            return response.status, response.read().decode(), cookie

    def cookie_of(self, username: str) -> dict[str, str]:
        if username not in self._cookies:
            word = credentials.new_password()
            credentials.set_password(
                None, users.get_user(username), credentials.hash_password(word)
            )
            _, page, cookie = self.ask("/login", {})
            token = re.findall(r'name="csrf_token"[^>]* value="([^"]+)"', page)[0]
            form = {"Cookie": cookie, "Content-Type": "application/x-www-form-urlencoded"}
            body = f"username={username}&password={word}&csrf_token={token}"
            self._cookies[username] = self.ask("/login", form, body)[2]
        return {"Cookie": self._cookies[username]}

    def set_clock(self, moment: datetime) -> None:
        assert self.settings.clock_file is not None
        draft = self.settings.clock_file.with_suffix(".new")
        draft.write_text(str((moment - clock.real_now()).total_seconds()))
        draft.replace(self.settings.clock_file)


@contextmanager
def serving(settings: Settings) -> Iterator[Served]:
    names = {"BOOKABLES_HOME": str(settings.home), "BOOKABLES_CLOCK_FILE": str(settings.clock_file)}
    names["BOOKABLES_DATABASE_URL"] = settings.outside_database_url or ""
    command = [sys.executable, "-m", "bookables", "serve", "--port=0"]
    process = subprocess.Popen(command, env=os.environ | names, stdout=subprocess.PIPE, text=True)
    try:
        yield Served(settings, process)
    finally:
        process.terminate()
        process.wait()


def until(count: int, rows: Select[Any]) -> None:
    counting = select(func.count()).select_from(rows.subquery())
    stop_reading()
    while db.session.scalar(counting) != count:
        stop_reading()
        time.sleep(0.1)
    stop_reading()


def slowest_of_95(values: Sequence[float]) -> float:
    return sorted(values)[round(0.95 * (len(values) - 1))]
