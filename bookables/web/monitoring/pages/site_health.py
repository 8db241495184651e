"""The health checks, the Prometheus metrics and the banner that reports outages."""

from flask import Blueprint, Response, abort, render_template, request
from flask.typing import ResponseReturnValue

from bookables.services.monitoring import prometheus, site_health
from bookables.services.people import credentials

blueprint = Blueprint("status", __name__)


@blueprint.get("/healthz")
def healthz() -> ResponseReturnValue:
    """Answers 200 as long as pages can be served, and lists any other parts that are down."""
    down = sorted({problem.part for problem in site_health.problems()})
    return {"status": "degraded" if down else "ok", "down": down}


@blueprint.get("/readyz")
def readyz() -> ResponseReturnValue:
    """Answers 503 if a part of the site is down. An unreachable node does not count."""
    down = sorted({problem.part for problem in site_health.problems()} - {"libvirt"})
    return {"down": down}, 503 if down else 200


@blueprint.get("/metrics", endpoint="prometheus")
def serve_metrics() -> Response:
    user = credentials.user_of_token((request.authorization and request.authorization.token) or "")
    if user is None:
        abort(401)
    return Response(prometheus.exposition(user), content_type="text/plain; version=0.0.4")


@blueprint.get("/status/banner")
def banner() -> str:
    """Returns the outage banner and the unread count, for pages that do not refresh whole."""
    return render_template("monitoring/page_status.html")
