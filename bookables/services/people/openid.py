"""Signs people in with OpenID Connect's authorization code flow, using PKCE and a nonce.

Authlib checks the tokens.
"""

import logging
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.flask_client import FlaskIntegration, FlaskOAuth2App
from authlib.integrations.requests_client import OAuth2Session
from joserfc.errors import JoseError
from requests import HTTPError

from bookables.core.i18n import _
from bookables.errors import Conflict, Forbidden, Unreachable
from bookables.services.people import campus_limits
from bookables.services.people.campus_accounts import CampusPerson
from bookables.services.people.campus_servers import Oidc
from hypervisor import network_errors

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 3
_GOOGLE = ("https://accounts.google.com", "accounts.google.com")
# Some providers send a flag as text.
_YES, _NO = (True, "true", "1"), (False, "false", "0")
# Authlib does not check the shape of the provider's JSON, so a wrong one raises built-in errors.
_BAD_ANSWERS = (ValueError, RuntimeError, TypeError, KeyError, AttributeError)


class _Session(OAuth2Session):  # type: ignore[misc]
    def merge_environment_settings(self, *args: Any) -> Any:
        """Keeps REQUESTS_CA_BUNDLE from overriding the CA certificate that an admin entered."""
        settings = super().merge_environment_settings(*args)
        return settings | {"verify": self.verify} if isinstance(self.verify, str) else settings


class _Client(FlaskOAuth2App):  # type: ignore[misc]
    client_cls = _Session


def begin(provider: Oidc, callback: str) -> tuple[str, dict[str, str]]:
    """Returns the provider's sign-in URL, and the values to keep in the cookie for `finish`."""
    with _client(provider) as client:
        pending: dict[str, str] = client.create_authorization_url(callback)
    return pending.pop("url"), pending | {"callback": callback}


def finish(provider: Oidc, pending: Mapping[str, str], answer: Mapping[str, str]) -> CampusPerson:
    """Checks the provider's answer against `pending`, and returns who has signed in."""
    state = answer.get("state", "").encode()
    if not pending or not secrets.compare_digest(pending["state"].encode(), state):
        raise Forbidden(_("That sign-in was not begun in this browser, or is used up. Try again."))
    if not answer.get("code"):
        log.warning("The OpenID provider refused a sign-in: %r", answer.get("error"))
        raise Forbidden(_("The campus did not sign you in."))
    with _client(provider) as client:
        token = client.fetch_access_token(
            pending["callback"], code=answer["code"], code_verifier=pending["code_verifier"]
        )
        id_claims = client.parse_id_token(token, pending["nonce"])
        if id_claims is None:
            raise Unreachable(_("The campus's sign-in service sent no ID token."))
        claims = dict(id_claims)
        # Many providers keep the ID token small, and give the other claims only as userinfo.
        wanted = {provider.username_claim, provider.groups_claim.split(".")[0], "name", "email"}
        if provider.allowed_domains and not _domain(claims):
            wanted.add("email_verified")
        info = {}
        if wanted - {""} - claims.keys() and "userinfo_endpoint" in client.server_metadata:
            info = dict(client.userinfo(token={**token, "userinfo": id_claims}))
    return _person_from(provider, claims, info)


def check(provider: Oidc) -> None:
    """Fetches the provider's keys, so that an admin can test the settings.

    Unlike at sign-in, an error names its cause.
    """
    if not provider.issuer:
        raise Conflict(_("Save the provider's issuer first."))
    with _client(provider, explain=True) as client:
        client.fetch_jwk_set()
        if "{tenantid}" in client.server_metadata["issuer"]:
            raise Unreachable(
                _("That issuer stands for every Microsoft tenant. Use your own tenant's.")
            )


@contextmanager
def _client(provider: Oidc, *, explain: bool = False) -> Iterator[Any]:
    """Yields a client whose errors become `Unreachable`, with the cause only if `explain`."""
    options: dict[str, Any] = {
        "scope": provider.scopes,
        "code_challenge_method": "S256",
        "default_timeout": TIMEOUT_SECONDS,
    }
    # requests takes a certificate only as a file.
    with tempfile.NamedTemporaryFile("w", suffix=".pem") as authority:
        if provider.ca_certificate:
            print(provider.ca_certificate, file=authority, flush=True)
            options["verify"] = authority.name
        try:
            yield _Client(
                FlaskIntegration("campus"),
                "campus",
                client_id=provider.client_id,
                client_secret=provider.readable_secret() or None,
                server_metadata_url=(
                    f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration"
                ),
                client_kwargs=options,
            )
        except (AuthlibBaseError, JoseError, OSError, *_BAD_ANSWERS) as error:
            log.warning("Cannot use the OpenID provider: %s", error)
            plain = _(
                "The campus's sign-in service did not answer as it should. Try again shortly."
            )
            raise Unreachable(_cause_of(error) if explain else plain) from None


def _cause_of(error: Exception) -> str:
    if isinstance(error, HTTPError) and error.response is not None:
        status = error.response.status_code
        return _("It answered with HTTP %(status)s. Check the issuer's address.", status=status)
    senseless = _("Its answer is not an OpenID Connect configuration. Check the issuer's address.")
    return network_errors.explain(error, senseless)


def _person_from(provider: Oidc, token: dict[str, Any], info: dict[str, Any]) -> CampusPerson:
    claims = info | token

    def text(name: str) -> str:
        return value if isinstance(value := _claim(claims, name), str) else ""

    email = "" if claims.get("email_verified") in _NO else text("email")
    groups = _claim(claims, provider.groups_claim)
    names = [group for group in (groups if isinstance(groups, list) else [groups]) if group]
    username = text(provider.username_claim) or email or text("sub")
    is_unknown = groups is None and any(
        _leaves_out(provider.groups_claim, c) for c in (token, info)
    )
    return CampusPerson(
        issuer=text("iss"),
        subject=text("sub"),
        username=username,
        name=text("name"),
        email=email,
        groups=None if is_unknown else list(map(str, names)),
        # Each source is read apart, so that one's flag cannot vouch for the other's address.
        domain=_domain(token) or _domain(info | {"iss": token["iss"]}),
    )


def _domain(claims: dict[str, Any]) -> str:
    """Returns the domain that the provider vouches for, or an empty string."""
    if claims["iss"] in _GOOGLE:
        # A private Google account can keep a campus address for life. It has no `hd`.
        return str(claims.get("hd") or "")
    # Entra ID sends `xms_edov` in place of the standard claim.
    is_verified = claims.get("email_verified", claims.get("xms_edov")) in _YES
    return campus_limits.domain_of(str(claims.get("email"))) if is_verified else ""


def _leaves_out(name: str, claims: dict[str, Any]) -> bool:
    """Returns whether the provider says that it has this claim, but did not send it."""
    elsewhere = claims.get("_claim_names")
    if isinstance(elsewhere, dict) and elsewhere.keys() & {name, name.partition(".")[0]}:
        return True
    return name == "groups" and claims.get("hasgroups") in _YES


def _claim(claims: dict[str, Any], name: str) -> Any:
    """Returns a claim's value. A dotted name, such as realm_access.roles, reads a nested one."""
    if name in claims:
        return claims[name]
    outer, _dot, inner = name.partition(".")
    return _claim(claims[outer], inner) if isinstance(claims.get(outer), dict) else None
