"""Pages that list everyone's bookings and desktops, for admins and managers."""

from flask import Blueprint, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from sqlalchemy.orm import contains_eager

from bookables.core.i18n import _, pgettext
from bookables.core.lifecycle import BookingState
from bookables.db import fetch_all
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.hardware import Resource
from bookables.models.people import Category, User
from bookables.models.rules import Rule
from bookables.services.base import permissions
from bookables.services.people import users
from bookables.web.base.guards import staff_only
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table, choices
from bookables.web.bookings.links import booking_url
from bookables.web.people.pages.users import category_filter

blueprint = Blueprint("all_bookings", __name__, url_prefix="/admin")
blueprint.before_request(staff_only)


@blueprint.get("/bookings")
def index() -> ResponseReturnValue:
    joined = (Booking.desktop, Booking.resource, Booking.rule)
    query = unjoined = select(Booking).where(permissions.visible_to(actor(), Booking.owner_id))
    for relation in joined:
        query = query.join(relation).options(contains_eager(relation))
    owners = contains_eager(Booking.owner).contains_eager(User.category)
    query = query.join(Booking.owner).join(User.category).options(owners)
    columns = [
        Column(
            "start",
            pgettext("time", "Start"),
            lambda b: b.starts_at,
            Booking.starts_at,
            "moment",
            lambda b: booking_url(b.id),
        ),
        Column("end", pgettext("time", "End"), lambda b: b.ends_at, Booking.ends_at, "moment"),
        Column("person", _("Person"), lambda b: b.owner.username, User.username),
        Column("category", _("Category"), lambda b: b.owner.category.name, Category.name),
        Column("desktop", _("Desktop"), lambda b: b.desktop.name, Desktop.name),
        Column("resource", _("Resource"), lambda b: b.resource.name, Resource.name),
        Column("rule", _("Rule"), lambda b: b.rule.name, Rule.name),
        Column("state", _("State"), lambda b: b.state, Booking.state, "state"),
    ]
    named = {r.profile: r.name for r in fetch_all(select(Resource).order_by(Resource.name))}
    filters = [
        Filter("from", pgettext("time", "From"), lambda at: Booking.ends_at > at, is_time=True),
        Filter("to", pgettext("time", "To"), lambda at: Booking.starts_at < at, is_time=True),
        Filter(
            "person", _("Username"), lambda name: User.username == users.normalize_username(name)
        ),
        *category_filter(),
        Filter("resource", _("Resource"), lambda profile: Resource.profile == profile, named),
        Filter("state", _("State"), lambda state: Booking.state == state, choices(BookingState)),
    ]
    search = [User.username, User.name, Desktop.name, Resource.name, Rule.name]
    # With a "From" time the earliest bookings come first. Without one, the latest do.
    order = "start" if request.args.get("from") else "-start"
    table = Table("bookings", query, columns, order, search, filters, Booking.id, unjoined=unjoined)
    return table.respond("bookings/all_bookings.html")


@blueprint.get("/desktops")
def choose_desktop() -> ResponseReturnValue:
    query = permissions.visible_desktops(actor()).join(Desktop.owner).join(Desktop.resource)
    query = query.options(contains_eager(Desktop.owner), contains_eager(Desktop.resource))
    columns = [
        Column(
            "name",
            _("Desktop"),
            lambda desktop: desktop.name,
            Desktop.name,
            link=lambda desktop: url_for("desktops.show", desktop_id=desktop.id),
        ),
        Column("person", _("Person"), lambda desktop: desktop.owner.username, User.username),
        Column("full_name", _("Name"), lambda desktop: desktop.owner.name, User.name),
        Column("resource", _("Resource"), lambda desktop: desktop.resource.name, Resource.name),
        Column("power", _("Power"), lambda desktop: desktop.power, Desktop.power, "state"),
    ]
    search = [Desktop.name, User.username, User.name]
    table = Table("desktops", query, columns, "person", search, tiebreak=Desktop.id)
    return table.respond("bookings/choose_desktop.html")
