"""The public pages on which someone asks for a link, and chooses a password with one."""

from contextlib import suppress

from flask import Blueprint, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user
from flask_wtf.csrf import CSRFError
from wtforms import HiddenField

from bookables.core.i18n import _, lazy_gettext
from bookables.errors import NotFound, TooManyAttempts
from bookables.models.password_links import LinkKind
from bookables.services.base import outbox
from bookables.services.people import credentials, forgotten_passwords, password_links
from bookables.web.base.forms import REQUIRED, Form, TextField
from bookables.web.base.languages import COOKIE, browser_language
from bookables.web.people.forms import NewPasswordForm
from bookables.web.people.pages import sign_in
from bookables.web.people.pages.language import remember_in_cookie

blueprint = Blueprint("passwords", __name__)

_LINK_KEY = "password_link"
# This holds the page to go on to, such as a class's join link, while the person reads their mail.
_WANTED_PAGE_KEY = "after_password"
_LONGEST_SECRET = 100


class ForgotForm(Form):
    account = TextField(lazy_gettext("Username or e-mail address"), [REQUIRED])


class ChooseForm(NewPasswordForm):
    # The form names its own link, since another tab may have opened someone else's.
    secret = HiddenField()


@blueprint.route("/password/forgot", methods=["GET", "POST"])
def forgot() -> ResponseReturnValue:
    form, wanted = ForgotForm(), sign_in.wanted_page() or None
    if form.validate_on_submit():
        with form.showing_errors():
            forgotten_passwords.ask(form.account.data or "", request.remote_addr or "")
            if wanted:
                session[_WANTED_PAGE_KEY] = wanted
            return redirect(url_for(".forgot", asked=1, next=wanted), 303)
    context = {"form": form, "has_mail": outbox.mail_is_on(), "asked": "asked" in request.args}
    return render_template("people/passwords/forgot.html", **context), form.status


@blueprint.route(password_links.PATH, methods=["GET", "POST"])
@blueprint.get(f"{password_links.PATH}/<secret>")
def choose(secret: str | None = None) -> ResponseReturnValue:
    """Only posting the form uses a link up, so a mail scanner's visit does no harm."""
    if secret is not None:
        return _take_out_of_address(secret[:_LONGEST_SECRET])
    form = ChooseForm(secret=session.get(_LINK_KEY))
    if not (secret := form.secret.data):
        return redirect(url_for("desktops.mine" if current_user.is_authenticated else ".forgot"))
    try:
        link = password_links.get(secret)
        if form.validate_on_submit():
            with form.showing_errors():
                user = password_links.choose_password(secret, form.password.data or "")
                return _start_session(credentials.open_session(user))
    except NotFound:
        if form.validate_on_submit() and (signed_in := _sign_in_as_typed(form)):
            return _start_session(signed_in)
        return render_template("people/passwords/dead_link.html", has_mail=outbox.mail_is_on()), 410
    context = {"form": form, "user": link.user, "invited": link.kind is LinkKind.INVITATION}
    return render_template("people/passwords/choose.html", **context), form.status


@blueprint.errorhandler(CSRFError)
def _show_afresh(_error: CSRFError) -> ResponseReturnValue:
    """The usual page for a stale form needs someone who is signed in."""
    flash(_("This page was out of date. Try again."), "warning")
    return redirect(request.script_root + request.full_path.rstrip("?"), 303)


def _take_out_of_address(secret: str) -> ResponseReturnValue:
    """Moves the secret to the session, so that it is not the Referer of the page's files."""
    session[_LINK_KEY] = secret
    response = redirect(url_for(".choose"))
    asked = browser_language(request.headers.get("Accept-Language"), default="")
    if not (request.cookies.get(COOKIE) or asked):
        with suppress(NotFound):
            remember_in_cookie(response, password_links.get(secret).user.mail_language)
    return response


def _sign_in_as_typed(form: ChooseForm) -> str | None:
    """Serves the second press of a double click, whose first has used the link up."""
    username, address = request.form.get("username", ""), request.remote_addr or ""
    with suppress(TooManyAttempts):
        return credentials.sign_in(username, form.password.data or "", address)
    return None


def _start_session(secret: str) -> ResponseReturnValue:
    wanted = session.get(_WANTED_PAGE_KEY)
    sign_in.replace_session(secret)
    name = current_user.user.username
    saved = _("Your password is saved. Next time, sign in as %(username)s.", username=name)
    flash(saved, "success")
    return sign_in.redirect_after_sign_in(wanted)
