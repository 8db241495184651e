"""A person's own limits, password, time zone, mail and API tokens."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_login import login_user
from wtforms import BooleanField, PasswordField, SelectChoice, SelectField
from wtforms.validators import EqualTo

from bookables.core.wallclock import say_minutes
from bookables.errors import TooManyAttempts
from bookables.models.deliveries import Topic
from bookables.models.people import ApiToken
from bookables.services.base import outbox, site
from bookables.services.notifications import mail
from bookables.services.people import campus_servers, credentials, users
from bookables.services.priorities import effective_rules
from bookables.web.forms import REQUIRED, Form, TextField
from bookables.web.security import Visitor, actor
from bookables.web.tables import Column, Table

blueprint = Blueprint("account", __name__, url_prefix="/account")


class ZoneForm(Form):
    timezone = SelectField("Time zone", description="Every page shows its times in this zone.")


class PasswordForm(Form):
    current = PasswordField("Current password", [REQUIRED])
    password = PasswordField("New password", [REQUIRED], description="At least 10 characters.")
    again = PasswordField("New password, again", [EqualTo("password", "The two differ.")])


class MailForm(Form):
    confirmation = BooleanField("A booking is confirmed, or someone else changes or cancels it")
    reminder = BooleanField("A booking starts soon")
    displacement = BooleanField("A booking loses its seat")
    restoration = BooleanField("A displaced or waiting booking gets a seat")
    failure = BooleanField("A desktop is late or cannot start")
    fault = BooleanField("A card, a host or a part of the site has a fault")
    other = BooleanField("Anything else reaches my inbox")
    reminder_minutes = SelectField(
        "Remind me",
        coerce=int,
        choices=[SelectChoice(str(m), f"{say_minutes(m)} before") for m in outbox.REMINDER_MINUTES],
    )


class TokenForm(Form):
    label = TextField(
        "What is the new token for?",
        [REQUIRED],
        description="Scripts send it to the API as “Authorization: Bearer TOKEN”.",
    )


@blueprint.get("/limits")
def limits() -> str:
    return render_template("account/limits.html", limits=effective_rules.limits_of(actor()))


@blueprint.route("", methods=["GET", "POST"])
def edit() -> ResponseReturnValue:
    form = ZoneForm(timezone=actor().timezone or "")
    default = SelectChoice("", f"The site's: {site.get_site().timezone}")
    form.timezone.choices = [default, *map(SelectChoice, sorted(site.zone_names()))]
    if form.validate_on_submit():
        users.set_timezone(actor(), form.timezone.data or None)
        flash("Saved your time zone.", "success")
        return redirect(request.path, 303)
    return render_template("account/edit.html", form=form), form.status


@blueprint.route("/password", methods=["GET", "POST"])
def password() -> ResponseReturnValue:
    form, user = PasswordForm(), actor()
    if form.validate_on_submit():
        with form.showing_errors():
            try:
                current, new = form.current.data or "", form.password.data or ""
                credentials.change_password(user, current, new, request.remote_addr or "")
            except TooManyAttempts as error:
                form.blame("current", str(error))
            else:
                login_user(Visitor(user, credentials.open_session(user)))
                flash("Changed your password, and signed you out elsewhere.", "success")
                return redirect(request.path, 303)
    return render_template("account/password.html", form=form), form.status


@blueprint.route("/mail", methods=["GET", "POST"])
def mail_choices() -> ResponseReturnValue:
    user = actor()
    chosen = dict.fromkeys(mail.topics_of(user), True)
    form = MailForm(data=chosen, reminder_minutes=user.reminder_minutes)
    if form.validate_on_submit():
        # Only admins are asked about faults.
        topics = [t for t in Topic if form[t].data or (t is Topic.FAULT and not user.is_admin)]
        mail.set_preferences(user, topics, form.reminder_minutes.data)
        flash("Saved your choices.", "success")
        return redirect(request.path, 303)
    is_on = campus_servers.load(campus_servers.Mail).enabled
    return render_template("account/mail.html", form=form, is_on=is_on), form.status


@blueprint.route("/tokens", methods=["GET", "POST"])
def tokens() -> ResponseReturnValue:
    form, made = TokenForm(), None
    if form.validate_on_submit():
        with form.showing_errors():
            (made,) = credentials.create_tokens(actor(), [actor().username], form.label.data or "")
            form = TokenForm(formdata=None)
    columns = [
        Column("label", "For", lambda t: t.label or "Made on the command line", ApiToken.label),
        Column("created", "Created", lambda token: token.created_at, ApiToken.created_at, "moment"),
    ]
    query = credentials.tokens_of(actor())
    table = Table("tokens", query, columns, "-created", [ApiToken.label], tiebreak=ApiToken.id)
    return table.respond("account/tokens.html", form.status, form=form, made=made)


@blueprint.post("/tokens/<id:token_id>/revoke")
def revoke(token_id: int) -> ResponseReturnValue:
    credentials.revoke_token(actor(), token_id)
    flash("Revoked the token.", "success")
    return redirect(url_for(".tokens"), 303)
