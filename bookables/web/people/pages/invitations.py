"""The page on which admins and managers invite the people who cannot sign in yet."""

import csv
import io
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import astuple, fields, replace

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _, current_language, ngettext
from bookables.models.password_links import PasswordLink
from bookables.models.people import Category, User
from bookables.services.base import outbox
from bookables.services.people import invitations
from bookables.services.people.invitations import FILTERS, InvitationState, Link, Selection
from bookables.web.base.forms import flashing_errors, go_back
from bookables.web.base.guards import staff_only
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table, choices, spreadsheet_cell
from bookables.web.people.pages.users import category_filter

blueprint = Blueprint("invitations", __name__, url_prefix="/admin/invitations")
blueprint.before_request(staff_only)

_ARGUMENTS = ("q", "category", "group", "state")


@blueprint.get("")
def index() -> ResponseReturnValue:
    columns = [
        Column(
            "username",
            _("Username"),
            lambda row: row.username,
            User.username,
            link=lambda row: url_for("people.edit", user_id=row.id),
        ),
        Column("name", _("Name"), lambda row: row.name, User.name),
        Column("email", _("E-mail"), lambda row: row.email, User.email),
        Column("category", _("Category"), lambda row: row.category, Category.name),
        Column("state", _("State"), lambda row: row.state, invitations.state(), "state"),
        Column("when", _("Invited on"), lambda r: r.invited_at, PasswordLink.created_at, "moment"),
    ]
    filters = [
        *category_filter(),
        Filter("group", _("Group"), FILTERS["group"]),
        Filter("state", _("State"), FILTERS["state"], choices(InvitationState)),
    ]
    query = invitations.waiting(actor())
    table = Table("invitations", query, columns, "username", invitations.SEARCHED, filters, User.id)
    selection = _selection()
    return table.respond(
        "people/invitations/index.html",
        has_mail=outbox.mail_is_on(),
        due=invitations.count(actor(), selection),
        without_address=invitations.count(actor(), replace(selection, without_address=True)),
        again=selection.again,
        most=invitations.MOST_AT_ONCE,
        arguments={key: value for key in _ARGUMENTS if (value := getattr(selection, key))},
    )


@blueprint.post("/mail")
def send() -> ResponseReturnValue:
    with flashing_errors():
        if number := len(invitations.send(actor(), _selection(), _language())):
            done = ngettext(
                "%(num)s invitation is on its way.", "%(num)s invitations are on their way.", number
            )
            flash(done, "success")
        else:
            _flash_nobody()
    return go_back(url_for(".index"))


@blueprint.post("/links")
def make_links() -> ResponseReturnValue:
    """Answers with a page that holds the file, so that a double click cannot lose the links."""
    with flashing_errors():
        if links := invitations.make_links(actor(), _selection(), _language(), request.url_root):
            return render_template("people/invitations/links.html", links=links, file=_file(links))
        _flash_nobody()
    return redirect(url_for(".index"), 303)


def _selection() -> Selection:
    """Returns the one person that a row's button names, or else those that the table shows."""
    if username := request.form.get("username"):
        return Selection(usernames=[username], again=True)
    q, category, group, state = (request.args.get(key, "").strip() for key in _ARGUMENTS)
    return Selection(
        q,
        category,
        group,
        state,
        without_address="without_address" in request.form,
        again=state in (InvitationState.INVITED, InvitationState.PENDING),
    )


def _language() -> str:
    return request.form.get("language") or current_language.get()


def _flash_nobody() -> None:
    flash(_("Nobody was left to invite."), "info")


def _file(links: Sequence[Link]) -> str:
    """Returns the links as a CSV file, in a `data:` address."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(field.name for field in fields(Link))
    writer.writerows(map(spreadsheet_cell, astuple(link)) for link in links)
    # The byte-order mark makes Excel read UTF-8.
    return f"data:text/csv;base64,{b64encode(buffer.getvalue().encode('utf-8-sig')).decode()}"
