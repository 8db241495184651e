"""Reads who has signed in from a SAML assertion that has been checked."""

import logging
from collections import defaultdict
from typing import Any

from saml2.attributemaps import saml_uri
from saml2.saml import NAMEID_FORMAT_PERSISTENT

from bookables.core.i18n import _
from bookables.errors import Forbidden
from bookables.models.people import SAML_PREFIX
from bookables.services.people.campus_accounts import CampusPerson
from bookables.services.people.campus_limits import domain_of
from bookables.services.people.campus_servers import Saml

log = logging.getLogger(__name__)

_CLAIMS = "http://schemas.xmlsoap.org/ws/2005/05/identity/claims/"
_ENTRA = "http://schemas.microsoft.com/identity/claims/"
_GROUPS_LEFT_OUT = "http://schemas.microsoft.com/claims/groups.link"
# None of these is ever given to another person. A principal name or an address can be.
_STABLE_IDS = (
    *("subject-id", "pairwise-id", "eduPersonUniqueId", "eduPersonTargetedID"),
    f"{_ENTRA}objectidentifier",
)
_SHORT_NAMES = {name.lower(): short.lower() for name, short in saml_uri.MAP["fro"].items()}


def person_from(provider: Saml, entity_id: str, assertion: Any, name_id: Any) -> CampusPerson:
    attributes = _attributes(assertion)

    def values(*names: str) -> list[str]:
        return [value for name in names for value in attributes.get(_key(name), ())]

    def first(*names: str) -> str:
        return next(iter(values(*names)), "")

    # Each id is stored with its attribute's name, so that two kinds can never be confused.
    names = (provider.id_attribute, *_STABLE_IDS)
    subjects = [f"{_key(name)}:{first(name)}" for name in names if first(name)]
    if name_id is not None and name_id.format == NAMEID_FORMAT_PERSISTENT and name_id.text:
        # This is the same id as that attribute, in another place.
        subjects.append(f"edupersontargetedid:{name_id.text.strip()}")
    if not subjects:
        log.warning("The SAML provider sent no stable id, but only: %s", sorted(attributes))
        raise Forbidden(_("The campus gave no usable id for you. Ask an admin."))
    username, email = first(provider.username_attribute), first("mail", f"{_CLAIMS}emailaddress")
    parts = first("givenName", f"{_CLAIMS}givenname"), first("sn", f"{_CLAIMS}surname")
    groups = values(*provider.groups_attributes.split())
    # People can often edit their own address, so it says nothing of their organisation.
    scoped = first("eduPersonPrincipalName", "subject-id", "pairwise-id", f"{_CLAIMS}name")
    return CampusPerson(
        issuer=SAML_PREFIX + entity_id,
        subject=subjects[0],
        # An address must not stand in for the username, or it could claim a roster's account.
        username=username or first("eduPersonPrincipalName", "uid", f"{_CLAIMS}name"),
        name=first("displayName", f"{_ENTRA}displayname") or " ".join(parts).strip() or first("cn"),
        email=email,
        groups=None if first(_GROUPS_LEFT_OUT) else groups,
        domain=domain_of(scoped) or first("schacHomeOrganization"),
        other_subjects=subjects[1:],
    )


def _key(name: str) -> str:
    """Returns one name for an attribute, whether it is given by OID, by URN or by short name."""
    name = name.strip().lower()
    return _SHORT_NAMES.get(name) or name.removeprefix("urn:mace:dir:attribute-def:")


def _attributes(assertion: Any) -> dict[str, list[str]]:
    found = defaultdict(list)
    for statement in assertion.attribute_statement:
        for attribute in statement.attribute:
            for value in attribute.attribute_value:
                # The value of eduPersonTargetedID is inside an element of its own.
                holder = value.extension_elements[0] if value.extension_elements else value
                if text := (holder.text or "").strip():
                    found[_key(attribute.name or "")].append(text)
    return dict(found)
