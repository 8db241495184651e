"""The JSON API."""

import importlib
import warnings
from typing import Any

from apiflask import APIFlask

from bookables.web.api.common import PROBLEM
from bookables.web.security import csrf

PREFIX = "/api/v1"
# The modules of this package that have a blueprint.
SUBJECTS = (
    "account",
    "agents",
    "bookings",
    "capacity",
    "calendars",
    "campus",
    "classes",
    "desktops",
    "devices",
    "fleets",
    "guests",
    "operations",
    "people",
    "planning",
    "priorities",
    "resources",
    "roster",
    "series",
    "storage",
    "templates",
)
_FAILURES = {
    "401": "No valid token",
    "403": "Not allowed",
    "404": "It does not exist, or is another person's",
    "422": "Malformed input",
}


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
    # APIFlask registers a schema again when it is used both alone and inside a list.
    warnings.filterwarnings("ignore", ".* has already been added to the spec")
    app.spec_processor(_complete)
    for name in SUBJECTS:
        subject = importlib.import_module(f"{__name__}.{name}")
        # Tokens are not sent by browsers on their own, so they cannot be forged across sites.
        csrf.exempt(subject.blueprint)
        app.register_blueprint(subject.blueprint, url_prefix=PREFIX)


def _complete(spec: Any) -> Any:
    """Adds what every route shares: the token and the errors."""
    spec["components"]["schemas"]["Problem"] = PROBLEM
    content = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for operations in spec["paths"].values():
        for method, operation in operations.items():
            operation["security"] = [{"BearerAuth": []}]
            failures = _FAILURES if method == "get" else _FAILURES | {"409": "Refused"}
            for status, description in failures.items():
                operation["responses"][status] = {"description": description, "content": content}
    return spec
