"""Pages for a class, its members, its dates and the end of its term."""

from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import func, select
from wtforms import SelectChoice

from bookables import clock
from bookables.db import db
from bookables.models.courses import Course, Meeting, Series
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
from bookables.web.base.formatting import count_of, format_resource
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
        Column("name", "Class", lambda c: c.name, link=lambda c: url_for(".show", course_id=c.id)),
        Column(
            "teachers", "Teachers", lambda c: [t.display_name for t in c.teachers], None, "list"
        ),
        Column("group", "Group", lambda c: c.group and c.group.name),
        Column("gpu", "GPU", lambda c: c.resource.name),
        Column("next", "Next date", lambda c: starts.get(c.id), style="moment"),
        Column("state", "Term", lambda c: "ended" if c.ended_at else "active", style="state"),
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
    form.group.choices = [
        SelectChoice(name, f"{name} ({count_of(size, 'member')})") for name, size in groups
    ]
    form.template.choices = [SelectChoice(each.name) for each in desktops.templates_for(actor())]
    form.profile.choices = [_gpu_choice(offer) for offer in offers]
    return preview_then_save(
        form,
        lambda consent: new_class.create(actor(), form.draft(), form.pattern(), consent),
        "Booked",
        lambda outcome: series_url(outcome.series),
        "classes/new.html",
    )


@blueprint.get("/<id:course_id>")
def show(course_id: int) -> ResponseReturnValue:
    context = _context(teaching.get_course(actor(), course_id))

    def link(entry: DateSummary) -> str | None:
        shown = context["teaches"] and entry.states
        return url_for("live_class.show", meeting_id=entry.meeting.id) if shown else None

    return dates_table(context["entries"], link).respond("classes/show.html", **context)


@blueprint.get("/<id:course_id>/people")
def people(course_id: int) -> ResponseReturnValue:
    context = _context(teaching.get_taught_course(actor(), course_id, changing=False))
    columns = [
        Column("name", "Name", lambda member: member.person.display_name),
        Column("username", "Username", lambda member: member.person.username),
        Column("desktop", "Desktop", lambda member: member.desktop and member.desktop.name),
        Column("state", "State", lambda member: member.state, style="state"),
        Column("note", "Note", lambda member: member.note),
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
            flash("Saved.", "success")
            still_teaches = teaching.may_manage_course(actor(), course)
            return redirect(request.path if still_teaches else url_for(".index"), 303)
    return render_template("classes/edit.html", form=form, **_context(course)), form.status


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
                f"Change the desktops of {course.name}?",
            )
            flash("Saved. New memory and vCPUs apply from each desktop's next start.", "success")
            return redirect(request.path, 303)
    page = render_template("classes/desktops.html", form=form, offers=offers, **_context(course))
    return page, form.status


@blueprint.route("/<id:course_id>/dates", methods=["GET", "POST"])
def add_dates(course_id: int) -> ResponseReturnValue:
    course = teaching.get_taught_course(actor(), course_id)
    rule = rules.rule_for(course.teacher, course.resource)
    form = PatternForm.within(rule, DEFAULT_HEAD_START_MINUTES)
    return preview_then_save(
        form,
        lambda consent: new_class.add_dates(actor(), course_id, form.pattern(), consent),
        "Booked",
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
    return preview_then_save(
        PreviewedForm(),
        lambda consent: class_seats.add_seats(actor(), course_id, consent, username, meeting_id),
        "Added seats on",
        lambda _: back,
        "classes/seats.html",
        at_once=request.method == "GET",
        course=course,
        only=only,
        newcomers=class_seats.lacking_desktops(course, [only] if only else None),
        back=back,
    )


@blueprint.post("/<id:course_id>/reset")
@blueprint.post("/<id:course_id>/desktops/<id:desktop_id>/reset")
def reset(course_id: int, desktop_id: int | None = None) -> ResponseReturnValue:
    with flashing_errors():
        count = class_changes.reset(actor(), course_id, desktop_id)
        flash(f"Resetting {count_of(count, 'desktop')}. Seats are kept.", "success")
    return go_back(url_for(".people", course_id=course_id))


@blueprint.post("/<id:course_id>/desktops/<id:desktop_id>/delete")
def delete_desktop(course_id: int, desktop_id: int) -> ResponseReturnValue:
    with flashing_errors():
        class_changes.remove_desktop(actor(), course_id, desktop_id)
        flash("Deleted the desktop, and released its seats.", "success")
    return redirect(url_for(".people", course_id=course_id), 303)


@blueprint.post("/<id:course_id>/delete")
def delete(course_id: int) -> ResponseReturnValue:
    course = teaching.get_taught_course(actor(), course_id, changing=False)
    with flashing_errors():
        if "editing" not in request.form:
            count = len(db.session.scalars(teaching.desktops_of(course)).all())
            question = f"End the term of {course.name}, and delete {count_of(count, 'desktop')}?"
            effects = class_changes.end_term(actor(), course_id, dry_run=True)
            require_confirmation(SiteChange(effects), question, "End the term")
            class_changes.end_term(actor(), course_id)
            flash("The term has ended, and its desktops are deleted.", "success")
    return redirect(url_for(".show", course_id=course_id), 303)


def _gpu_choice(offer: catalog.Offer) -> SelectChoice:
    facts = [format_resource(offer.resource), count_of(offer.seats, "seat")]
    return SelectChoice(offer.resource.profile, ", ".join(facts + ["simulated"] * offer.simulated))


def _context(course: Course) -> dict[str, Any]:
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
