"""API routes with which a person chooses what they get mail about."""

from apiflask import Schema
from marshmallow import fields

from bookables.models.deliveries import Topic
from bookables.services.notifications import mail
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import Json, number
from bookables.web.base.security import actor

blueprint = shared_blueprints.CALENDARS_API


class MailChoice(Schema):
    topics = fields.List(fields.Enum(Topic, by_value=True))
    reminder_minutes = number()


@blueprint.get("/me/mail")
@blueprint.output(MailChoice)
def get_mail_choice() -> Json:
    """What you get mail about"""
    return _choice()


@blueprint.patch("/me/mail")
@blueprint.input(MailChoice)
@blueprint.output(MailChoice)
def change_mail_choice(json_data: Json) -> Json:
    """Choose what you get mail about"""
    mail.set_preferences(actor(), **_choice() | json_data)
    return _choice()


def _choice() -> Json:
    return {"topics": mail.topics_of(actor()), "reminder_minutes": actor().reminder_minutes}
