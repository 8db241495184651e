"""Admins' buttons for starting and stopping a node's self-test."""

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from bookables.services.hardware import catalog
from bookables.services.resources import self_tests
from bookables.web.base.forms import flashing_errors
from bookables.web.base.guards import admins_only
from bookables.web.base.security import actor

blueprint = Blueprint("self_tests", __name__, url_prefix="/admin/hypervisors/<id:node_id>")
blueprint.before_request(admins_only)


@blueprint.post("/self-test")
def start(node_id: int) -> ResponseReturnValue:
    node = catalog.get_node(actor(), node_id)
    asked_about = request.form.get("cards", "").split()
    with flashing_errors():
        self_tests.start(actor(), node, [c.id for c in node.cards if str(c.id) in asked_about])
        return redirect(url_for("resources.node", node_id=node_id, _anchor="self-test"), 303)
    return redirect(url_for("resources.node", node_id=node_id), 303)


@blueprint.post("/self-test/stop")
def stop(node_id: int) -> ResponseReturnValue:
    node = catalog.get_node(actor(), node_id)
    with flashing_errors():
        self_tests.stop(actor(), node)
        return redirect(url_for("resources.node", node_id=node_id, _anchor="self-test"), 303)
    return redirect(url_for("resources.node", node_id=node_id), 303)
