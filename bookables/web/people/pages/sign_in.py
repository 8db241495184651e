"""Pages for signing in, by password or through OpenID Connect, and for signing out."""

from flask import Blueprint, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user, login_user
from wtforms import PasswordField

from bookables.db import stop_reading
from bookables.errors import BookablesError, Forbidden, TooManyAttempts, Unreachable
from bookables.services.people import campus_accounts, campus_servers, credentials, users
from bookables.web.base.error_responses import status_of
from bookables.web.base.forms import REQUIRED, Form, TextField, local_path
from bookables.web.base.security import SignedInUser

blueprint = Blueprint("auth", __name__)


class SignInForm(Form):
    username = TextField("Username", [REQUIRED])
    password = PasswordField("Password", [REQUIRED])


@blueprint.route("/login", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    if request.method == "GET" and current_user.is_authenticated:
        return _redirect_after_sign_in(request.args.get("next"))
    form, status = SignInForm(), None
    if form.validate_on_submit():
        username, address = form.username.data or "", request.remote_addr or ""
        try:
            if secret := credentials.sign_in(username, form.password.data or "", address):
                return _start_session(secret, request.args.get("next"))
            form.add_error("password", "The username or the password is wrong.")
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
        address, pending = openid.begin(_provider(), url_for(".come_back", _external=True))
    except (Unreachable, Forbidden) as error:
        return _refusal_page(error)
    session["openid"] = pending | {"next": request.args.get("next", "")[:1000]}
    return redirect(address)


@blueprint.get("/sso/callback")
def come_back() -> ResponseReturnValue:
    """Finishes a sign-in when the OpenID provider sends the person back."""
    from bookables.services.people import openid

    pending = session.pop("openid", {})
    try:
        user = campus_accounts.sync_account(openid.finish(_provider(), pending, request.args))
    except (Unreachable, Forbidden) as error:
        return _refusal_page(error)
    return _start_session(credentials.open_session(user), pending["next"])


@blueprint.post("/logout")
def sign_out() -> ResponseReturnValue:
    credentials.sign_out(current_user.secret)
    session.clear()
    return redirect(url_for("auth.sign_in"), 303)


def _provider() -> campus_servers.Oidc:
    provider = campus_servers.load(campus_servers.Oidc)
    stop_reading()
    if not provider.enabled:
        raise Forbidden("This site does not use a campus sign-in service.")
    return provider


def _start_session(secret: str, target: str | None) -> ResponseReturnValue:
    session.clear()
    if user := credentials.user_of_session(secret):
        login_user(SignedInUser(user, secret))
    return _redirect_after_sign_in(target)


def _redirect_after_sign_in(target: str | None) -> ResponseReturnValue:
    return redirect(local_path(target) or url_for("desktops.mine"), 303)


def _refusal_page(error: BookablesError) -> ResponseReturnValue:
    form = SignInForm()
    form.add_error(None, str(error))
    return _sign_in_page(form), status_of(error)


def _sign_in_page(form: SignInForm) -> str:
    provider = campus_servers.load(campus_servers.Oidc)
    label = provider.label if provider.enabled else None
    return render_template(
        "people/sign_in.html", form=form, has_admin=users.has_admin(), provider=label
    )
