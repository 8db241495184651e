"""The page behind a class's join link."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _, ngettext
from bookables.errors import Conflict, Invalid
from bookables.services.classes import join_links
from bookables.web.base.forms import message_of
from bookables.web.base.security import actor

blueprint = Blueprint("joining", __name__)


@blueprint.route("/join/<secret>", methods=["GET", "POST"])
def join(secret: str) -> ResponseReturnValue:
    """Shows the class, and lets the person join it. Opening the link alone changes nothing."""
    course = join_links.get_link(secret).course
    class_page, is_posted = url_for("classes.show", course_id=course.id), request.method == "POST"
    if join_links.is_in_class(actor(), course):
        flash(_("You are already in this class."), "info")
        return redirect(class_page, 303)
    try:
        dates = join_links.join(actor(), secret, dry_run=not is_posted)
    except (Conflict, Invalid) as error:
        page = render_template("classes/join.html", course=course, problem=message_of(error))
        return page, 409 if is_posted else 200
    if not is_posted:
        return render_template("classes/join.html", course=course, dates=dates)
    flash(_("You have joined %(name)s.", name=course.name), "success")
    if missed := sum(not one.done for one in dates):
        warning = ngettext(
            "You have no seat on %(num)s date. Your teacher has been told.",
            "You have no seat on %(num)s dates. Your teacher has been told.",
            missed,
        )
        flash(warning, "warning")
    return redirect(class_page, 303)
