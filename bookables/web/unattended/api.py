"""API routes for a booking's command, its exit status and its output."""

from apiflask import Schema
from marshmallow import ValidationError, fields

from bookables.core.command_text import normalize_command
from bookables.models.command_runs import RunState
from bookables.services.base import wording
from bookables.services.bookings import commands
from bookables.services.bookings.commands import CommandStatus
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import Json, Time
from bookables.web.base.formatting import zone
from bookables.web.base.security import actor

blueprint = shared_blueprints.BOOKINGS_API


class Command(Schema):
    command = fields.String()
    state = fields.Enum(RunState, by_value=True)
    started_at = Time(attribute="run.started_at", allow_none=True)
    ended_at = Time(attribute="run.ended_at", allow_none=True)
    exit_status = fields.Integer(attribute="run.exit_status", allow_none=True)
    output = fields.String(attribute="run.output")
    cause = fields.Function(
        lambda status: status.run.cause and wording.word(status.run.cause, zone()),
        allow_none=True,
        metadata={"type": "string", "description": "Why there is no exit status, or no news."},
    )


def _require_text(command: str) -> None:
    if normalize_command(command) is None:
        raise ValidationError("This cannot be empty.")


class NewCommand(Schema):
    command = fields.String(required=True, validate=_require_text)


@blueprint.get("/bookings/<id:booking_id>/command")
@blueprint.output(Command)
def get_command(booking_id: int) -> CommandStatus:
    """Read a booking's command, with its exit status and the end of its output"""
    return commands.get_status(actor(), booking_id)


@blueprint.put("/bookings/<id:booking_id>/command")
@blueprint.input(NewCommand)
@blueprint.output(Command)
def set_command(booking_id: int, json_data: Json) -> CommandStatus:
    """Set the command of a booking that has not begun"""
    commands.change(actor(), booking_id, json_data["command"])
    return commands.get_status(actor(), booking_id)


@blueprint.delete("/bookings/<id:booking_id>/command")
@blueprint.output({}, 204)
def remove_command(booking_id: int) -> str:
    """Remove the command of a booking that has not begun"""
    commands.change(actor(), booking_id, None)
    return ""
