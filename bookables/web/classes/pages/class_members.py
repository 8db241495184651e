"""Pages on which a teacher adds and removes students, and looks after the join link."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _, ngettext
from bookables.core.text import MAX_INTEGER
from bookables.errors import Conflict, Invalid
from bookables.services.base import uploads
from bookables.services.classes import join_links, members, students
from bookables.services.classes.students import ListOutcome
from bookables.services.people import list_files, teaching
from bookables.services.series.dates import Consent
from bookables.web.base.formatting import format_day
from bookables.web.base.forms import flashing_errors
from bookables.web.base.security import actor
from bookables.web.classes.forms import JoinLinkForm, StudentsForm
from bookables.web.classes.pages.classes import tab_context

blueprint = Blueprint("class_members", __name__, url_prefix="/classes/<id:course_id>")

UPLOAD_PURPOSE = "class list"
USUAL_SEATS = 30


@blueprint.route("/students/<any(add, remove):wish>", methods=["GET", "POST"])
def edit(course_id: int, wish: str) -> ResponseReturnValue:
    """Shows the list of people, then its preview, and saves once that is confirmed."""
    course, form = teaching.get_taught_course(actor(), course_id), StudentsForm()
    outcome = listed = None
    with form.showing_errors():
        if request.method == "GET" and (upload_id := request.args.get("file", type=int)):
            data = uploads.get(actor(), UPLOAD_PURPOSE, min(max(upload_id, 0), MAX_INTEGER)).data
            listed = list_files.read(data, request.args.get("column", type=int))
            form.people.data = "\n".join(listed.entries)
        entries = form.people.entries
        if form.validate_on_submit():
            if not entries:
                raise Invalid({"people": _("Search for someone, or paste a list.")})
            if (consent := form.consent()) is not None:
                try:
                    return _save(course_id, wish, entries, consent)
                except Conflict as conflict:
                    form.add_error(None, str(conflict))
        if entries and wish == "add":
            outcome = students.add(actor(), course_id, entries, None)
        elif entries:
            outcome = students.remove(actor(), course_id, entries, dry_run=True)
    page = render_template(
        "classes/students.html",
        course=course,
        form=form,
        wish=wish,
        listed=listed,
        outcome=outcome,
        returning=members.kept_desktops(course, outcome.changed) if outcome else (),
        stale="confirmed" in request.form and not form.errors,
    )
    return page, form.status


@blueprint.post("/students/<any(add, remove):wish>/file")
def upload(course_id: int, wish: str) -> ResponseReturnValue:
    """Keeps a class list for its preview, in which the teacher may choose another column."""
    teaching.get_taught_course(actor(), course_id)
    upload_id = None
    with flashing_errors():
        if not (file := request.files.get("file")):
            raise Invalid({"file": _("Choose a file.")})
        list_files.read(data := uploads.read(file.stream))
        upload_id = uploads.keep(actor(), UPLOAD_PURPOSE, file.filename or "", data, {})
    return redirect(url_for(".edit", course_id=course_id, wish=wish, file=upload_id), 303)


@blueprint.post("/people/remove")
def remove_one(course_id: int) -> ResponseReturnValue:
    with flashing_errors():
        _report_removal(students.remove(actor(), course_id, [request.form.get("username", "")]))
    return redirect(url_for("classes.people", course_id=course_id), 303)


@blueprint.route("/link", methods=["GET", "POST"])
def join_link(course_id: int) -> ResponseReturnValue:
    context = tab_context(teaching.get_taught_course(actor(), course_id))
    link = join_links.status(actor(), course_id)
    size = sum(member.is_present for member in context["members"])
    form = JoinLinkForm(seats=link.seats if link else max(USUAL_SEATS, size + 10))
    if form.validate_on_submit():
        with form.showing_errors():
            # A page that was left open must not turn on a link that someone has turned off.
            if link is None and "turning_on" not in request.form:
                raise Conflict(_("The link has been turned off since you opened this page."))
            join_links.save(actor(), course_id, form.seats.data or 0)
            flash(
                _("Saved.") if link else _("The link is on. Share it with your students."),
                "success",
            )
            return redirect(url_for(".join_link", course_id=course_id), 303)
    return render_template("classes/join_link.html", form=form, link=link, **context), form.status


@blueprint.post("/link/<any(replace, off):wish>")
def end_join_link(course_id: int, wish: str) -> ResponseReturnValue:
    with flashing_errors():
        if wish == "replace" and (link := join_links.status(actor(), course_id)):
            join_links.save(actor(), course_id, link.seats, replace=True)
            flash(_("Here is the new link. The old one no longer works."), "success")
        else:
            join_links.turn_off(actor(), course_id)
            flash(_("The link is off. Those who have joined stay in the class."), "success")
    return redirect(url_for(".join_link", course_id=course_id), 303)


def _save(course_id: int, wish: str, entries: list[str], consent: Consent) -> ResponseReturnValue:
    if wish == "add":
        _report_addition(students.add(actor(), course_id, entries, consent), consent)
    else:
        _report_removal(students.remove(actor(), course_id, entries))
    return redirect(url_for("classes.people", course_id=course_id), 303)


def _report_addition(outcome: ListOutcome, consent: Consent) -> None:
    count = len(outcome.changed)
    done = ngettext("Added %(num)s student.", "Added %(num)s students.", count)
    flash(done if count else _("Nobody needed a change."), "success")
    for one in outcome.dates:
        if not one.done and consent.allowance(one) is not None:
            values = {"day": format_day(one.day), "cause": one.forecast.detail}
            flash(_("%(day)s has changed since the preview. %(cause)s", **values), "warning")


def _report_removal(outcome: ListOutcome) -> None:
    count = len(outcome.changed)
    done = ngettext(
        "Removed %(num)s student, and released their seats.",
        "Removed %(num)s students, and released their seats.",
        count,
    )
    flash(done if count else _("Nobody needed a change."), "success")
