"""No request to the API, however odd, is answered with a server error.

For a deep run, on both databases: FUZZ_DEPTH=5 FUZZ_SEED=2 ./test tests/fuzzing -s
"""

import json
import os
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from random import Random

import pytest

from tests.fuzzing.routes import routes_of
from tests.fuzzing.values import awkward
from tests.support.filled import fill, snapshot

pytestmark = pytest.mark.slow

DEPTH = int(os.environ.get("FUZZ_DEPTH", 1))
SEED = int(os.environ.get("FUZZ_SEED", 1))


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.long)])
def database_url(request):
    return None if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


class Target:
    """A filled site, which is put back as it was after each route, or in a deep run each change."""

    def __init__(self, site):
        self.client, secrets = site.app.test_client(), fill(site)
        self.document = self.client.get("/api/v1/openapi.json").json
        self.routes = routes_of(self.document)
        self.tokens = {name: site.token(name) for name in ("root", "u1")} | secrets
        self.put_back, self.changed = snapshot(site), False
        self.statuses, self.accepted, self.faults = Counter(), set(), []

    def call(self, route, requests):
        """A plain user sends every third request, and then the admin or the host sends each."""
        host = "agent" if "heartbeat" in route.label else "join"
        sender = host if route.subject == "agents" else "root"
        for number, request in enumerate(requests):
            for name in ("u1", sender) if number % 3 == 0 else (sender,):
                self._send(route, name, request)
                if DEPTH > 1 and self.changed:
                    self._read_back(route, request)
                    self._undo()
        self._undo()

    def check(self):
        print(f"{self.statuses.total()} requests: {sorted(self.statuses.items())}")
        assert not self.faults, "\n".join(self.faults)
        # Or the requests stop at the door, and prove little.
        assert len(self.accepted) > 0.8 * len(self.routes)

    def _send(self, route, sender, request, note=""):
        status = route.send(self.client, self.tokens[sender], request).status_code
        self.statuses[status] += 1
        if status >= 500:
            self.faults.append(f"{status}: {sender} {route.label} {request!a:.400} {note}")
        if status < 300:
            self.accepted.add(route.label)
            self.changed |= not route.only_reads

    def _read_back(self, written, request):
        """What was accepted must also be fit to show."""
        for route in self.routes:
            if route.only_reads and route.subject == written.subject:
                self._send(route, "root", route.usual, f"after {written.label} {request!a:.400}")

    def _undo(self):
        if self.changed:
            self.put_back()
        self.changed = False


@cache
def generated(document):
    command = [sys.executable, "-P", Path(__file__).with_name("generate.py"), str(2 * DEPTH)]
    environment = os.environ | {"PYTHONHASHSEED": "0"}
    return json.loads(
        subprocess.check_output([*command, str(SEED)], input=document, env=environment, text=True)
    )


def blend(usual, case, dice):
    """Mostly real ids and names, so that the generated values get as far as the services."""

    def mixed(place, share):
        if not isinstance(case[place], dict):
            return usual[place]
        return usual[place] | {k: v for k, v in case[place].items() if dice.random() < share}

    return {"path": mixed("path", 0.05), "query": mixed("query", 0.4), "body": mixed("body", 0.4)}


def from_schemathesis(route, cases, dice):
    blended = [blend(route.usual, case, dice) for case in cases]
    whole = [case | {"path": route.usual["path"]} for case in cases[1::2]]
    return [*blended, *whole, *cases[-1:]]


def awkward_in_one_field(route, schemas, dice):
    requests = [
        route.usual | {place: route.usual[place] | {name: value}}
        for (place, name), schema in route.fields.items()
        for value in awkward(schema, schemas, route.usual[place].get(name))
    ]
    return requests if DEPTH > 1 else dice.sample(requests, min(2, len(requests)))


def test_no_request_is_answered_with_a_server_error(site, sealed):
    target = Target(site)
    cases, schemas = (
        generated(json.dumps(target.document)),
        target.document["components"]["schemas"],
    )
    with sealed():
        for route in target.routes:
            dice = Random(f"{SEED} {route.label}")
            requests = [
                *awkward_in_one_field(route, schemas, dice),
                *from_schemathesis(route, cases[route.label], dice),
                route.usual,
            ]
            target.call(route, {repr(request): request for request in requests}.values())
    target.check()
