"""The page that changes a desktop's usual GPU and its size."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import SelectChoice

from bookables.core.i18n import _
from bookables.services.base import permissions
from bookables.services.desktops import desktop_sizes
from bookables.services.hardware import catalog
from bookables.services.storage import templates
from bookables.web.base.reviews import change_after_review
from bookables.web.base.security import actor
from bookables.web.desktops.forms import SizeForm

blueprint = Blueprint("sizes", __name__)


@blueprint.route("/desktops/<id:desktop_id>/size", methods=["GET", "POST"])
def edit(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    template, own = desktop.template, desktop.resource
    form = SizeForm(profile=own.profile, **desktop_sizes.sizes_of(desktop))
    offers = {
        offer.resource.profile: offer
        for offer in catalog.offers_for(actor() if actor().is_admin else desktop.owner)
        if offer.resource is own
        or not (template and templates.gpu_problem(template, offer.resource))
    }
    form.profile.choices = [SelectChoice(profile) for profile in {own.profile, *offers}]
    for key in desktop_sizes.SIZES if template is None else ():
        del form[key]
    if form.is_ready_to_save():
        with form.showing_errors():
            change_after_review(
                lambda dry: desktop_sizes.change(actor(), desktop_id, form.values(), dry_run=dry),
                _("Change %(desktop)s?", desktop=desktop.name),
            )
            flash(_("Saved. New memory and vCPUs apply from the desktop's next start."), "success")
            return redirect(url_for("desktops.show", desktop_id=desktop_id), 303)
    page = render_template("desktops/size.html", form=form, desktop=desktop, offers=offers)
    return page, form.status
