"""Pages for priority rules, and for which rule applies to each person."""

from dataclasses import asdict
from typing import Any, NamedTuple

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import N_, _, translate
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

NO_RULE = N_("None: cannot book")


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
        column("priority", _("Priority"), "text"),
        column("forbid_time", _("Forbid time"), "minutes"),
        column("max_time", _("Max time"), "minutes"),
        column("max_items", _("Max items"), "text"),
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
            _("Name"),
            lambda r: r.rule.name,
            link=lambda r: url_for(".edit", rule_id=r.rule.id),
        ),
        Column("family", _("Rule"), lambda r: r.rule.family),
        *_limit_columns(lambda line: line.rule),
        Column("now", _("In use"), lambda r: r.in_use),
        Column("week", _("Week's peak"), lambda r: max(r.week)),
        Column("share", _("Shared with"), lambda r: r.shared_with, style="list"),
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
        return row[1].rule.name if row[1].rule else translate(NO_RULE)

    def filter_value(row: tuple[effective_rules.Member, effective_rules.RuleMatch]) -> str:
        """The value goes into the address, so it is the same in every language."""
        return row[1].rule.name if row[1].rule else NO_RULE

    columns = [
        Column(
            "username",
            _("Person"),
            lambda row: row[0].username,
            link=lambda row: url_for("people.edit", user_id=row[0].id),
        ),
        Column("category", _("Category"), lambda row: row[0].category),
        Column("applies", _("Rule that applies"), rule_name),
        *_limit_columns(lambda row: row[1].rule),
        Column("share", _("Share that matched"), lambda row: row[1].share),
        Column("lost", _("Rules that lost"), lambda row: row[1].lost, style="list"),
    ]
    applying = dict(sorted({filter_value(row): rule_name(row) for row in rows}.items()))
    filters = [
        Filter("applies", _("Applies"), lambda n: lambda row: filter_value(row) == n, applying)
    ]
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
            saved, _changed = save_after_review(
                lambda: rules.save_rule(actor(), rule_id, form.draft(), form.share.data),
                _("Save the rule “%(name)s”?", name=form.name.data),
                _("Save rule"),
            )
            flash(_("Saved the rule “%(name)s”.", name=saved.name), "success")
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
    question = _("Delete the rule “%(name)s”?", name=name)
    save_after_review(
        lambda: rules.delete_rule(actor(), rule_id), question, _("Delete rule"), always=True
    )
    flash(_("Deleted the rule. Bookings made under it stand."), "success")
    return redirect(url_for(".index"), 303)
