"""Pages for a person's own limits, time zone, language, password and API tokens."""

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_login import login_user
from wtforms import PasswordField, SelectChoice, SelectField

from bookables.core.i18n import _, lazy_gettext, pgettext
from bookables.errors import TooManyAttempts
from bookables.models.people import ApiToken
from bookables.services.base import site
from bookables.services.people import credentials, users
from bookables.services.priorities import effective_rules
from bookables.web.base import shared_blueprints
from bookables.web.base.forms import REQUIRED, Form, TextField
from bookables.web.base.security import SignedInUser, actor
from bookables.web.base.tables import Column, Table
from bookables.web.people.forms import NewPasswordForm

blueprint = shared_blueprints.ACCOUNT_PAGES


class ZoneForm(Form):
    timezone = SelectField(
        lazy_gettext("Time zone"),
        description=lazy_gettext("Every page shows its times in this zone."),
    )


class PasswordForm(NewPasswordForm):
    current = PasswordField(lazy_gettext("Current password"), [REQUIRED])


class TokenForm(Form):
    label = TextField(
        lazy_gettext("What is the new token for?"),
        [REQUIRED],
        description=lazy_gettext("Scripts send it to the API as “Authorization: Bearer TOKEN”."),
    )


@blueprint.get("/limits")
def limits() -> str:
    return render_template("people/account/limits.html", limits=effective_rules.limits_of(actor()))


@blueprint.route("", methods=["GET", "POST"])
def edit() -> ResponseReturnValue:
    form = ZoneForm(timezone=actor().timezone or "")
    default = SelectChoice("", _("The site's: %(zone)s", zone=site.get_site().timezone))
    form.timezone.choices = [default, *map(SelectChoice, sorted(site.zone_names()))]
    if form.validate_on_submit():
        users.set_timezone(actor(), form.timezone.data or None)
        flash(_("Saved your time zone."), "success")
        return redirect(request.path, 303)
    return render_template("people/account/edit.html", form=form), form.status


@blueprint.route("/password", methods=["GET", "POST"])
def password() -> ResponseReturnValue:
    form, user = PasswordForm(), actor()
    if form.validate_on_submit():
        with form.showing_errors():
            try:
                current, new = form.current.data or "", form.password.data or ""
                credentials.change_password(user, current, new, request.remote_addr or "")
            except TooManyAttempts as error:
                form.add_error("current", str(error))
            else:
                login_user(SignedInUser(user, credentials.open_session(user)))
                flash(_("Changed your password, and signed you out elsewhere."), "success")
                return redirect(request.path, 303)
    return render_template("people/account/password.html", form=form), form.status


@blueprint.route("/tokens", methods=["GET", "POST"])
def tokens() -> ResponseReturnValue:
    form, made = TokenForm(), None
    if form.validate_on_submit():
        with form.showing_errors():
            (made,) = credentials.create_tokens(actor(), [actor().username], form.label.data or "")
            form = TokenForm(formdata=None)
    columns = [
        Column(
            "label",
            pgettext("token", "For"),
            lambda t: t.label or _("Made on the command line"),
            ApiToken.label,
        ),
        Column(
            "created", _("Created"), lambda token: token.created_at, ApiToken.created_at, "moment"
        ),
    ]
    query = credentials.tokens_of(actor())
    table = Table("tokens", query, columns, "-created", [ApiToken.label], tiebreak=ApiToken.id)
    return table.respond("people/account/tokens.html", form.status, form=form, made=made)


@blueprint.post("/tokens/<id:token_id>/revoke")
def revoke(token_id: int) -> ResponseReturnValue:
    credentials.revoke_token(actor(), token_id)
    flash(_("Revoked the token."), "success")
    return redirect(url_for(".tokens"), 303)
