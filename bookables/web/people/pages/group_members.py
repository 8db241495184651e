"""The page on which admins change who is in a group, and the search that it shares with classes."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core import max_lengths
from bookables.core.i18n import _, lazy_gettext, ngettext
from bookables.errors import Invalid
from bookables.models.people import Category, User
from bookables.services.changes import group_members
from bookables.services.people import people_search, users
from bookables.web.base.forms import Form
from bookables.web.base.reviews import run_after_review, save_after_review
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table
from bookables.web.people.people_field import PeopleField

blueprint = Blueprint("group_members", __name__)


class GroupMembersForm(Form):
    people = PeopleField(
        lazy_gettext("Or paste a list"),
        description=lazy_gettext("Usernames or e-mail addresses, one on each line."),
    )


@blueprint.get("/people/search")
def search() -> str:
    text = request.args.get("person", "").strip()[: max_lengths.SEARCH]
    matches = people_search.search(actor(), text)
    return render_template("people/people_matches.html", matches=matches, text=text)


@blueprint.route("/admin/groups/<id:group_id>/members", methods=["GET", "POST"])
def show(group_id: int) -> ResponseReturnValue:
    group, form = group_members.get_group(actor(), group_id), GroupMembersForm()
    if form.is_ready_to_save():
        with form.showing_errors():
            _save(form, group_id, group.name)
            return redirect(url_for(".show", group_id=group_id), 303)
    columns = [
        Column(
            "username",
            _("Username"),
            lambda user: user.username,
            User.username,
            link=lambda user: url_for("people.edit", user_id=user.id),
        ),
        Column("name", _("Name"), lambda user: user.name, User.name),
        Column("category", _("Category"), lambda user: user.category.name, Category.name),
    ]
    query = group_members.members(actor(), group_id).join(User.category)
    searched = [User.username, User.name, User.email]
    table = Table("people", query, columns, "username", searched, tiebreak=User.id)
    context = {"form": form, "group": group, "mapped": group_members.directory_groups(group)}
    return table.respond("people/group_members.html", form.status, **context)


@blueprint.post("/admin/groups/<id:group_id>/members/<id:user_id>/remove")
def remove(group_id: int, user_id: int) -> ResponseReturnValue:
    group, user = group_members.get_group(actor(), group_id), users.get_visible(actor(), user_id)
    names = {"name": user.display_name, "group": group.name}
    return run_after_review(
        lambda: group_members.change(actor(), group_id, remove=[user.username]),
        _("Remove %(name)s from %(group)s?", **names),
        _("Remove"),
        _("%(name)s is no longer in %(group)s.", **names),
        url_for(".show", group_id=group_id),
    )


def _save(form: GroupMembersForm, group_id: int, name: str) -> None:
    """Adds the listed people, or removes them if that button was pressed."""
    if not (entries := form.people.entries):
        raise Invalid({"people": _("Search for someone, or paste a list.")})
    try:
        if "removing" in request.form:
            count = save_after_review(
                lambda: group_members.change(actor(), group_id, remove=entries),
                _("Remove these people from %(group)s?", group=name),
                _("Remove"),
            )
            done = ngettext("Removed %(num)s person.", "Removed %(num)s people.", count)
        else:
            count = save_after_review(
                lambda: group_members.change(actor(), group_id, add=entries),
                _("Add these people to %(group)s?", group=name),
                _("Add"),
            )
            done = ngettext("Added %(num)s person.", "Added %(num)s people.", count)
    except Invalid as invalid:
        raise Invalid({"people": " ".join(invalid.fields.values())}) from None
    flash(done if count else _("Nobody needed a change."), "success")
