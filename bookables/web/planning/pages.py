"""Admins' pages for the cards' timeline, pinned plans and maintenance."""

from contextlib import suppress
from datetime import UTC, datetime, time
from functools import partial
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables import clock
from bookables.core.i18n import _, pgettext
from bookables.core.spans import Span
from bookables.core.wallclock import LATEST, add_days, to_local
from bookables.errors import Invalid
from bookables.services.hardware import catalog
from bookables.services.planning import plans, timeline
from bookables.services.planning.timeline import Kind, TimelineBar
from bookables.services.resources import resources
from bookables.web.base.formatting import wall_clock, zone
from bookables.web.base.guards import admins_only
from bookables.web.base.reviews import run_after_review, save_after_review
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table, choices, read_time
from bookables.web.planning.forms import MAINTENANCE, PlanForm

blueprint = Blueprint("planning", __name__, url_prefix="/admin/planning")
blueprint.before_request(admins_only)

LISTED_DAYS = 28


def _plan_url(bar: TimelineBar) -> str | None:
    return url_for(".edit", plan_id=bar.plan_id) if bar.plan_id else None


def _time_arguments(*names: str) -> dict[str, Any]:
    """Returns the named arguments of the URL as times, leaving out any that cannot be read."""
    found = {}
    for name in names:
        with suppress(ValueError):
            found[name] = read_time(request.args.get(name, ""))
    return found


@blueprint.get("")
def index() -> str:
    at = _time_arguments("at").get("at") or clock.now()
    return render_template(
        "planning/timeline.html", cards=timeline.cards_in_service(actor(), profiles=False), at=at
    )


@blueprint.get("/events")
def events() -> ResponseReturnValue:
    """Returns the timeline's bars, as events for js/planning.js."""
    times = _time_arguments("start", "end")
    if len(times) < 2:
        raise Invalid({"start": _("Give a start and an end, such as 2027-03-28.")})
    return [
        {
            "id": f"{bar.kind}-{number}",
            "resourceId": bar.card.id,
            "start": wall_clock(bar.span.start),
            "end": wall_clock(bar.span.end),
            "title": f"{bar.booked}/{bar.offered} {bar.profile}"
            if bar.profile
            else pgettext("card", "Blocked"),
            "classNames": [f"plan-{bar.kind}"],
            "editable": bar.plan_id is not None,
            "extendedProps": {"url": _plan_url(bar), "kind": bar.kind},
        }
        for number, bar in enumerate(timeline.bars(actor(), Span(**times)))
    ]


@blueprint.get("/list")
def listing() -> ResponseReturnValue:
    times = _time_arguments("from", "to")
    today = datetime.combine(clock.now().astimezone(zone()).date(), time(), zone()).astimezone(UTC)
    start = times.get("from") or min(today, add_days(times.get("to", LATEST), -1, zone()))
    window = Span(start, times.get("to") or add_days(start, LISTED_DAYS, zone()))
    columns = [
        Column(
            "start",
            pgettext("column", "Start"),
            lambda bar: bar.span.start,
            style="moment",
            link=_plan_url,
        ),
        Column("end", pgettext("column", "End"), lambda bar: bar.span.end, style="moment"),
        Column("card", _("Card"), lambda bar: resources.card_and_node_name(bar.card)),
        Column("kind", _("Kind"), lambda bar: bar.kind, style="state"),
        Column("profile", _("Profile"), lambda bar: bar.profile),
        Column("booked", _("Seats booked"), lambda bar: bar.booked),
        Column("offered", _("Seats offered"), lambda bar: bar.offered),
        Column("note", _("Note"), lambda bar: bar.note),
    ]
    filters = [
        Filter("from", _("From"), lambda at: lambda bar: bar.span.end > at, is_time=True),
        Filter("to", _("To"), lambda at: lambda bar: bar.span.start < at, is_time=True),
        Filter("kind", _("Kind"), lambda kind: lambda bar: bar.kind == kind, choices(Kind)),
    ]
    table = Table("plans", [], columns, "start", filters=filters)
    try:
        table.source = timeline.bars(actor(), window)
    except Invalid as invalid:
        table.problems.update(invalid.fields)
    return table.respond("planning/list.html", window=window)


@blueprint.route("/plans/new", methods=["GET", "POST"])
@blueprint.route("/plans/<id:plan_id>", methods=["GET", "POST"])
def edit(plan_id: int | None = None) -> ResponseReturnValue:
    plan = None if plan_id is None else plans.get_plan(actor(), plan_id)
    shown = _time_arguments("start", "end")
    if plan:
        # A dragged plan whose drawn end is a time that the clocks skip keeps its length.
        moved = plan.span.starting(shown.get("start", plan.starts_at))
        shown = {"start": moved.start, "end": moved.end} | shown
    form = PlanForm(
        cards=request.args.get("card") or (plan and str(plan.card_id)),
        profile=(plan.profile or MAINTENANCE) if plan else request.args.get("profile"),
        note=plan.note if plan else "",
        **{name: to_local(moment, zone()) for name, moment in shown.items()},
    )
    form.set_choices(timeline.cards_in_service(actor()), plan)
    if form.is_ready_to_save():
        with form.showing_errors():
            draft = form.draft(plan.span if plan else None)
            asking, count = (_("Save this plan?"), _("Save plan")), 1
            if plan:
                save_after_review(partial(plans.change, actor(), plan.id, draft), *asking)
            else:
                count = len(save_after_review(partial(plans.create, actor(), draft), *asking))
            several = _("Saved %(count)s plans.", count=count)
            flash(_("Saved the plan.") if count == 1 else several, "success")
            at = wall_clock(draft.span.start)
            return redirect(url_for(".index", at=at), 303)
    later = len(plans.later_in_batch(plan)) if plan else 0
    return render_template("planning/edit.html", form=form, plan=plan, later=later), form.status


@blueprint.post("/plans/<id:plan_id>/delete")
def delete(plan_id: int) -> ResponseReturnValue:
    following = "following" in request.form
    return run_after_review(
        lambda: plans.delete(actor(), plan_id, following=following),
        _("Delete this plan?"),
        _("Delete plan"),
        _("Deleted."),
        url_for(".index"),
    )


@blueprint.get("/cards")
def cards() -> ResponseReturnValue:
    columns = [
        Column("node", _("Node"), lambda card: card.node.name),
        Column("card", _("Card"), lambda card: card.label),
        Column(
            "profiles",
            _("Profiles"),
            lambda c: [p.profile for p in c.profiles if p.enabled],
            style="list",
        ),
        Column(
            "planning",
            _("Planning"),
            lambda c: _("Planned only") if c.planned_only else pgettext("card", "Automatic"),
        ),
    ]
    table = Table("cards", timeline.cards_in_service(actor()), columns, "node")
    return table.respond("planning/cards.html")


@blueprint.post("/cards/<id:card_id>/<any(automatic, planned):wish>")
def set_planning(card_id: int, wish: str) -> ResponseReturnValue:
    card, planned_only = catalog.get_card(actor(), card_id), wish == "planned"
    name = resources.card_and_node_name(card)
    if planned_only:
        question, button = _("Make %(card)s planned only?", card=name), _("Make it planned only")
        done = _("%(card)s is now planned only.", card=card.label)
    else:
        question, button = _("Make %(card)s automatic?", card=name), _("Make it automatic")
        done = _("%(card)s is now automatic.", card=card.label)
    return run_after_review(
        lambda: plans.set_planned_only(actor(), card_id, planned_only),
        question,
        button,
        done,
        url_for(".cards"),
    )
