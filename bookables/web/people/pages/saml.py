"""Pages for signing in through SAML, and the site's own SAML metadata."""

from flask import Blueprint, Response, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _
from bookables.db import stop_reading
from bookables.errors import Forbidden, NotFound, Unreachable
from bookables.services.changes.campus_sign_in import sync_account
from bookables.services.people import campus_servers, credentials, saml_extra
from bookables.services.people.campus_servers import Saml
from bookables.web.base.security import csrf
from bookables.web.people.pages import sign_in

blueprint = Blueprint("saml", __name__, url_prefix="/saml")


@blueprint.get("/login")
def start() -> ResponseReturnValue:
    """Redirects to the provider. A link leads here, since no form may lead to another site."""
    try:
        provider = sign_in.enabled_provider(Saml)
        address, pending = saml_extra.load().begin(provider)
    except (Unreachable, Forbidden) as error:
        return sign_in.refusal_page(error)
    session["saml"] = pending | {"next": sign_in.wanted_page()}
    return redirect(address)


@blueprint.route("/acs", methods=["GET", "POST"])
@csrf.exempt  # type: ignore[untyped-decorator]
def receive() -> ResponseReturnValue:
    """Finishes a sign-in when the provider's page posts its answer.

    The browser leaves the session cookie out of another site's post, and only the cookie proves
    that this browser began the sign-in. So a page of this site first posts the answer again. That
    page must not touch the session, or its new cookie would replace the one that was left out.
    """
    if request.method != "POST":
        # The page that shows a refusal is loaded again when someone chooses a language on it.
        return redirect(url_for("auth.sign_in"))
    answer = request.form.get("SAMLResponse", "")
    if "posted_again" not in request.form:
        return render_template("people/campus/saml_return.html", answer=answer)
    pending = session.pop("saml", {})
    try:
        provider = sign_in.enabled_provider(Saml)
        user = sync_account(saml_extra.load().finish(provider, pending, answer), provider.limits)
    except (Unreachable, Forbidden) as error:
        return sign_in.refusal_page(error)
    return sign_in.start_session(credentials.open_session(user), pending["next"])


@blueprint.get("/metadata")
def metadata() -> ResponseReturnValue:
    """Describes the site even while SAML is off, since it is registered before it is turned on."""
    provider = campus_servers.load(Saml)
    stop_reading()
    if not (provider.site_url and provider.certificate):
        raise NotFound(_("This site does not use a campus sign-in service."))
    xml = saml_extra.load().own_metadata(provider)
    return Response(xml, mimetype="application/samlmetadata+xml")
