from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from bookables.services import health

blueprint = Blueprint("status", __name__)


@blueprint.get("/healthz")
def healthz() -> ResponseReturnValue:
    """200 while pages can be served, even if some other part is down."""
    down = sorted({problem.part for problem in health.problems()})
    return {"status": "degraded" if down else "ok", "down": down}


@blueprint.get("/status/banner")
def banner() -> str:
    return render_template("parts/banner.html")
