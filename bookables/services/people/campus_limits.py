"""Limits who may sign in through an identity provider to some domains and groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import delete, select

from bookables.core import group_names, max_lengths
from bookables.core.i18n import N_, _
from bookables.core.text import text_problem
from bookables.db import db, fetch_rows, require_writing
from bookables.models.people import LDAP, SAML_PREFIX, Identity, SignIn, User

MAX_ENTRIES = 100
_DOMAIN = re.compile(r"(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)+", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Limits:
    """A person needs one of the domains and one of the groups. An empty list is no limit."""

    # This is the `Identity.protocol` of the people to whom the limits apply.
    protocol: str
    domains: Sequence[str]
    groups: Sequence[str]

    @property
    def are_set(self) -> bool:
        return bool(self.domains or self.groups)

    def refusal(self, domain: str, groups: Sequence[str] | None) -> str | None:
        """Returns why such a person is kept out, in English, or None if they are let in."""
        if self.domains and not domain:
            return N_("The campus did not confirm which organisation you belong to. Ask an admin.")
        if self.domains and not any(_is_within(domain, allowed) for allowed in self.domains):
            return N_("This site is not open to your organisation. Try your campus account.")
        if not self.groups:
            return None
        if groups is None:
            return N_("The campus did not say which groups you are in. Ask an admin.")
        if group_names.names_of(groups).isdisjoint(map(group_names.comparable, self.groups)):
            return N_("You are not in a group that may use this site. Ask an admin.")
        return None

    def problems(self) -> dict[str, str | None]:
        found = {
            "allowed_domains": _list_problem(self.domains, max_lengths.EXTERNAL_NAME),
            "allowed_groups": _list_problem(self.groups, max_lengths.DIRECTORY_GROUP),
        }
        wrong = [domain for domain in self.domains if not _DOMAIN.fullmatch(domain)]
        if wrong and not found["allowed_domains"]:
            found["allowed_domains"] = _(
                "“%(text)s” is not a domain such as example.edu or *.example.edu.", text=wrong[0]
            )
        return found


def domain_of(address: str) -> str:
    """Returns what follows the only @ of an address, or an empty string."""
    return address.partition("@")[2] if address.count("@") == 1 else ""


def outsiders(limits: Limits) -> dict[int, str]:
    """Returns the username, by id, of each active user who is not known to be within the limits."""
    if not limits.are_set:
        return {}
    by_saml = Identity.issuer.startswith(SAML_PREFIX)
    query = (
        select(User.id, User.username, Identity.domain, Identity.groups)
        .join(Identity)
        .where(
            User.active, Identity.issuer != LDAP, by_saml if limits.protocol == "SAML" else ~by_saml
        )
        .order_by(User.username)
    )
    return {r.id: r.username for r in fetch_rows(query) if limits.refusal(r.domain, r.groups)}


def sign_out_outsiders(limits: Limits, actor: User | None) -> None:
    """Makes those whom new limits may exclude sign in again. The actor stays, to undo a mistake."""
    require_writing()
    signed_in = set(db.session.scalars(select(SignIn.user_id)))
    leaving = (outsiders(limits).keys() & signed_in) - {actor and actor.id}
    db.session.execute(delete(SignIn).where(SignIn.user_id.in_(leaving)))


def _is_within(domain: str, allowed: str) -> bool:
    # Some letters outside ASCII, such as the Kelvin sign, become ASCII letters in lower case.
    if not domain.isascii():
        return False
    domain, allowed = domain.lower(), allowed.lower()
    return domain.endswith(allowed[1:]) if allowed.startswith("*.") else domain == allowed


def _list_problem(entries: Sequence[str], longest: int) -> str | None:
    if len(entries) > MAX_ENTRIES:
        return _("Give at most %(most)s.", most=MAX_ENTRIES)
    return next(filter(None, (text_problem(entry, longest) for entry in entries)), None)
