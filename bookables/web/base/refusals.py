"""Shows a refusal at the top of a page, with a button for each thing that would work instead."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from flask import flash, get_template_attribute

from bookables.errors import Refused


@dataclass(frozen=True)
class Offer:
    """A button that posts `fields` to the address `action`."""

    label: str
    action: str
    fields: dict[str, str]
    displaces: bool = False


OffersFor = Callable[[Refused], Sequence[Offer]]


def no_offers(refused: Refused) -> Sequence[Offer]:
    return ()


def flash_refusal(refused: Refused, offers: Sequence[Offer], lead: str = "") -> None:
    """Shows the refusal on the next page that is rendered. `lead` is a sentence to put first."""
    flash(_message(refused, offers, lead), "danger")  # type: ignore[arg-type]


def render_refusal(refused: Refused, offers: Sequence[Offer]) -> str:
    """Returns the refusal as HTML, for a script to add to a page that is already open."""
    show = get_template_attribute("base/message.html", "show")
    return str(show("danger", **_message(refused, offers)))


def _message(refused: Refused, offers: Sequence[Offer], lead: str = "") -> dict[str, Any]:
    text = refused.without_times if offers else str(refused)
    return {"text": f"{lead} {text}".strip(), "offers": [asdict(offer) for offer in offers]}
