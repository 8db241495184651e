"""Pages for a class, its members, its dates and the end of its term."""

from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import func, select
from wtforms import SelectChoice

from bookables import clock
from bookables.core.i18n import _, ngettext, pgettext
from bookables.db import db
from bookables.models.courses import Course, Meeting, MemberSource, Series
from bookables.services.bookings import check_ins
from bookables.services.changes.site_changes import SiteChange
from bookables.services.classes import (
    class_changes,
    class_desktops,
    class_seats,
    members,
    new_class,
    transfers,
)
from bookables.services.desktops import desktops, visitors
from bookables.services.hardware import catalog
from bookables.services.people import teaching
from bookables.services.priorities import rules
from bookables.services.series import series_lookup
from bookables.services.series.series_lookup import DateSummary
from bookables.web.base.formatting import format_resource
from bookables.web.base.forms import flashing_errors, go_back
from bookables.web.base.reviews import change_after_review, require_confirmation
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table
from bookables.web.classes.forms import ClassDesktopsForm, NamesForm, NewClassForm
from bookables.web.series.forms import PatternForm, PreviewedForm
from bookables.web.series.pages.series import series_url
from bookables.web.series.previews import dates_table, preview_then_save

blueprint = Blueprint("classes", __name__, url_prefix="/classes")
for _function in (
    teaching.has_classes,
    visitors.other_visitors,
    check_ins.may_check_in,
    transfers.latest_transfers,
):
    blueprint.add_app_template_global(_function)
blueprint.add_app_template_global(check_ins.deadline, "check_in_deadline")

DEFAULT_HEAD_START_MINUTES = 10


@blueprint.get("")
def index() -> ResponseReturnValue:
    upcoming = select(Series.course_id, func.min(Meeting.starts_at)).join(Meeting)
    upcoming = upcoming.where(Meeting.left_out.is_(None), Meeting.ends_at > clock.now())
    starts = dict(db.session.execute(upcoming.group_by(Series.course_id)).all())
    columns = [
        Column(
            "name", _("Class"), lambda c: c.name, link=lambda c: url_for(".show", course_id=c.id)
        ),
        Column(
            "teachers", _("Teachers"), lambda c: [t.display_name for t in c.teachers], None, "list"
        ),
        Column("group", _("Group"), lambda c: c.group and c.group.name),
        Column("gpu", _("GPU"), lambda c: c.resource.name),
        Column("next", _("Next date"), lambda c: starts.get(c.id), style="moment"),
        Column("state", _("Term"), lambda c: "ended" if c.ended_at else "active", style="state"),
    ]
    courses = db.session.scalars(teaching.visible(actor()).order_by(Course.name)).all()
    table = Table("classes", list(courses), columns, "state")
    return table.respond("classes/index.html", may_teach=teaching.may_teach(actor()))


@blueprint.route("/new", methods=["GET", "POST"])
def create() -> ResponseReturnValue:
    groups = class_changes.groups(actor())
    offers = catalog.offers_for(actor())
    # The form opens with the first GPU chosen, so that GPU's rule decides the default times.
    rule = rules.rule_for(actor(), offers[0].resource) if offers else None
    form = NewClassForm.within(rule, DEFAULT_HEAD_START_MINUTES)
    form.group.choices = [SelectChoice("", _("No group: I choose the students"))] + [
        SelectChoice(
            name,
            ngettext("%(name)s (%(num)s member)", "%(name)s (%(num)s members)", size, name=name),
        )
        for name, size in groups
    ]
    form.template.choices = [SelectChoice(each.name) for each in desktops.templates_for(actor())]
    form.profile.choices = [_gpu_choice(offer) for offer in offers]
    return preview_then_save(
        form,
        lambda consent: new_class.create(actor(), form.draft(), form.pattern(), consent),
        "book",
        lambda outcome: series_url(outcome.series),
        "classes/new.html",
    )


@blueprint.get("/<id:course_id>")
def show(course_id: int) -> ResponseReturnValue:
    context = tab_context(teaching.get_course(actor(), course_id))

    def link(entry: DateSummary) -> str | None:
        shown = context["teaches"] and entry.states
        return url_for("live_class.show", meeting_id=entry.meeting.id) if shown else None

    return dates_table(context["entries"], link).respond("classes/show.html", **context)


@blueprint.get("/<id:course_id>/people")
def people(course_id: int) -> ResponseReturnValue:
    context = tab_context(teaching.get_taught_course(actor(), course_id, changing=False))
    sources = {
        MemberSource.GROUP: _("Group"),
        MemberSource.TEACHER: _("Teacher"),
        MemberSource.LINK: _("Join link"),
    }
    columns = [
        Column("name", _("Name"), lambda member: member.person.display_name),
        Column("username", _("Username"), lambda member: member.person.username),
        Column("desktop", _("Desktop"), lambda member: member.desktop and member.desktop.name),
        Column("state", _("State"), lambda member: member.state, style="state"),
        Column("note", _("Note"), lambda member: member.note),
        Column("source", _("Added by"), lambda member: sources[member.source]),
    ]
    table = Table("class-people", context["members"], columns, "name")
    return table.respond("classes/people.html", **context)


@blueprint.route("/<id:course_id>/settings", methods=["GET", "POST"])
def edit(course_id: int) -> ResponseReturnValue:
    course = teaching.get_taught_course(actor(), course_id)
    others = ", ".join(user.username for user in course.co_teachers)
    form = NamesForm(name=course.name, teacher=course.teacher.username, co_teachers=others)
    if form.validate_on_submit():
        with form.showing_errors():
            teacher, named = form.teacher.data or None, form.co_teacher_names()
            class_changes.change(actor(), course_id, form.name.data, teacher, named)
            flash(_("Saved."), "success")
            still_teaches = teaching.may_manage_course(actor(), course)
            return redirect(request.path if still_teaches else url_for(".index"), 303)
    return render_template("classes/edit.html", form=form, **tab_context(course)), form.status


@blueprint.route("/<id:course_id>/desktops", methods=["GET", "POST"])
def edit_desktops(course_id: int) -> ResponseReturnValue:
    course = teaching.get_taught_course(actor(), course_id)
    own = {"template": course.template.name, "profile": course.resource.profile}
    form = ClassDesktopsForm(**own, **class_desktops.sizes_of(course))
    offers = {offer.resource.profile: offer for offer in catalog.offers_for(course.teacher)}
    names = [template.name for template in desktops.templates_for(course.teacher)]
    form.template.choices = [
        SelectChoice(name) for name in dict.fromkeys([*names, own["template"]])
    ]
    form.profile.choices = [SelectChoice(profile) for profile in {own["profile"], *offers}]
    if form.is_ready_to_save():
        with form.showing_errors():
            change_after_review(
                lambda dry: class_desktops.change(actor(), course_id, form.values(), dry_run=dry),
                _("Change the desktops of %(name)s?", name=course.name),
            )
            flash(_("Saved. New memory and vCPUs apply from each desktop's next start."), "success")
            return redirect(request.path, 303)
    page = render_template("classes/desktops.html", form=form, offers=offers, **tab_context(course))
    return page, form.status


@blueprint.route("/<id:course_id>/dates", methods=["GET", "POST"])
def add_dates(course_id: int) -> ResponseReturnValue:
    course = teaching.get_taught_course(actor(), course_id)
    rule = rules.rule_for(course.teacher, course.resource)
    form = PatternForm.within(rule, DEFAULT_HEAD_START_MINUTES)
    return preview_then_save(
        form,
        lambda consent: new_class.add_dates(actor(), course_id, form.pattern(), consent),
        "book",
        lambda outcome: series_url(outcome.series),
        "series/new.html",
        name=course.name,
        back=url_for(".show", course_id=course_id),
    )


@blueprint.route("/<id:course_id>/seats", methods=["GET", "POST"])
def add_seats(course_id: int) -> ResponseReturnValue:
    course, back = (
        teaching.get_taught_course(actor(), course_id),
        url_for(".show", course_id=course_id),
    )
    username, meeting_id = request.args.get("username"), request.args.get("date", type=int)
    only = members.get_member(course, username).person if username else None
    lacking = class_seats.lacking_desktops(course, [only] if only else None)
    kept = members.kept_desktops(course, lacking)
    return preview_then_save(
        PreviewedForm(),
        lambda consent: class_seats.add_seats(actor(), course_id, consent, username, meeting_id),
        "add_seats",
        lambda _outcome: back,
        "classes/seats.html",
        at_once=request.method == "GET",
        course=course,
        only=only,
        newcomers=[user for user in lacking if user not in kept],
        returning=list(kept),
        back=back,
    )


@blueprint.post("/<id:course_id>/reset")
@blueprint.post("/<id:course_id>/desktops/<id:desktop_id>/reset")
def reset(course_id: int, desktop_id: int | None = None) -> ResponseReturnValue:
    with flashing_errors():
        count = class_changes.reset(actor(), course_id, desktop_id)
        flash(
            ngettext(
                "Resetting %(num)s desktop. Seats are kept.",
                "Resetting %(num)s desktops. Seats are kept.",
                count,
            ),
            "success",
        )
    return go_back(url_for(".people", course_id=course_id))


@blueprint.post("/<id:course_id>/desktops/<id:desktop_id>/delete")
def delete_desktop(course_id: int, desktop_id: int) -> ResponseReturnValue:
    with flashing_errors():
        class_changes.remove_desktop(actor(), course_id, desktop_id)
        flash(_("Deleted the desktop, and released its seats."), "success")
    return redirect(url_for(".people", course_id=course_id), 303)


@blueprint.post("/<id:course_id>/delete")
def delete(course_id: int) -> ResponseReturnValue:
    course = teaching.get_taught_course(actor(), course_id, changing=False)
    with flashing_errors():
        if "editing" not in request.form:
            count = len(db.session.scalars(teaching.desktops_of(course)).all())
            question = ngettext(
                "End the term of %(name)s, and delete %(num)s desktop?",
                "End the term of %(name)s, and delete %(num)s desktops?",
                count,
                name=course.name,
            )
            effects = class_changes.end_term(actor(), course_id, dry_run=True)
            require_confirmation(SiteChange(effects), question, _("End the term"))
            class_changes.end_term(actor(), course_id)
            flash(_("The term has ended, and its desktops are deleted."), "success")
    return redirect(url_for(".show", course_id=course_id), 303)


def _gpu_choice(offer: catalog.Offer) -> SelectChoice:
    facts = [
        format_resource(offer.resource),
        ngettext("%(num)s seat", "%(num)s seats", offer.seats),
    ]
    facts += [pgettext("GPU", "simulated")] if offer.simulated else []
    return SelectChoice(offer.resource.profile, ", ".join(facts))


def tab_context(course: Course) -> dict[str, Any]:
    """Returns the values that classes/base.html needs on each tab of a class's page."""
    entries = series_lookup.date_summaries(Series.course_id == course.id)
    class_members = [] if course.ended_at else members.members_of(course)
    return {
        "course": course,
        "teaches": teaching.may_manage_course(actor(), course),
        "entries": entries,
        "upcoming": next((entry for entry in entries if entry.is_ahead), None),
        "members": class_members,
        "own_desktop": next(
            (member.desktop for member in class_members if member.person is actor()), None
        ),
        "shortage": members.shortage(class_members, entries),
    }
