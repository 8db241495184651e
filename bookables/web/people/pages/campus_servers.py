"""Pages for the settings of the campus's servers, and for directory group mappings."""

from dataclasses import asdict
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import N_, _, translate
from bookables.core.sharing import Role
from bookables.db import fetch_all, stop_reading
from bookables.errors import Conflict, Unreachable
from bookables.services.notifications import mail
from bookables.services.people import (
    campus_accounts,
    campus_limits,
    campus_server_changes,
    campus_servers,
    saml_extra,
)
from bookables.web.base.forms import flashing_errors
from bookables.web.base.guards import admins_only
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table
from bookables.web.people import campus_forms as forms

blueprint = Blueprint("servers", __name__, url_prefix="/admin/settings")
blueprint.before_request(admins_only)

_FORMS = {
    "mail": forms.MailForm,
    "ldap": forms.LdapForm,
    "oidc": forms.OidcForm,
    "saml": forms.SamlForm,
}
_SAVED = {
    "mail": N_("Saved the e-mail settings."),
    "ldap": N_("Saved the LDAP settings."),
    "oidc": N_("Saved the OpenID Connect settings."),
    "saml": N_("Saved the SAML settings."),
}


@blueprint.route("/<any(mail, ldap, oidc, saml):server>", methods=["GET", "POST"])
def edit(server: str) -> ResponseReturnValue:
    form = _form(server)
    if form.validate_on_submit():
        with form.showing_errors():
            campus_server_changes.change(actor(), campus_servers.KINDS[server], form.values())
            flash(translate(_SAVED[server]), "success")
            return redirect(request.path, 303)
    return _page(server, form, forms.LookUpForm(formdata=None)), form.status


@blueprint.post("/mail/check")
def check_mail() -> ResponseReturnValue:
    with flashing_errors():
        mail.queue_test(actor())
        flash(_("A test to %(address)s is on its way.", address=actor().email), "success")
        return redirect(url_for("webhooks.list_deliveries"), 303)
    return redirect(url_for(".edit", server="mail"), 303)


@blueprint.post("/ldap/check")
def check_ldap() -> ResponseReturnValue:
    from bookables.services.people import ldap

    lookup_form, saved = forms.LookUpForm(), campus_servers.load(campus_servers.Ldap)
    found, matched = None, []
    if lookup_form.validate_on_submit():
        stop_reading()
        try:
            if found := ldap.look_up(saved, lookup_form.person.data or ""):
                matched = campus_accounts.matching_mappings(found.groups or ())
            else:
                lookup_form.add_error(
                    "person", _("The directory answers, but not with exactly one person.")
                )
        except (Conflict, Unreachable) as error:
            lookup_form.add_error("person", str(error))
    page = _page("ldap", _form("ldap", formdata=None), lookup_form, found=found, matched=matched)
    return page, lookup_form.status


@blueprint.post("/oidc/check")
def check_oidc() -> ResponseReturnValue:
    from bookables.services.people import openid

    saved = campus_servers.load(campus_servers.Oidc)
    stop_reading()
    try:
        openid.check(saved)
        flash(_("The provider answers, and its signing keys were read."), "success")
    except (Conflict, Unreachable) as error:
        flash(_("The provider cannot be used. %(cause)s", cause=error), "danger")
    return redirect(url_for(".edit", server="oidc"), 303)


@blueprint.post("/saml/check")
def check_saml() -> ResponseReturnValue:
    saved = campus_servers.load(campus_servers.Saml)
    stop_reading()
    try:
        entity_id = saml_extra.load().check(saved)
        flash(_("The metadata of %(provider)s was read.", provider=entity_id), "success")
    except (Conflict, Unreachable) as error:
        flash(_("The provider cannot be used. %(cause)s", cause=error), "danger")
    return redirect(url_for(".edit", server="saml"), 303)


@blueprint.post("/saml/key")
def renew_saml_key() -> ResponseReturnValue:
    with flashing_errors():
        campus_server_changes.renew_saml_key(actor())
        flash(_("Made a new key. Give the provider the site's metadata again."), "success")
    return redirect(url_for(".edit", server="saml"), 303)


@blueprint.route("/mappings", methods=["GET", "POST"])
def mappings() -> ResponseReturnValue:
    form = forms.MappingForm()
    if form.validate_on_submit():
        with form.showing_errors():
            role = Role(form.role.data) if form.role.data else None
            names = form.category.data or "", form.group.data or ""
            campus_accounts.add_mapping(actor(), form.directory_group.data or "", role, *names)
            flash(_("Added the mapping. It applies at each person's next sign-in."), "success")
            return redirect(request.path, 303)
    columns = [
        Column("order", _("No."), lambda m: m.id),
        Column("directory_group", _("Directory group"), lambda m: m.directory_group),
        Column("role", _("Role"), lambda m: m.role, style="words"),
        Column("category", _("Category"), lambda m: m.category and m.category.name),
        Column("group", _("Group"), lambda m: m.group and m.group.name),
    ]
    table = Table("mappings", fetch_all(campus_accounts.mappings(actor())), columns, "order")
    return table.respond("people/campus/mappings.html", form.status, form=form)


@blueprint.post("/mappings/<id:mapping_id>/delete")
def delete_mapping(mapping_id: int) -> ResponseReturnValue:
    campus_accounts.remove_mapping(actor(), mapping_id)
    flash(_("Removed the mapping. People lose what it gave at their next sign-in."), "success")
    return redirect(url_for(".mappings"), 303)


def _form(server: str, **options: Any) -> forms.ServerForm:
    stored = asdict(campus_servers.load(campus_servers.KINDS[server])) | {"secret": ""}
    if stored.get("site_url") == "":
        stored["site_url"] = request.url_root.rstrip("/")
    return _FORMS[server](data=stored, **options)


def _page(
    server: str, form: forms.ServerForm, lookup_form: forms.LookUpForm, **context: Any
) -> str:
    saved = campus_servers.load(campus_servers.KINDS[server])
    context |= {"form": form, "lookup_form": lookup_form, "saved": saved, "server": server}
    if isinstance(saved, campus_servers.Provider):
        context["outsiders"] = campus_limits.outsiders(saved.limits)
    if server == "saml":
        context["needs"] = campus_servers.saml_needs()
    return render_template(f"people/campus/{server}.html", **context)
