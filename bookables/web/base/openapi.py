"""Configures the API, and completes its OpenAPI document."""

import json
import warnings
from typing import Any

from apiflask import APIFlask

from bookables.web.base.api_schemas import PROBLEM

PREFIX = "/api/v1"
_ERRORS = {
    "401": "No valid token",
    "403": "Not allowed",
    "404": "It does not exist, or is another person's",
    "422": "Malformed input",
    "429": "Too many requests in a minute",
    "503": "The database is busy or down",
}
_WRITE_ERRORS = {"409": "Refused", "413": "The body is too large"}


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
    # APIFlask warns when it registers a schema twice. `_without_duplicates` removes the duplicate.
    warnings.filterwarnings("ignore", ".* has already been added to the spec")
    app.spec_processor(_add_shared_parts)


def _add_shared_parts(spec: Any) -> Any:
    """Adds to the document what all routes share: the token, the errors and the type of ids."""
    spec["components"]["schemas"]["Problem"] = PROBLEM
    content = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for operations in spec["paths"].values():
        for method, operation in operations.items():
            operation["security"] = [{"BearerAuth": []}]
            for parameter in operation.get("parameters", ()):
                if parameter["in"] == "path" and parameter["name"].endswith(("_id", "number")):
                    parameter["schema"] = {"type": "integer", "minimum": 0}
            errors = _ERRORS if method == "get" else _ERRORS | _WRITE_ERRORS
            for status, description in errors.items():
                operation["responses"][status] = {"description": description, "content": content}
    return _without_duplicates(spec)


def _without_duplicates(spec: Any) -> Any:
    """Removes duplicate schemas from the document.

    APIFlask registers `Card` a second time, as `Card1`, when it is used both alone and in a list.
    """
    schemas = spec["components"]["schemas"]
    duplicates = [
        name for name in schemas if name[-1] == "1" and schemas[name] == schemas[name[:-1]]
    ]
    for name in duplicates:
        del schemas[name]
    written = json.dumps(spec)
    for name in duplicates:
        written = written.replace(f'/schemas/{name}"', f'/schemas/{name[:-1]}"')
    return json.loads(written)
