from dataclasses import asdict

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from bookables.services import access, rules, shares
from bookables.web.priorities.forms import RuleForm
from bookables.web.security import actor

blueprint = Blueprint("priorities", __name__, url_prefix="/admin/priorities")


@blueprint.before_request
def admins_only() -> None:
    access.require_admin(actor())


@blueprint.get("")
def index() -> str:
    rows = [(rule, shares.names_of(rule.share_list.shares)) for rule in rules.all_rules()]
    return render_template("priorities/index.html", rows=rows)


@blueprint.route("/new", methods=["GET", "POST"])
@blueprint.route("/<id:rule_id>", methods=["GET", "POST"])
def edit(rule_id: int | None = None) -> ResponseReturnValue:
    rule = None if rule_id is None else rules.get_rule(actor(), rule_id)
    form = RuleForm(
        data=asdict(rules.RuleDraft.of(rule) if rule else rules.RuleDraft("")),
        share=shares.names_of(rule.share_list.shares) if rule else None,
    )
    if form.validate_on_submit():
        with form.showing_errors():
            saved, _ = rules.save_rule(actor(), rule_id, form.draft(), form.share.data)
            flash(f"Saved the rule “{saved.name}”.", "success")
            if rules.bookings_over_limit(saved):
                return redirect(url_for(".edit", rule_id=saved.id), 303)
            return redirect(url_for(".index"), 303)
    over = rules.bookings_over_limit(rule) if rule else []
    return render_template("priorities/edit.html", form=form, rule=rule, over=over), form.status


@blueprint.post("/<id:rule_id>/delete")
def delete(rule_id: int) -> ResponseReturnValue:
    rules.delete_rule(actor(), rule_id)
    flash("Deleted the rule. Bookings made under it stand.", "success")
    return redirect(url_for(".index"), 303)
