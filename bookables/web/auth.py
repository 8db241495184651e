from flask import Blueprint, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user, login_user
from wtforms import PasswordField

from bookables.errors import TooManyAttempts
from bookables.services import accounts, people
from bookables.web.forms import REQUIRED, Form, TextField, local_path
from bookables.web.security import Visitor

blueprint = Blueprint("auth", __name__)


class SignInForm(Form):
    username = TextField("Username", [REQUIRED])
    password = PasswordField("Password", [REQUIRED])


@blueprint.route("/login", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    onward = redirect(local_path(request.args.get("next")) or url_for("desktops.mine"), 303)
    if request.method == "GET" and current_user.is_authenticated:
        return onward
    form, status = SignInForm(), None
    if form.validate_on_submit():
        username, address = form.username.data or "", request.remote_addr or ""
        try:
            if secret := accounts.sign_in(username, form.password.data or "", address):
                session.clear()
                login_user(Visitor(people.get_user(username), secret))
                return onward
            form.blame("password", "The username or the password is wrong.")
        except TooManyAttempts as error:
            form.blame("password", str(error))
            status = 429
    page = render_template("sign_in.html", form=form, has_admin=people.has_admin())
    return page, status or form.status


@blueprint.post("/logout")
def sign_out() -> ResponseReturnValue:
    accounts.sign_out(current_user.secret)
    session.clear()
    return redirect(url_for("auth.sign_in"), 303)
