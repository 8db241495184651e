"""Prints Schemathesis's requests for the OpenAPI document on standard input. It sends nothing.

It is a program of its own because Hypothesis also draws on the constants of every loaded module,
which would make the requests depend on the tests that ran before.
"""

import json
import sys
from contextlib import suppress

import hypothesis
import schemathesis
from hypothesis.errors import Unsatisfiable
from schemathesis.core import NotSet
from schemathesis.core.control import SkipTest


def cases_of(operation, mode, count, seed):
    cases = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(operation.as_strategy(mode))
    def collect(case):
        body = None if isinstance(case.body, NotSet | bytes) else case.body
        cases.append({"path": case.path_parameters or {}, "query": case.query or {}, "body": body})

    # Some operations take nothing that could be wrong.
    with suppress(SkipTest, Unsatisfiable):
        collect()
    return cases


def main(count, seed):
    operations = schemathesis.openapi.from_dict(json.load(sys.stdin)).get_all_operations()
    found = {
        operation.label: [
            case
            for mode in schemathesis.GenerationMode
            for case in cases_of(operation, mode, count, seed)
        ]
        for operation in (result.ok() for result in operations)
    }
    json.dump(found, sys.stdout, default=repr)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
