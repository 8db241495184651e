"""Sets the site's currency, and the price of a seat-hour of each resource.

Each session keeps the price at which it began, so nothing here can change a past cost.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from babel import numbers
from sqlalchemy import select

from bookables.core.i18n import _, current_language
from bookables.core.messages import Message
from bookables.db import db, fetch_all, writing
from bookables.errors import Invalid, raise_if_invalid
from bookables.models.bookings import GpuSession
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.models.prices import PRICE_DECIMALS, Price
from bookables.services.base import events, permissions
from bookables.services.base.site import get_site
from bookables.services.hardware import catalog

# With this limit, a price times the seconds of the longest session fits in the database's integers.
HIGHEST_PRICE = 1_000_000
_AMOUNT = re.compile(rf"(\d+|\d*\.\d{{1,{PRICE_DECIMALS}}})", re.ASCII)


@dataclass(frozen=True)
class ResourcePrice:
    resource: Resource
    amount: Decimal | None


def price_list(actor: User) -> list[ResourcePrice]:
    """Returns every resource for an admin, and for anyone else those that are open to them."""
    if actor.is_admin:
        resources = list(fetch_all(select(Resource)))
    else:
        resources = [offer.resource for offer in catalog.offers_for(actor)]
    amounts = {row.resource_id: _trimmed(row.amount) for row in fetch_all(select(Price))}
    resources.sort(key=lambda resource: (resource.name.casefold(), resource.profile))
    return [ResourcePrice(resource, amounts.get(resource.id)) for resource in resources]


def currency_is_fixed() -> bool:
    """Says whether a session has had a price. Another currency would then misstate its cost."""
    priced = select(GpuSession.id).where(GpuSession.price.is_not(None))
    return db.session.scalar(priced.order_by(GpuSession.id.desc()).limit(1)) is not None


def set_currency(actor: User | None, code: str) -> bool:
    """Sets the site's currency by its ISO 4217 code, and returns whether it changed."""
    with writing():
        permissions.require_admin(actor)
        code, site = code.strip().upper(), get_site()
        if code == site.currency:
            return False
        if currency_is_fixed():
            problem = _(
                "Sessions already have costs in %(currency)s, so it cannot change.",
                currency=site.currency,
            )
            raise Invalid({"currency": problem})
        if not numbers.is_currency(code):
            raise Invalid({"currency": _("Give a currency's code, such as EUR, GBP or USD.")})
        changes = events.assign(site, {"currency": code})
        events.log(actor, Message("report_event.currency_changed"), changes=changes)
        return True


def set_prices(actor: User | None, written: Mapping[str, str]) -> bool:
    """Sets prices by profile, from text such as "0.40". Empty text removes a price.

    Returns whether any changed. An error is reported under its profile's name.
    """
    with writing():
        permissions.require_admin(actor)
        resources = {resource.profile: resource for resource in fetch_all(select(Resource))}
        problems = {
            profile: _problem(text) if profile in resources else _("There is no such resource.")
            for profile, text in written.items()
        }
        raise_if_invalid(problems)
        if any(written.values()) and not get_site().currency:
            raise Invalid({"currency": _("Choose the site's currency before giving a price.")})
        changed = [
            _set_price(actor, resources[profile], Decimal(text) if text else None)
            for profile, text in written.items()
        ]
        return any(changed)


def decimals() -> int:
    """Returns how many decimals the site's currency has, such as 2 for the euro."""
    return numbers.get_currency_precision(get_site().currency)


def format_money(amount: Decimal | int) -> str:
    """Formats an amount for the reader, as "€1,200.50" or "1.200,50 €". It is never rounded."""
    exact = amount == round(amount, decimals())
    return numbers.format_currency(
        amount, get_site().currency, locale=current_language.get(), decimal_quantization=exact
    )


def _problem(text: str) -> str | None:
    if text and not (_AMOUNT.fullmatch(text) and Decimal(text) <= HIGHEST_PRICE):
        return _("Give a price such as 0.40, with at most four decimals, up to a million.")
    return None


def _set_price(actor: User | None, resource: Resource, amount: Decimal | None) -> bool:
    row = db.session.get(Price, resource.id)
    before = row.amount if row else None
    if amount == before:
        return False
    if amount is None:
        db.session.delete(row)
    else:
        db.session.merge(Price(resource_id=resource.id, amount=amount))
    currency = get_site().currency
    pair = [None if each is None else f"{_trimmed(each)} {currency}" for each in (before, amount)]
    event = Message("report_event.price_changed", profile=resource.profile)
    events.log(actor, event, changes={"price": pair})
    return True


def _trimmed(amount: Decimal) -> Decimal:
    """Drops the zeros that follow the currency's own decimals, so that 0.4000 becomes 0.40."""
    rounded = round(amount, decimals())
    return rounded if rounded == amount else amount.normalize()
