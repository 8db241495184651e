"""The two API routes that node agents call. They take an agent's secret, never a user's token."""

from apiflask import APIBlueprint, Schema
from flask import abort, request
from marshmallow import fields, validate

from bookables.core import max_lengths
from bookables.services.resources import join_tokens
from bookables.web.base.api_schemas import Flag, Json, text

LARGEST_BODY = 64 * 1024
MOST_CARDS = 64

blueprint = APIBlueprint("api_agents", __name__, tag="Agents")


def _optional_count(most: int) -> fields.Integer:
    return fields.Integer(strict=True, allow_none=True, validate=validate.Range(0, most))


class ReportedCard(Schema):
    model = text(max_lengths.EXTERNAL_NAME, allow_none=True)
    vram_mib = _optional_count(2**24)
    simulated = Flag()
    problem = text(500, allow_none=True)
    utilisation_percent = _optional_count(100)
    celsius = _optional_count(255)
    uncorrected_errors = _optional_count(2**63)


class HostReport(Schema):
    gpus = fields.List(
        fields.Nested(ReportedCard),
        required=True,
        allow_none=True,
        validate=validate.Length(max=MOST_CARDS),
        metadata={"description": "One for each card. Null if they cannot be read."},
    )
    cpus = _optional_count(2**16)
    memory_mib = _optional_count(2**31 - 1)
    system = text(max_lengths.EXTERNAL_NAME, allow_none=True)
    software = text(max_lengths.EXTERNAL_NAME, allow_none=True)
    problem = text(500, allow_none=True)


class Joining(Schema):
    name = text(max_lengths.NAME, required=True)
    fleet = text(max_lengths.NAME, required=True)
    address = text(max_lengths.ADDRESS, required=True)
    report = fields.Nested(HostReport, required=True)


class Credential(Schema):
    id = fields.Integer()
    credential = fields.String()


class Heartbeat(Schema):
    interval = fields.Integer(
        strict=True,
        required=True,
        validate=validate.Range(1, join_tokens.LONGEST_HEARTBEAT_SECONDS),
    )
    report = fields.Nested(HostReport, required=True)


def _bearer_token() -> str:
    given = request.authorization
    return given.token or "" if given and given.type == "bearer" else ""


@blueprint.before_request
def check_secret() -> None:
    """Refuses an unknown token before the body is read, and before the write lock is taken."""
    find = join_tokens.find_token if request.endpoint == "api_agents.join" else join_tokens.agent_of
    if find(_bearer_token()) is None:
        abort(401)
    request.max_content_length = LARGEST_BODY


@blueprint.post("/agents")
@blueprint.input(Joining)
@blueprint.output(Credential, 201)
def join(json_data: Json) -> join_tokens.AgentCredential:
    """Join a fleet. The bearer token is a join token."""
    json_data["report"] = join_tokens.report_from(json_data["report"])
    return join_tokens.join(_bearer_token(), source=request.remote_addr or "", **json_data)


@blueprint.post("/agents/<id:agent_id>/heartbeat")
@blueprint.input(Heartbeat)
@blueprint.output({}, 204)
def heartbeat(agent_id: int, json_data: Json) -> str:
    """Report a node's inventory and health. The bearer token is its credential."""
    report = join_tokens.report_from(json_data["report"])
    join_tokens.record_heartbeat(_bearer_token(), agent_id, json_data["interval"], report)
    return ""
