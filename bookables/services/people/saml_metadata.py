"""Checks an identity provider's SAML metadata. Importing this needs the `saml` extra."""

from saml2 import BINDING_HTTP_REDIRECT, SAMLError
from saml2.mdstore import InMemoryMetaData, TooOld

from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.text import text_problem
from bookables.errors import Unreachable
from bookables.models.people import SAML_PREFIX


def provider_in(xml: str | bytes, *, check_date: bool = True) -> str:
    """Returns the entity id of the one provider in the metadata, or raises `Unreachable`."""
    try:
        store = _parsed(xml, check_date=False)
        entity_ids = [key for key, entity in store.items() if "idpsso_descriptor" in entity]
        if not entity_ids:
            raise Unreachable(_("That is not the metadata of a SAML 2 identity provider."))
        if len(store) > 1:
            raise Unreachable(_("That describes several services. Give only your provider's."))
        entity_id: str = entity_ids[0]
        services = store.service(
            entity_id, "idpsso_descriptor", "single_sign_on_service", BINDING_HTTP_REDIRECT
        )
        addresses = [service["location"] for service in services]
        has_certificate = bool(store.certs(entity_id, "idpsso", "signing"))
        if text_problem(SAML_PREFIX + entity_id, max_lengths.SETTING):
            raise ValueError("The entity id cannot be stored")
    # pysaml2 does not check the document's shape, so a wrong one raises built-in errors.
    except (SAMLError, ValueError, KeyError, TypeError, AttributeError, SyntaxError):
        raise Unreachable(_("That is not the metadata of a SAML 2 identity provider.")) from None
    if not (addresses and addresses[0].startswith(("https://", "http://"))):
        raise Unreachable(_("The metadata has no sign-in address for the HTTP-Redirect binding."))
    if not has_certificate:
        raise Unreachable(_("The metadata has no signing certificate."))
    if check_date and not _is_current(xml):
        raise Unreachable(_("The metadata has expired. Get the provider's current one."))
    return entity_id


def _is_current(xml: str | bytes) -> bool:
    try:
        return len(_parsed(xml, check_date=True)) == 1
    except TooOld:
        # An expired entity is dropped, but an expired list of entities raises.
        return False


def _parsed(xml: str | bytes, *, check_date: bool) -> InMemoryMetaData:
    store = InMemoryMetaData(None, check_validity=check_date)
    store.parse(xml)
    return store
