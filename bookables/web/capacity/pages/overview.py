"""The admins' Capacity page, which shows either the Utilization tab or the Fleets tab."""

import re

from flask import abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from bookables.web.base import shared_blueprints
from bookables.web.monitoring import utilization_tab
from bookables.web.resources import fleets_tab

blueprint = shared_blueprints.CAPACITY_PAGES


@blueprint.get("/utilization")
def to_utilization() -> ResponseReturnValue:
    return redirect(url_for(".show"))


@blueprint.get("/fleets")
def to_fleets() -> ResponseReturnValue:
    return redirect(url_for(".show", tab="fleets"))


@blueprint.get("/admin/capacity")
def show() -> ResponseReturnValue:
    """Shows the tab that the URL names: "utilization", "fleets" or "fleets/ID"."""
    tab = request.args.get("tab") or "utilization"
    if tab == "utilization":
        return utilization_tab.respond()
    if tab == "fleets":
        return fleets_tab.all_fleets()
    found = re.fullmatch(r"fleets/([0-9]{1,9})", tab) or abort(404)
    return fleets_tab.one_fleet(int(found[1]))
