"""Admins' API routes for starting, reading and stopping a node's self-test."""

from apiflask import Schema
from marshmallow import fields

from bookables.models.self_tests import Outcome, Stage
from bookables.services.base import permissions
from bookables.services.hardware import catalog
from bookables.services.resources import self_test_results, self_tests
from bookables.services.resources.self_test_results import Overview
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import Json, Time, number
from bookables.web.base.security import actor

blueprint = api_blueprint("selftests", permissions.require_admin)


class SelfTestRequest(Schema):
    card_ids = fields.List(number(), metadata={"description": "Default: every idle card."})


class SelfTestResult(Schema):
    """The result of one profile, or of a card as a whole if it has no profile."""

    card_id = fields.Integer(attribute="card.id")
    profile = fields.String(allow_none=True)
    slot = fields.Integer(allow_none=True)
    outcome = fields.Enum(Outcome, by_value=True)
    stage = fields.Enum(
        Stage, by_value=True, allow_none=True, metadata={"description": "Under way, or failed."}
    )
    failure = fields.String(allow_none=True, metadata={"description": "The failure's name."})
    reason = fields.String(allow_none=True)
    seconds = fields.Dict(fields.String(), fields.Float())
    seen_as = fields.String(allow_none=True, metadata={"description": "PCI ids in the guest."})


class NodeFinding(Schema):
    subject = fields.String()
    text = fields.String()
    fix = fields.String()


class SelfTestRun(Schema):
    started_at = Time(attribute="test.started_at")
    finished_at = Time(attribute="test.finished_at", allow_none=True)
    stopped = fields.Boolean(attribute="test.stopped")
    outcome = fields.Enum(Outcome, by_value=True)
    results = fields.List(fields.Nested(SelfTestResult), attribute="rows")
    findings = fields.List(fields.Nested(NodeFinding))


class TestableCard(Schema):
    """What a self-test that started now would do with a card."""

    card_id = fields.Integer(attribute="card.id")
    profiles = fields.List(fields.String())
    why_skipped = fields.String(allow_none=True)


class LastPass(Schema):
    card_id = fields.Integer()
    profile = fields.String()
    at = Time()


class SelfTests(Schema):
    latest = fields.Nested(SelfTestRun, allow_none=True)
    cards = fields.List(fields.Nested(TestableCard), attribute="candidates")
    last_passed = fields.List(fields.Nested(LastPass), attribute="passes")
    caveat = fields.String(allow_none=True, metadata={"description": "What is only simulated."})


@blueprint.get("/nodes/<id:node_id>/self-test")
@blueprint.output(SelfTests)
def get_self_test(node_id: int) -> Overview:
    """Read a node's latest self-test, and when each profile last passed"""
    return self_test_results.overview(catalog.get_node(actor(), node_id))


@blueprint.post("/nodes/<id:node_id>/self-test")
@blueprint.input(SelfTestRequest)
@blueprint.output(SelfTests, status_code=202)
def start_self_test(node_id: int, json_data: Json) -> Overview:
    """Start a self-test of a node's idle cards"""
    node = catalog.get_node(actor(), node_id)
    self_tests.start(actor(), node, json_data.get("card_ids"))
    return self_test_results.overview(node)


@blueprint.post("/nodes/<id:node_id>/self-test/stop")
@blueprint.output(SelfTests, status_code=202)
def stop_self_test(node_id: int) -> Overview:
    """Stop a node's self-test. The card under test is still cleaned up."""
    node = catalog.get_node(actor(), node_id)
    self_tests.stop(actor(), node)
    return self_test_results.overview(node)
