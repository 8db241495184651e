"""Pages on which admins and managers manage users, categories and groups."""

from enum import StrEnum
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from bookables.core.i18n import _, current_language
from bookables.core.sharing import Role
from bookables.db import fetch_all
from bookables.models.people import Category, Group, User
from bookables.services.admin import user_deactivation
from bookables.services.base import outbox, permissions
from bookables.services.people import (
    campus_accounts,
    categories_and_groups,
    credentials,
    invitations,
    users,
)
from bookables.services.priorities import effective_rules
from bookables.web.base.forms import flashing_errors
from bookables.web.base.guards import staff_only
from bookables.web.base.reviews import run_after_review, save_after_review
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table, choices
from bookables.web.people.forms import NameForm, UserForm

blueprint = Blueprint("people", __name__, url_prefix="/admin")
blueprint.before_request(staff_only)

CATEGORY_OR_GROUP_PATH = "/<any(categories, groups):kind>"


class AccountState(StrEnum):
    ACTIVE = "active"
    DEACTIVATED = "deactivated"


def _categories() -> list[str]:
    if not actor().is_admin:
        return [actor().category.name]
    return list(fetch_all(select(Category.name).order_by(Category.name)))


def category_filter() -> list[Filter]:
    """Returns the category filter for a table whose query joins `Category`.

    Managers get no filter, since they see only their own category.
    """
    names = {name: name for name in _categories()}
    by_category = Filter("category", _("Category"), lambda name: Category.name == name, names)
    return [by_category] if actor().is_admin else []


@blueprint.get("/people")
def index() -> ResponseReturnValue:
    columns = [
        Column(
            "username",
            _("Username"),
            lambda user: user.username,
            User.username,
            link=lambda user: url_for(".edit", user_id=user.id),
        ),
        Column("name", _("Name"), lambda user: user.name, User.name),
        Column("email", _("E-mail"), lambda user: user.email, User.email),
        Column("role", _("Role"), lambda user: user.role, User.role, "words"),
        Column("category", _("Category"), lambda user: user.category.name, Category.name),
        Column("groups", _("Groups"), lambda user: [g.name for g in user.groups], style="list"),
        Column(
            "state",
            _("State"),
            lambda u: AccountState.ACTIVE if u.active else AccountState.DEACTIVATED,
            User.active,
            "state",
        ),
    ]
    states = choices(AccountState)
    filters = [
        Filter("role", _("Role"), lambda role: User.role == role, choices(Role)),
        *category_filter(),
        Filter("group", _("Group"), lambda name: User.groups.any(Group.name == name)),
        Filter("state", _("State"), lambda state: User.active == (state == "active"), states),
    ]
    query, search = (
        users.visible(actor()).join(User.category),
        [User.username, User.name, User.email],
    )
    table = Table("people", query, columns, "username", search, filters, User.id)
    return table.respond("people/index.html")


@blueprint.route("/people/new", methods=["GET", "POST"])
def create() -> ResponseReturnValue:
    form = UserForm(category=actor().category.name)
    if form.validate_on_submit():
        with form.showing_errors():
            user = users.create_user(actor(), form.draft(form.username.data or ""))
            if not (form.invite.data and user.email and outbox.mail_is_on()):
                return _reset_and_show_password(user)
            only = invitations.Selection(usernames=[user.username])
            invitations.send(actor(), only, current_language.get())
            flash(_("An invitation is on its way to %(address)s.", address=user.email), "success")
            return redirect(url_for(".edit", user_id=user.id), 303)
    context = {"form": form, "categories": _categories(), "has_mail": outbox.mail_is_on()}
    return render_template("people/edit.html", **context), form.status


@blueprint.route("/people/<id:user_id>", methods=["GET", "POST"])
def edit(user_id: int) -> ResponseReturnValue:
    user = users.get_visible(actor(), user_id)
    values = {name: getattr(user, name) for name in ("username", "name", "email", "role")}
    groups = "\n".join(group.name for group in user.groups)
    form = UserForm(data=values, category=user.category.name, groups=groups)
    if form.is_ready_to_save():
        with form.showing_errors():
            draft, question = (
                form.draft(user.username),
                _("Change %(username)s?", username=user.username),
            )
            save_after_review(lambda: users.save_user(actor(), draft), question, _("Save person"))
            flash(_("Saved %(name)s.", name=user.username), "success")
            return redirect(url_for(".edit", user_id=user_id), 303)
    page = render_template(
        "people/edit.html",
        form=form,
        user=user,
        categories=_categories(),
        may_manage=users.may_manage(actor(), user),
        may_set_password=credentials.may_set_password(actor(), user),
        invitation=invitations.of(actor(), user),
        has_mail=outbox.mail_is_on(),
        has_campus=campus_accounts.is_sign_in_enabled(),
        limits=effective_rules.limits_of(user),
    )
    return page, form.status


@blueprint.post("/people/<id:user_id>/password")
def reset_password(user_id: int) -> str:
    return _reset_and_show_password(users.get_visible(actor(), user_id))


@blueprint.post("/people/<id:user_id>/<any(activate, deactivate):wish>")
def set_active(user_id: int, wish: str) -> ResponseReturnValue:
    user, active = users.get_visible(actor(), user_id), wish == "activate"
    return run_after_review(
        lambda: user_deactivation.set_active(actor(), user_id, active),
        _("Deactivate %(username)s?", username=user.username),
        _("Deactivate"),
        _("%(username)s is active.", username=user.username)
        if active
        else _("%(username)s is deactivated.", username=user.username),
        url_for(".edit", user_id=user_id),
    )


@blueprint.post("/people/<id:user_id>/campus")
def expect_identity(user_id: int) -> ResponseReturnValue:
    """Links an account to the next campus sign-in under its username, or unlinks it."""
    with flashing_errors():
        campus_accounts.set_awaits_identity(actor(), user_id, "expected" in request.form)
        flash(_("Saved."), "success")
    return redirect(url_for(".edit", user_id=user_id), 303)


@blueprint.get(CATEGORY_OR_GROUP_PATH)
def list_circles(kind: str) -> ResponseReturnValue:
    """Lists the categories or the groups, as `kind` says."""
    model = categories_and_groups.KINDS[kind]

    def link(row: Any, for_category: str) -> str:
        return for_category if model is Category else url_for("group_members.show", group_id=row.id)

    columns = [
        Column(
            "name",
            _("Name"),
            lambda row: row.name,
            model.name,
            link=lambda row: link(row, url_for(".edit_circle", kind=kind, row_id=row.id)),
        ),
        Column(
            "members",
            _("People"),
            lambda row: row.members,
            categories_and_groups.member_count(model),
            link=lambda row: link(row, url_for(".index", category=row.name)),
        ),
    ]
    query = categories_and_groups.listing(actor(), model)
    table = Table(kind, query, columns, "name", [model.name], tiebreak=model.id)
    return table.respond("people/categories_or_groups.html", kind=kind)


@blueprint.route(f"{CATEGORY_OR_GROUP_PATH}/new", methods=["GET", "POST"])
@blueprint.route(f"{CATEGORY_OR_GROUP_PATH}/<id:row_id>", methods=["GET", "POST"])
def edit_circle(kind: str, row_id: int | None = None) -> ResponseReturnValue:
    """Creates or renames a category or a group."""
    permissions.require_admin(actor())
    model = categories_and_groups.KINDS[kind]
    row = (
        None
        if row_id is None
        else categories_and_groups.get_category_or_group(actor(), model, row_id)
    )
    form = NameForm(obj=row)
    if form.validate_on_submit():
        with form.showing_errors():
            saved = categories_and_groups.save_category_or_group(
                actor(), model, row_id, form.name.data or ""
            )
            flash(_("Saved “%(name)s”.", name=saved.name), "success")
            return redirect(url_for(".list_circles", kind=kind), 303)
    context = {"form": form, "kind": kind, "row": row}
    return render_template("people/category_or_group.html", **context), form.status


@blueprint.post(f"{CATEGORY_OR_GROUP_PATH}/<id:row_id>/delete")
def delete_circle(kind: str, row_id: int) -> ResponseReturnValue:
    """Deletes a category or a group."""
    model = categories_and_groups.KINDS[kind]
    name = categories_and_groups.get_category_or_group(actor(), model, row_id).name
    return run_after_review(
        lambda: categories_and_groups.delete_category_or_group(actor(), model, row_id),
        _("Delete “%(name)s”?", name=name),
        _("Delete category") if model is Category else _("Delete group"),
        _("Deleted."),
        url_for(".list_circles", kind=kind),
    )


def _reset_and_show_password(user: User) -> str:
    password = credentials.reset_password(actor(), user)
    return render_template("people/password.html", user=user, password=password)
