"""Pages for priority rules, and for which rule applies to each person."""

from dataclasses import asdict
from typing import Any, NamedTuple

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.priorities import DEFAULT_FAMILY
from bookables.models.rules import Rule
from bookables.services.base import permissions
from bookables.services.people import share_lists
from bookables.services.priorities import effective_rules, rules
from bookables.web.base.reviews import save_after_review
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table
from bookables.web.people.share_picker import shared_with
from bookables.web.priorities.forms import RuleForm

blueprint = Blueprint("priorities", __name__, url_prefix="/admin/priorities")


class RuleRow(NamedTuple):
    rule: Rule
    shared_with: list[str]
    in_use: int
    # This holds the most items in use at once on each of the coming days.
    week: list[int]


def _limit_columns(rule_of: Any) -> list[Column]:
    """Returns the columns for a rule's priority and limits. `rule_of` gets the rule from a row."""

    def column(key: str, label: str, style: str) -> Column:
        return Column(key, label, lambda row: getattr(rule_of(row), key, None), style=style)

    return [
        column("priority", "Priority", "text"),
        column("forbid_time", "Forbid time", "minutes"),
        column("max_time", "Max time", "minutes"),
        column("max_items", "Max items", "text"),
    ]


@blueprint.get("")
def index() -> ResponseReturnValue:
    permissions.require_admin(actor())
    found, use = rules.all_rules(), rules.items_in_use()
    shared = shared_with({rule.id: rule.share_list for rule in found})
    lines = [RuleRow(rule, shared[rule.id], use[rule.id][0], use[rule.id][1:]) for rule in found]
    columns = [
        Column(
            "name",
            "Name",
            lambda r: r.rule.name,
            link=lambda r: url_for(".edit", rule_id=r.rule.id),
        ),
        Column("family", "Rule", lambda r: r.rule.family),
        *_limit_columns(lambda line: line.rule),
        Column("now", "In use", lambda r: r.in_use),
        Column("week", "Week's peak", lambda r: max(r.week)),
        Column("share", "Shared with", lambda r: r.shared_with, style="list"),
    ]
    return Table("rules", lines, columns, "-priority").respond("priorities/index.html")


@blueprint.get("/computed")
def computed() -> ResponseReturnValue:
    families = effective_rules.families()
    family = (
        request.args.get("rule", "") if request.args.get("rule") in families else DEFAULT_FAMILY
    )
    rows = effective_rules.rules_by_user(actor(), family)

    def rule_name(row: tuple[effective_rules.Member, effective_rules.RuleMatch]) -> str:
        return row[1].rule.name if row[1].rule else "None: cannot book"

    columns = [
        Column(
            "username",
            "Person",
            lambda row: row[0].username,
            link=lambda row: url_for("people.edit", user_id=row[0].id),
        ),
        Column("category", "Category", lambda row: row[0].category),
        Column("applies", "Rule that applies", rule_name),
        *_limit_columns(lambda row: row[1].rule),
        Column("share", "Share that matched", lambda row: row[1].share),
        Column("lost", "Rules that lost", lambda row: row[1].lost, style="list"),
    ]
    applying = {name: name for name in sorted(set(map(rule_name, rows)))}
    filters = [Filter("applies", "Applies", lambda n: lambda row: rule_name(row) == n, applying)]
    table = Table("computed-priorities", rows, columns, "username", filters=filters)
    return table.respond("priorities/computed.html", families=families, family=family)


@blueprint.route("/new", methods=["GET", "POST"])
@blueprint.route("/<id:rule_id>", methods=["GET", "POST"])
def edit(rule_id: int | None = None) -> ResponseReturnValue:
    permissions.require_admin(actor())
    rule = None if rule_id is None else rules.get_rule(actor(), rule_id)
    form = RuleForm(
        data=asdict(rules.RuleDraft.of(rule) if rule else rules.RuleDraft("")),
        share=share_lists.names_of(rule.share_list.shares) if rule else None,
    )
    if form.is_ready_to_save():
        with form.showing_errors():
            saved, _ = save_after_review(
                lambda: rules.save_rule(actor(), rule_id, form.draft(), form.share.data),
                f"Save the rule “{form.name.data}”?",
                "Save rule",
            )
            flash(f"Saved the rule “{saved.name}”.", "success")
            if rules.bookings_over_limit(saved):
                return redirect(url_for(".edit", rule_id=saved.id), 303)
            return redirect(url_for(".index"), 303)
    page = render_template(
        "priorities/edit.html",
        form=form,
        rule=rule,
        over=rules.bookings_over_limit(rule) if rule else [],
        use=rules.items_in_use()[rule.id] if rule else None,
    )
    return page, form.status


@blueprint.post("/<id:rule_id>/delete")
def delete(rule_id: int) -> ResponseReturnValue:
    name = rules.get_rule(actor(), rule_id).name
    if "editing" in request.form:
        return redirect(url_for(".edit", rule_id=rule_id), 303)
    question = f"Delete the rule “{name}”?"
    save_after_review(
        lambda: rules.delete_rule(actor(), rule_id), question, "Delete rule", always=True
    )
    flash("Deleted the rule. Bookings made under it stand.", "success")
    return redirect(url_for(".index"), 303)
