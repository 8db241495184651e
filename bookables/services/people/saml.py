"""Signs people in with SAML 2's web browser profile. pysaml2 and xmlsec1 check the answers.

Importing this needs the `saml` extra, so callers get it from `saml_extra.load`.
"""

import logging
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from saml2 import BINDING_HTTP_POST, BINDING_HTTP_REDIRECT, xmldsig
from saml2.client import Saml2Client
from saml2.config import SPConfig
from saml2.metadata import entity_descriptor
from saml2.response import StatusError
from saml2.saml import NAME_FORMAT_URI, NAMEID_FORMAT_PERSISTENT
from sqlalchemy import delete

from bookables import clock
from bookables.core.i18n import _
from bookables.db import db, writing
from bookables.errors import Conflict, Forbidden, Unreachable
from bookables.models.people import AnsweredSamlRequest
from bookables.services.people import campus_http, saml_attributes, saml_metadata
from bookables.services.people.campus_accounts import CampusPerson
from bookables.services.people.campus_servers import Saml

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 3
# Fetched metadata is used for this long, so a provider's new key is learnt without an admin.
METADATA_SECONDS = 600
REQUEST_LIFETIME = timedelta(minutes=30)
CLOCK_SKEW_SECONDS = 180
_REQUESTED = [
    *("eduPersonPrincipalName", "subject-id", "eduPersonUniqueId"),
    *("displayName", "givenName", "sn", "mail"),
    *("eduPersonScopedAffiliation", "eduPersonEntitlement", "isMemberOf"),
]
# This holds when each address's metadata was fetched, and the metadata.
_fetched: dict[str, tuple[float, bytes]] = {}


def begin(provider: Saml) -> tuple[str, dict[str, str]]:
    """Returns the provider's sign-in URL, and the values to keep in the cookie for `finish`."""
    with _client(provider) as (client, entity_id):
        request_id, sent = client.prepare_for_authenticate(entity_id, binding=BINDING_HTTP_REDIRECT)
    expires = clock.real_now() + REQUEST_LIFETIME
    return dict(sent["headers"])["Location"], {"id": request_id, "expires": expires.isoformat()}


def finish(provider: Saml, pending: Mapping[str, str], answer: str) -> CampusPerson:
    """Checks that the provider's answer is the first to `pending`, and returns who signed in."""
    if not pending or (expires := datetime.fromisoformat(pending["expires"])) <= clock.real_now():
        raise _used_up()
    with _client(provider) as (client, entity_id):
        response = _checked(client, provider, pending["id"], answer)
    with writing():
        if db.session.get(AnsweredSamlRequest, pending["id"]):
            raise _used_up()
        # The rows outlive their requests, in case the servers' clocks differ.
        old = AnsweredSamlRequest.expires_at < clock.real_now() - timedelta(days=1)
        db.session.execute(delete(AnsweredSamlRequest).where(old))
        db.session.add(AnsweredSamlRequest(id=pending["id"], expires_at=expires))
    return saml_attributes.person_from(provider, entity_id, response.assertion, response.name_id)


def check(provider: Saml) -> str:
    """Reads the provider's metadata afresh for an admin, and returns its entity id.

    Unlike at sign-in, an error names its cause.
    """
    if not (provider.metadata or provider.metadata_url):
        raise Conflict(_("Save the provider's metadata first."))
    _fetched.pop(provider.metadata_url, None)
    return saml_metadata.provider_in(_provider_metadata(provider))


def own_metadata(provider: Saml) -> bytes:
    """Returns the document with which the site is registered at the provider."""
    with _configuration(provider) as configuration:
        xml: bytes = entity_descriptor(configuration).to_string()
        return xml


def _used_up() -> Forbidden:
    return Forbidden(_("That sign-in was not begun in this browser, or is used up. Try again."))


def _checked(client: Any, provider: Saml, request_id: str, answer: str) -> Any:
    try:
        response = client.parse_authn_request_response(
            answer,
            BINDING_HTTP_POST,
            outstanding={request_id: "/"},
            # Without this, pysaml2 does not check the assertion's recipient.
            conv_info={"entity_id": provider.entity_id},
        )
        # pysaml2 answers some faults with a response that it has not read.
        if response is None or response.assertion is None or len(response.assertions) != 1:
            raise ValueError("It has no single assertion that is meant for this address.")
        # pysaml2 checks an audience only if there is one.
        conditions = response.assertion.conditions
        if not (conditions and conditions.audience_restriction):
            raise ValueError("Its assertion names no audience.")
    except StatusError:
        raise Forbidden(_("The campus did not sign you in.")) from None
    except Exception as error:
        # pysaml2 raises a bare `Exception` for several faults, such as a wrong audience.
        log.warning("Refused a SAML response: %.300r", error)
        raise Forbidden(
            _("The campus's answer could not be trusted. Try again, or ask an admin.")
        ) from None
    return response


def _provider_metadata(provider: Saml) -> str | bytes:
    if not (url := provider.metadata_url):
        return provider.metadata
    if (kept := _fetched.get(url)) and time.monotonic() - kept[0] < METADATA_SECONDS:
        return kept[1]
    status, xml = campus_http.fetch(provider, url, TIMEOUT_SECONDS)
    if status != 200:
        raise Unreachable(
            _("It answered with HTTP %(status)s. Check the metadata's address.", status=status)
        )
    if len(xml) == campus_http.MAX_BYTES:
        raise Unreachable(_("That describes several services. Give only your provider's."))
    saml_metadata.provider_in(xml)
    _fetched[url] = time.monotonic(), xml
    return xml


@contextmanager
def _client(provider: Saml) -> Iterator[tuple[Any, str]]:
    """Yields a client that knows only this provider, and the provider's entity id."""
    try:
        xml = _provider_metadata(provider)
        entity_id = saml_metadata.provider_in(xml)
    except Unreachable as error:
        log.warning("Cannot use the SAML provider's metadata: %s", error)
        raise Unreachable(
            _("The campus's sign-in service did not answer as it should. Try again shortly.")
        ) from None
    with _configuration(provider, metadata={"inline": [xml]}) as configuration:
        yield Saml2Client(configuration), entity_id


@contextmanager
def _configuration(provider: Saml, **more: object) -> Iterator[Any]:
    # xmlsec1 takes a key only as a file. Only this user can open the folder.
    with tempfile.TemporaryDirectory() as folder:
        key, certificate = Path(folder, "key.pem"), Path(folder, "certificate.pem")
        key.write_text(provider.readable_secret())
        certificate.write_text(provider.certificate)
        files = {"key_file": str(key), "cert_file": str(certificate)}
        service = {
            "endpoints": {"assertion_consumer_service": [(provider.reply_url, BINDING_HTTP_POST)]},
            "allow_unsolicited": False,
            "want_response_signed": True,
            # The response's signature covers its assertion.
            "want_assertions_signed": False,
            "authn_requests_signed": True,
            "signing_algorithm": xmldsig.SIG_RSA_SHA256,
            "digest_algorithm": xmldsig.DIGEST_SHA256,
            "name_id_format": [NAMEID_FORMAT_PERSISTENT],
            "optional_attributes": _REQUESTED,
            "requested_attribute_name_format": NAME_FORMAT_URI,
        }
        settings = {
            "entityid": provider.entity_id,
            "name": "Bookables",
            "service": {"sp": service},
            "encryption_keypairs": [files],
            "only_use_keys_in_metadata": True,
            "allow_unknown_attributes": True,
            "accepted_time_diff": CLOCK_SKEW_SECONDS,
        }
        yield SPConfig().load(settings | files | more)
