"""Pages for signing in, by password or through OpenID Connect, and for signing out."""

from contextlib import suppress
from typing import TypeVar

from flask import Blueprint, current_app, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user, login_user
from flask_wtf.csrf import CSRFError, generate_csrf, validate_csrf
from werkzeug.exceptions import BadRequest
from wtforms import HiddenField, PasswordField, ValidationError

from bookables.core.i18n import _, lazy_gettext, translate
from bookables.db import stop_reading
from bookables.errors import BookablesError, Forbidden, TooManyAttempts, Unreachable
from bookables.services.changes.campus_sign_in import sync_account
from bookables.services.people import campus_servers, credentials, users
from bookables.web.base import unsent_forms
from bookables.web.base.error_responses import status_of
from bookables.web.base.forms import REQUIRED, Form, TextField, local_path
from bookables.web.base.security import SignedInUser, csrf

blueprint = Blueprint("auth", __name__)
Provider = TypeVar("Provider", bound=campus_servers.Provider)

# Signing in or out replaces the session's CSRF token. The sign-in form has a token of its own,
# which is kept, so that a sign-in page in another tab goes on working.
_SIGN_IN_TOKEN = "sign_in_token"


@blueprint.app_template_global()
def sign_in_token() -> str:
    token: str = generate_csrf(token_key=_SIGN_IN_TOKEN)
    return token


class SignInForm(Form):
    class Meta:
        csrf = False

    # This holds a form that was posted after its sender's sign-in had ended.
    unsent = HiddenField()
    username = TextField(lazy_gettext("Username"), [REQUIRED])
    password = PasswordField(lazy_gettext("Password"), [REQUIRED])


@blueprint.route("/login", methods=["GET", "POST"])
@csrf.exempt  # type: ignore[untyped-decorator]
def sign_in() -> ResponseReturnValue:
    if request.method == "GET" and current_user.is_authenticated:
        return redirect_after_sign_in(request.args.get("next"))
    form, status = SignInForm(), None
    if form.is_submitted() and not _has_valid_token():
        form.add_error(None, _("This page was out of date. Enter your password again."))
        return _sign_in_page(form), 400
    if "resume" in request.form:
        if current_user.is_authenticated:
            return redirect_after_sign_in(None)
        form.add_error(None, _("You are not signed in yet."))
    elif form.validate_on_submit():
        username, address = form.username.data or "", request.remote_addr or ""
        try:
            password = form.password.data or ""
            if secret := credentials.sign_in(username, password, address, sync_account):
                return start_session(secret, request.args.get("next"))
            form.add_error("password", _("The username or the password is wrong."))
        except (TooManyAttempts, Unreachable, Forbidden) as error:
            form.add_error("password", str(error))
            status = status_of(error)
    return _sign_in_page(form), status or form.status


@blueprint.get("/sso")
def go_to_provider() -> ResponseReturnValue:
    """Redirects to the OpenID provider.

    The sign-in page links here, since the content security policy lets no form lead to another
    site.
    """
    from bookables.services.people import openid

    try:
        address, pending = openid.begin(
            enabled_provider(campus_servers.Oidc), url_for(".come_back", _external=True)
        )
    except (Unreachable, Forbidden) as error:
        return refusal_page(error)
    session["openid"] = pending | {"next": wanted_page()}
    return redirect(address)


@blueprint.get("/sso/callback")
def come_back() -> ResponseReturnValue:
    """Finishes a sign-in when the OpenID provider sends the person back."""
    from bookables.services.people import openid

    pending = session.pop("openid", {})
    try:
        provider = enabled_provider(campus_servers.Oidc)
        user = sync_account(openid.finish(provider, pending, request.args), provider.limits)
    except (Unreachable, Forbidden) as error:
        return refusal_page(error)
    return start_session(credentials.open_session(user), pending["next"])


@blueprint.post("/logout")
def sign_out() -> ResponseReturnValue:
    credentials.sign_out(current_user.secret)
    _clear_session()
    return redirect(url_for("auth.sign_in"), 303)


def enabled_provider(kind: type[Provider]) -> Provider:
    provider = campus_servers.load(kind)
    stop_reading()
    if not provider.enabled:
        raise Forbidden(_("This site does not use a campus sign-in service."))
    return provider


def _has_valid_token() -> bool:
    for key in (_SIGN_IN_TOKEN, "csrf_token"):
        with suppress(ValidationError):
            validate_csrf(request.form.get("csrf_token"), token_key=key)
            return True
    return False


def _clear_session() -> None:
    for key in session.keys() - {_SIGN_IN_TOKEN}:
        del session[key]


def start_session(secret: str, target: str | None) -> ResponseReturnValue:
    """Signs the browser in, and sends it on to `target` if that is a page of this site."""
    if current_user.is_authenticated and current_user.user is credentials.user_of_session(secret):
        # The person has signed in on another tab, whose open forms need that sign-in to stay.
        credentials.sign_out(secret)
    else:
        replace_session(secret)
    return redirect_after_sign_in(target)


def replace_session(secret: str) -> None:
    """Ends the browser's sign-in, if it has one, and gives it this one."""
    if current_user.is_authenticated:
        credentials.sign_out(current_user.secret)
    _clear_session()
    if user := credentials.user_of_session(secret):
        login_user(SignedInUser(user, secret))


def wanted_page() -> str:
    """Returns the page that sent the visitor to sign in, cut to fit in the session's cookie."""
    return request.args.get("next", "")[:1000]


def redirect_after_sign_in(target: str | None) -> ResponseReturnValue:
    unsent = unsent_forms.UnsentForm.load(request.form.get("unsent", ""))
    if unsent and current_user.is_authenticated:
        return unsent_forms.page(unsent, 200)
    return redirect(local_path(target) or url_for("desktops.mine"), 303)


def refusal_page(error: BookablesError) -> ResponseReturnValue:
    form = SignInForm(formdata=None)
    form.add_error(None, str(error))
    return _sign_in_page(form), status_of(error)


@blueprint.app_errorhandler(unsent_forms.SignInEnded)
def _sign_in_to_send_form(_error: unsent_forms.SignInEnded) -> ResponseReturnValue:
    form = SignInForm(formdata=None, unsent=unsent_forms.UnsentForm.of_request().signed)
    return _sign_in_page(form), 401


@blueprint.app_errorhandler(CSRFError)
def _offer_stale_form_again(_error: CSRFError) -> ResponseReturnValue:
    if unsent_forms.is_from_own_page():
        return unsent_forms.page(unsent_forms.UnsentForm.of_request(), 400)
    stale = BadRequest(_("This page is older than your sign-in. Reload it, and try again."))
    return current_app.handle_http_exception(stale)


def _sign_in_page(form: SignInForm) -> str:
    starts = {
        "auth.go_to_provider": campus_servers.load(campus_servers.Oidc),
        "saml.start": campus_servers.load(campus_servers.Saml),
    }
    # Only the default label has translations. An admin's own words stay as they are.
    labels = {endpoint: translate(p.label) for endpoint, p in starts.items() if p.enabled}
    return render_template(
        "people/sign_in.html", form=form, has_admin=users.has_admin(), providers=labels
    )
