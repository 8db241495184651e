"""A site in the test's own process. Its tasks run when the test says so, with no Redis."""

import re
import secrets
import shutil
from contextlib import closing
from datetime import timedelta

from sqlalchemy import select

from bookables.db import writing
from bookables.jobs.job import run_claim
from bookables.models.set_aside import SetAsideRow
from bookables.services.base.site import get_site
from bookables.services.bookings import floating, waiting_list
from bookables.services.bookings.check_ins import release_no_shows
from bookables.services.classes import readiness
from bookables.services.desktops import cpu_sessions
from bookables.services.scheduler import dispatch
from bookables.services.storage import purging
from tests.support.sites import PASSWORD, Site, at


class Pages:
    """A signed-in browser without JavaScript."""

    def __init__(self, client):
        self.client = client

    def get(self, path, **options):
        return self.client.get(path, follow_redirects=True, **options)

    def csrf_token(self):
        page = self.get("/inbox").text
        return re.search(r'name="csrf_token"[^>]* value="([^"]+)"', page)[1]

    def post(self, path, **fields):
        data = {"csrf_token": self.csrf_token(), **fields}
        return self.client.post(path, data=data, follow_redirects=True)

    def confirm(self, path, **fields):
        """Posts, and says yes on the review page."""
        seal = re.search(r'name="reviewed" value="([^"]+)"', self.post(path, **fields).text)[1]
        return self.post(path, **fields, reviewed=seal)


class InlineSite(Site):
    # Or a slow machine would reach a retry or a deadline that the test has not asked for yet.
    clock_runs = False

    # An error in background work is set aside instead of being raised, so `close` looks for any.
    may_set_rows_aside = False

    def close(self):
        set_aside = self.rows(select(SetAsideRow.error))
        super().close()
        assert self.may_set_rows_aside or not set_aside, set_aside

    def api(self, username, method, path, /, **body):
        headers = {"Authorization": f"Bearer {self.token(username)}"}
        client = self.app.test_client()
        response = client.open(f"/api/v1{path}", method=method, headers=headers, json=body or None)
        return response.status_code, response.json if response.data else None

    def visitor(self):
        return Pages(self.app.test_client())

    def pages(self, username):
        self.give_password(username)
        pages = self.visitor()
        assert pages.post("/login", username=username, password=PASSWORD).request.path == "/"
        return pages

    def work(self):
        """Runs whatever is due, through the scheduler's and the workers' own code."""
        for _ in range(100):
            with self.app.app_context():
                dispatch.mark_missed()
                release_no_shows()
                cpu_sessions.watch()
                purging.purge_expired()
                readiness.run_due_checks()
                waiting_list.serve_waiting_list()
                floating.fix_times()
                floating.advance()
                claims = dispatch.claim_due()
                for claim in claims:
                    run_claim(claim)
            if not claims:
                return
        raise AssertionError("the tasks never settle")

    def jump(self, moment):
        self.set_clock(moment)
        self.work()

    def run_until(self, moment, step=5):
        """Lets time pass, stopping every `step` seconds to work."""
        while self.now < at(moment):
            self.jump(min(self.now + timedelta(seconds=step), at(moment)))


class BlankSites:
    """Gives each test an empty home under one application, which keeps what it has compiled."""

    def __init__(self, folder):
        self._folder, self._blank = folder / "site", folder / "blank"
        self._folder.mkdir()
        with closing(InlineSite(self._folder)) as first:
            self._app = first.app
        shutil.copytree(self._folder, self._blank)

    def next(self):
        shutil.rmtree(self._folder)
        shutil.copytree(self._blank, self._folder)
        with self._app.app_context(), writing():
            get_site().key = secrets.token_hex(4)
        return InlineSite(self._folder, app=self._app)
