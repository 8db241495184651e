"""The page on which a person chooses what they get mail about."""

from flask import flash, redirect, render_template, request
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, SelectChoice, SelectField

from bookables.core.i18n import _, lazy_gettext
from bookables.core.wallclock import format_minutes
from bookables.models.deliveries import Topic
from bookables.services.base import outbox
from bookables.services.notifications import mail
from bookables.services.people import campus_servers
from bookables.web.base import shared_blueprints
from bookables.web.base.forms import Form
from bookables.web.base.security import actor

blueprint = shared_blueprints.ACCOUNT_PAGES


class MailForm(Form):
    confirmation = BooleanField(
        lazy_gettext("A booking is confirmed, or someone else changes or cancels it")
    )
    reminder = BooleanField(lazy_gettext("A booking starts soon"))
    displacement = BooleanField(lazy_gettext("A booking loses its seat"))
    restoration = BooleanField(lazy_gettext("A displaced or waiting booking gets a seat"))
    failure = BooleanField(lazy_gettext("A desktop is late or cannot start"))
    fault = BooleanField(lazy_gettext("A card, a node or a part of the site has a fault"))
    other = BooleanField(lazy_gettext("Anything else reaches my inbox"))
    reminder_minutes = SelectField(lazy_gettext("Remind me"), coerce=int)


@blueprint.route("/mail", methods=["GET", "POST"])
def mail_choices() -> ResponseReturnValue:
    user = actor()
    chosen = dict.fromkeys(mail.topics_of(user), True)
    form = MailForm(data=chosen, reminder_minutes=user.reminder_minutes)
    form.reminder_minutes.choices = [
        SelectChoice(str(minutes), _("%(length)s before", length=format_minutes(minutes)))
        for minutes in outbox.REMINDER_MINUTES
    ]
    if form.validate_on_submit():
        # Only admins see the box for faults, so for everyone else that topic stays on.
        topics = [t for t in Topic if form[t].data or (t is Topic.FAULT and not user.is_admin)]
        mail.set_preferences(user, topics, form.reminder_minutes.data)
        flash(_("Saved your choices."), "success")
        return redirect(request.path, 303)
    is_on = campus_servers.load(campus_servers.Mail).enabled
    return render_template("notifications/mail_choices.html", form=form, is_on=is_on), form.status
