"""Configures the API, and completes its OpenAPI document."""

import json
import warnings
from typing import Any

from apiflask import APIFlask

from bookables.web.base.api_schemas import PROBLEM

PREFIX = "/api/v1"
_FAILURES = {
    "401": "No valid token",
    "403": "Not allowed",
    "404": "It does not exist, or is another person's",
    "422": "Malformed input",
    "429": "Too many requests in a minute",
    "503": "The database is busy or down",
}
_WRITING_FAILURES = {"409": "Refused", "413": "The body is too large"}


def install(app: APIFlask) -> None:
    app.config.update(
        AUTO_404_RESPONSE=False,
        AUTO_AUTH_ERROR_RESPONSE=False,
        AUTO_VALIDATION_ERROR_RESPONSE=False,
        AUTO_OPERATION_ID=True,
        AUTO_SERVERS=False,
        DESCRIPTION="Times are RFC 3339 with an offset. Errors are RFC 9457 problem documents.",
    )
    app.json.sort_keys = False  # type: ignore[attr-defined]
    # `_without_copies` undoes what this warns of.
    warnings.filterwarnings("ignore", ".* has already been added to the spec")
    app.spec_processor(_complete)


def _complete(spec: Any) -> Any:
    """Adds what every route shares: the token, the errors and the type of ids."""
    spec["components"]["schemas"]["Problem"] = PROBLEM
    content = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for operations in spec["paths"].values():
        for method, operation in operations.items():
            operation["security"] = [{"BearerAuth": []}]
            for parameter in operation.get("parameters", ()):
                if parameter["in"] == "path" and parameter["name"].endswith(("_id", "number")):
                    parameter["schema"] = {"type": "integer", "minimum": 0}
            failures = _FAILURES if method == "get" else _FAILURES | _WRITING_FAILURES
            for status, description in failures.items():
                operation["responses"][status] = {"description": description, "content": content}
    return _without_copies(spec)


def _without_copies(spec: Any) -> Any:
    """APIFlask registers `Card` again, as `Card1`, when it is used both alone and in a list."""
    schemas = spec["components"]["schemas"]
    copies = [name for name in schemas if name[-1] == "1" and schemas[name] == schemas[name[:-1]]]
    for name in copies:
        del schemas[name]
    written = json.dumps(spec)
    for name in copies:
        written = written.replace(f'/schemas/{name}"', f'/schemas/{name[:-1]}"')
    return json.loads(written)
