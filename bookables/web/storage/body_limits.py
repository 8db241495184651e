"""Lets the routes that receive an image or an ISO take larger requests than the rest."""

from typing import Any

from flask import Blueprint, request


def allow_large_body(
    blueprint: Blueprint, view_name: str, most_bytes: int, mimetype: str | None = None
) -> None:
    """Raises one view's size limit, before the CSRF check reads the body.

    If a mimetype is given, other kinds of request keep the usual limit.
    """

    @blueprint.url_value_preprocessor
    def raise_limit(endpoint: str | None, _values: Any) -> None:
        if endpoint == f"{blueprint.name}.{view_name}" and mimetype in (None, request.mimetype):
            request.max_content_length = most_bytes
