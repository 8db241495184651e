"""The search that the share list field calls while someone types."""

from flask import Blueprint, render_template, request

from bookables.services.people import share_lists
from bookables.web.base.security import actor

blueprint = Blueprint("share_picker", __name__)


@blueprint.get("/shares/search")
def search() -> str:
    text = request.args.get("share_search", "").strip()
    found = [
        (kind, name, share_lists.share_label(kind, name), detail)
        for kind, name, detail in share_lists.search(actor(), text)
    ]
    return render_template("people/share_matches.html", matches=found, text=text)
