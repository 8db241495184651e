"""Pages for listing, creating, starting, stopping and deleting desktops, and the console."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import Select
from wtforms import SelectChoice

from bookables.core.i18n import _
from bookables.models.desktops import Desktop
from bookables.services.base import permissions
from bookables.services.bookings import new_booking
from bookables.services.desktops import (
    adoption,
    consoles,
    desktop_options,
    desktop_power,
    desktop_status,
    desktops,
)
from bookables.services.hardware import catalog
from bookables.web.base.formatting import format_moment
from bookables.web.base.forms import flashing_errors, go_back, local_path
from bookables.web.base.security import actor
from bookables.web.bookings.offers import for_start_now
from bookables.web.desktops.forms import AdoptForm, NewDesktopForm, OptionsForm
from bookables.web.remote.pages.links import best_link

blueprint = Blueprint("desktops", __name__)

START_NOW_LENGTHS = (15, 30, 60, 120, 240, 480)


@blueprint.app_template_global()
def start_now_lengths(max_time: int) -> list[int]:
    """Returns the lengths, in minutes, that Start now offers under a rule's max time."""
    return sorted({min(minutes, max_time) for minutes in (*START_NOW_LENGTHS, max_time)})


def own_desktops() -> Select[Desktop]:
    return (
        permissions.visible_desktops(actor()).filter_by(owner_id=actor().id).order_by(Desktop.name)
    )


@blueprint.get("/")
def mine() -> str:
    offers = {offer.resource.id: offer for offer in catalog.offers()}
    statuses = desktop_status.statuses(own_desktops())
    return render_template("desktops/mine.html", statuses=statuses, offers=offers)


@blueprint.route("/desktops/new", methods=["GET", "POST"])
def create() -> ResponseReturnValue:
    templates = {template.id: template for template in desktops.templates_for(actor())}
    offers = {offer.resource.profile: offer for offer in catalog.offers_for(actor())}
    form = NewDesktopForm(
        template=request.args.get("template", next(iter(templates), None), int),
        profile=request.args.get("profile", next(iter(offers), None)),
    )
    form.template.choices = [SelectChoice(str(key)) for key in templates]
    form.profile.choices = [SelectChoice(profile) for profile in offers]
    if form.validate_on_submit():
        with form.showing_errors():
            resource, template = offers[form.profile.data].resource, templates[form.template.data]
            name = form.name.data or ""
            count = 1 if form.gpu_count.data is None else form.gpu_count.data
            draft = desktops.DesktopDraft(
                name,
                actor(),
                resource,
                template,
                gpu_count=count,
                purpose=form.purpose.data,
                data_gib=form.data_gib.data or 0,
            )
            desktop = desktops.create(actor(), draft)
            flash(
                _("Created %(desktop)s. Start it now, or book a time.", desktop=desktop.name),
                "success",
            )
            back = local_path(request.args.get("next"))
            return redirect(back or url_for(".show", desktop_id=desktop.id), 303)
    page = render_template("desktops/new.html", form=form, templates=templates, offers=offers)
    return page, form.status


@blueprint.route("/desktops/adopt", methods=["GET", "POST"])
def adopt() -> ResponseReturnValue:
    domains = adoption.adoptable(actor())
    offers = {offer.resource.profile: offer for offer in catalog.offers()}
    form = AdoptForm(owner=actor().username, profile=next(iter(offers), None))
    form.domain.choices = [
        SelectChoice(d.uuid, _("%(name)s on %(node)s", name=d.name, node=d.node.name))
        for d in domains
    ]
    form.profile.choices = [SelectChoice(profile) for profile in offers]
    if form.validate_on_submit():
        with form.showing_errors():
            resource, name = offers[form.profile.data].resource, form.name.data or ""
            desktop = adoption.adopt(actor(), form.domain.data, name, form.chosen_owner(), resource)
            flash(_("Adopted %(desktop)s.", desktop=desktop.name), "success")
            return redirect(url_for(".show", desktop_id=desktop.id), 303)
    return render_template("desktops/adopt.html", form=form, offers=offers), form.status


@blueprint.route("/desktops/<id:desktop_id>", methods=["GET", "POST"])
def show(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    form = OptionsForm(obj=desktop)
    if form.validate_on_submit():
        shown = ["auto_start", "guest_vnc_port"]
        shown += ["cpu_fallback"] if actor().is_admin else []
        shown += ["name"] if "name" in request.form else []
        with form.showing_errors():
            desktop_options.change(actor(), desktop_id, {key: form[key].data for key in shown})
            flash(_("Saved."), "success")
            return redirect(request.path, 303)
    offers = {offer.resource.id: offer for offer in catalog.offers()}
    status = desktop_status.status_of(desktop)
    return render_template(
        "desktops/show.html", status=status, offers=offers, form=form
    ), form.status


@blueprint.get("/desktops/<id:desktop_id>/console")
def console(desktop_id: int) -> str:
    status = desktop_status.status_of(consoles.get_desktop(actor(), desktop_id))
    return render_template("desktops/console.html", status=status)


@blueprint.post("/desktops/<id:desktop_id>/start-now")
def start_now(desktop_id: int) -> ResponseReturnValue:
    minutes, restart = request.form.get("minutes", 0, int), "restart" in request.form
    profile = request.form.get("profile") or None
    with flashing_errors(
        lambda no: for_start_now(no, desktop_id, minutes, profile, restart=restart),
        _("It cannot start now."),
    ):
        booking = new_booking.start_now(
            actor(), desktop_id, minutes, restart=restart, profile=profile
        )
        if consoles.may_open(actor(), booking.desktop):
            return redirect(best_link(booking.desktop).url, 303)
        return redirect(url_for(".show", desktop_id=desktop_id), 303)
    return go_back(url_for(".mine"))


@blueprint.post("/desktops/<id:desktop_id>/power/<any(on, off, force):wish>")
def power(desktop_id: int, wish: str) -> ResponseReturnValue:
    with flashing_errors():
        if wish == "on":
            desktop_power.power_on(actor(), desktop_id)
            desktop = permissions.get_desktop(actor(), desktop_id)
            if "open" in request.form and consoles.may_open(actor(), desktop):
                return redirect(best_link(desktop).url, 303)
        else:
            desktop_power.power_off(actor(), desktop_id, force=wish == "force")
    return go_back(url_for(".mine"))


@blueprint.post("/desktops/<id:desktop_id>/delete")
def delete(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    desktops.delete(actor(), desktop_id)
    message = _("Deleted %(name)s.", name=desktop.name)
    if desktop.kept_until:
        until = format_moment(desktop.kept_until)
        message += " " + _(
            "It can be brought back until %(until)s, under Deleted desktops.", until=until
        )
    flash(message, "success")
    return redirect(url_for(".mine"), 303)
