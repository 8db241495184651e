"""Turns errors into an error page, or into a problem document for the API."""

import json
import logging
from collections.abc import Iterator
from typing import Any

from apiflask import HTTPError
from flask import Flask, Response, render_template, request
from sqlalchemy.exc import OperationalError
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.http import HTTP_STATUS_CODES

from bookables import errors
from bookables.core.i18n import N_, _, format_number, translate
from bookables.db import db
from bookables.web.base.security import is_api

log = logging.getLogger(__name__)

STATUSES = {
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Refused: 409,
    errors.Invalid: 422,
    errors.BadFile: 422,
    errors.TooManyAttempts: 429,
    errors.TooManyCostlyRequests: 429,
}
_CODES = {
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    422: "invalid",
    429: "too_many_requests",
    503: "unavailable",
}
_MESSAGES = {
    401: "Send a valid token, as `Authorization: Bearer TOKEN`.",
    404: N_("There is nothing at this address."),
    500: N_("Something went wrong on our side. The server's log has the details."),
}

# These are the standard names of the statuses that a page can have, marked for translation.
_TITLES = {
    400: N_("Bad Request"),
    403: N_("Forbidden"),
    404: N_("Not Found"),
    405: N_("Method Not Allowed"),
    409: N_("Conflict"),
    413: N_("Request Entity Too Large"),
    422: N_("Unprocessable Entity"),
    429: N_("Too Many Requests"),
    500: N_("Internal Server Error"),
    503: N_("Service Unavailable"),
}


def status_of(error: errors.BookablesError) -> int:
    """Returns the HTTP status for an error. Any error not in `STATUSES` counts as an outage."""
    return next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 503)


def install(app: Flask) -> None:
    app.register_error_handler(errors.BookablesError, response_for)
    app.register_error_handler(HTTPError, _api_framework_error)
    app.register_error_handler(HTTPException, _http_error)
    app.register_error_handler(OperationalError, _database_error)
    app.log_exception = _log_crash  # type: ignore[method-assign]


def _log_crash(exc_info: Any) -> None:
    """Logs an unhandled exception.

    This replaces Flask's log line, which has the whole path, and so a calendar feed's secret.
    """
    path = request.url_rule if "secret" in (request.view_args or ()) else request.path
    log.error("%s %s failed", request.method, path, exc_info=exc_info)


def response_for(error: errors.BookablesError, **extra: Any) -> Response:
    """Returns the error's page, or its problem document with the `extra` fields added."""
    if isinstance(error, errors.Invalid):
        extra["fields"] = error.fields
    if isinstance(error, errors.Refused):
        extra["code"] = error.refusal.code
        times = [{"start": s.start.isoformat(), "end": s.end.isoformat()} for s in error.times]
        extra |= {"times": times, "profiles": list(error.profiles)}
        if times:
            extra["nearest"] = times[0]
        if error.refusal.displaces:
            extra["displaces"] = error.refusal.displaces
    response = _respond(status_of(error), str(error), **extra)
    if isinstance(error, errors.TooManyCostlyRequests):
        response.headers["Retry-After"] = "2"
    return response


def _api_framework_error(error: HTTPError) -> Response:
    if error.status_code == 422:
        return response_for(errors.Invalid(dict(_field_problems(error.detail))))
    return _respond(error.status_code, _MESSAGES.get(error.status_code) or str(error.message))


def _field_problems(detail: Any, name: str = "body") -> Iterator[tuple[str, str]]:
    """Flattens Marshmallow's nested errors into pairs of a field's name and a message."""
    if not isinstance(detail, dict):
        yield name, " ".join(map(str, detail))
        return
    for key, inner in detail.items():
        unnamed = key in ("json", "query", "_schema") or isinstance(key, int)
        yield from _field_problems(inner, name if unnamed else key)


def _http_error(error: HTTPException) -> Response:
    status = error.code or 500
    if status == 500 and is_api() and _has_unreadable_json():
        status = 400
    if status == 400 and is_api():
        return _respond(422, "The request's body is not valid JSON.")
    message = _MESSAGES.get(status) or error.description or ""
    if message == RequestEntityTooLarge.description:
        message = _(
            "The request is larger than %(most)s bytes.",
            most=format_number(request.max_content_length or 0),
        )
    response = _respond(status, translate(message))
    response.headers.extend((k, v) for k, v in error.get_headers() if k in ("Allow", "Retry-After"))
    return response


def _has_unreadable_json() -> bool:
    """Tells whether the request's JSON body is what caused a crash.

    APIFlask's parser raises on very deep nesting and very long numbers, instead of refusing them.
    """
    try:
        json.loads((request.is_json and request.get_data()) or "{}")
    except (ValueError, RecursionError):
        return True
    return False


def _database_error(error: OperationalError) -> Response:
    log.error("The database failed: %s", error.orig)
    return _respond(503, _("The database is busy or not answering. Try again shortly."))


def _respond(status: int, detail: str, **extra: Any) -> Response:
    """Rolls the transaction back, and returns an error page or a problem document."""
    db.session.rollback()
    title = HTTP_STATUS_CODES.get(status, "Error")
    if not is_api() and request.accept_mimetypes.best != "application/json":
        return Response(
            render_template(
                "base/error.html", title=translate(_TITLES.get(status, title)), detail=detail
            ),
            status,
        )
    code = _CODES.get(status, "error")
    body = {"type": "about:blank", "title": title, "status": status, "detail": detail, "code": code}
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return Response(json.dumps(body | extra), status, headers, "application/problem+json")
