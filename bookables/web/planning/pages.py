"""Admins' pages for the cards' timeline, pinned plans and maintenance."""

from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from functools import partial
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables import clock
from bookables.core.spans import Span
from bookables.core.wallclock import LATEST, to_local
from bookables.errors import Invalid
from bookables.services.hardware import catalog
from bookables.services.planning import plans, timeline
from bookables.services.planning.timeline import Kind, TimelineBar
from bookables.services.resources import resources
from bookables.web.base.formatting import wall_clock, zone
from bookables.web.base.guards import admins_only
from bookables.web.base.reviews import review, reviewed_action
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table, choices, read_time
from bookables.web.planning.forms import MAINTENANCE, PlanForm

blueprint = Blueprint("planning", __name__, url_prefix="/admin/planning")
blueprint.before_request(admins_only)

LISTED_AHEAD = timedelta(days=28)


def _plan_url(stint: TimelineBar) -> str | None:
    return url_for(".edit", plan_id=stint.plan_id) if stint.plan_id else None


def _times(*names: str) -> dict[str, Any]:
    """Those of the named arguments that are readable times."""
    found = {}
    for name in names:
        with suppress(ValueError):
            found[name] = read_time(request.args.get(name, ""))
    return found


@blueprint.get("")
def index() -> str:
    at = _times("at").get("at") or clock.now()
    return render_template(
        "planning/timeline.html", cards=timeline.cards_in_service(actor(), profiles=False), at=at
    )


@blueprint.get("/events")
def events() -> ResponseReturnValue:
    times = _times("start", "end")
    if len(times) < 2:
        raise Invalid({"start": "Give a start and an end, such as 2027-03-28."})
    return [
        {
            "id": f"{stint.kind}-{number}",
            "resourceId": stint.card.id,
            "start": wall_clock(stint.span.start),
            "end": wall_clock(stint.span.end),
            "title": f"{stint.booked}/{stint.offered} {stint.profile}"
            if stint.profile
            else "Blocked",
            "classNames": [f"plan-{stint.kind}"],
            "editable": stint.plan_id is not None,
            "extendedProps": {"url": _plan_url(stint), "kind": stint.kind},
        }
        for number, stint in enumerate(timeline.stints(actor(), Span(**times)))
    ]


@blueprint.get("/list")
def listing() -> ResponseReturnValue:
    times = _times("from", "to")
    today = datetime.combine(clock.now().astimezone(zone()).date(), time(), zone()).astimezone(UTC)
    start = times.get("from") or min(today, times.get("to", LATEST) - timedelta(days=1))
    window = Span(start, times.get("to") or start + LISTED_AHEAD)
    columns = [
        Column("start", "Start", lambda stint: stint.span.start, style="moment", link=_plan_url),
        Column("end", "End", lambda stint: stint.span.end, style="moment"),
        Column("card", "Card", lambda stint: resources.where(stint.card)),
        Column("kind", "Kind", lambda stint: stint.kind, style="state"),
        Column("profile", "Profile", lambda stint: stint.profile),
        Column("booked", "Seats booked", lambda stint: stint.booked),
        Column("offered", "Seats offered", lambda stint: stint.offered),
        Column("note", "Note", lambda stint: stint.note),
    ]
    filters = [
        Filter("from", "From", lambda at: lambda stint: stint.span.end > at, is_time=True),
        Filter("to", "To", lambda at: lambda stint: stint.span.start < at, is_time=True),
        Filter("kind", "Kind", lambda kind: lambda stint: stint.kind == kind, choices(Kind)),
    ]
    table = Table("plans", [], columns, "start", filters=filters)
    try:
        table.source = timeline.stints(actor(), window)
    except Invalid as invalid:
        table.problems.update(invalid.fields)
    return table.respond("planning/list.html", window=window)


@blueprint.route("/plans/new", methods=["GET", "POST"])
@blueprint.route("/plans/<id:plan_id>", methods=["GET", "POST"])
def edit(plan_id: int | None = None) -> ResponseReturnValue:
    plan = None if plan_id is None else plans.get_plan(actor(), plan_id)
    shown = ({"start": plan.starts_at, "end": plan.ends_at} if plan else {}) | _times(
        "start", "end"
    )
    form = PlanForm(
        cards=request.args.get("card") or (plan and str(plan.card_id)),
        profile=(plan.profile or MAINTENANCE) if plan else request.args.get("profile"),
        note=plan.note if plan else "",
        **{name: to_local(moment, zone()) for name, moment in shown.items()},
    )
    form.offer(timeline.cards_in_service(actor()), whole_nodes=plan is None)
    if form.wants_saving():
        with form.showing_errors():
            draft = form.draft(plan.span if plan else None)
            save = (
                partial(plans.change, actor(), plan.id, draft)
                if plan
                else partial(plans.create, actor(), draft)
            )
            if page := review("Save this plan?", "Save plan", effects=save(dry_run=True).effects):
                return page
            count = len(save().plan_ids)
            flash("Saved the plan." if count == 1 else f"Saved {count} plans.", "success")
            at = wall_clock(draft.span.start)
            return redirect(url_for(".index", at=at), 303)
    later = len(plans.companions(plan)) if plan else 0
    return render_template("planning/edit.html", form=form, plan=plan, later=later), form.status


@blueprint.post("/plans/<id:plan_id>/delete")
def delete(plan_id: int) -> ResponseReturnValue:
    following = "following" in request.form
    return reviewed_action(
        lambda dry_run: plans.delete(actor(), plan_id, following=following, dry_run=dry_run),
        "Delete this plan?",
        "Delete plan",
        "Deleted.",
        url_for(".index"),
    )


@blueprint.get("/cards")
def cards() -> ResponseReturnValue:
    columns = [
        Column("node", "Hypervisor", lambda card: card.node.name),
        Column("card", "Card", lambda card: card.label),
        Column(
            "profiles",
            "Profiles",
            lambda c: [p.profile for p in c.profiles if p.enabled],
            style="list",
        ),
        Column("planning", "Planning", lambda c: "Planned only" if c.planned_only else "Automatic"),
    ]
    table = Table("cards", timeline.cards_in_service(actor()), columns, "node")
    return table.respond("planning/cards.html")


@blueprint.post("/cards/<id:card_id>/<any(automatic, planned):wish>")
def set_planning(card_id: int, wish: str) -> ResponseReturnValue:
    card, planned_only = catalog.get_card(actor(), card_id), wish == "planned"
    words = "planned only" if planned_only else "automatic"
    return reviewed_action(
        lambda dry_run: plans.set_planned_only(actor(), card_id, planned_only, dry_run=dry_run),
        f"Make {resources.where(card)} {words}?",
        f"Make it {words}",
        f"{card.label} is now {words}.",
        url_for(".cards"),
    )
