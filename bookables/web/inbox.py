from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from bookables.services import records
from bookables.web.security import actor

blueprint = Blueprint("inbox", __name__, url_prefix="/inbox")


@blueprint.get("")
def show() -> str:
    return render_template("inbox.html", notices=records.inbox(actor()))


@blueprint.post("/read/<id:up_to_id>")
def mark_read(up_to_id: int) -> ResponseReturnValue:
    records.mark_read(actor(), up_to_id)
    return redirect(url_for(".show"), 303)
