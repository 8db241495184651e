"""The base form, field types and redirects that the pages' forms share."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from flask import flash, redirect, request
from flask_wtf import FlaskForm
from werkzeug import Response
from wtforms import IntegerField, StringField
from wtforms.validators import InputRequired, Optional

from bookables.core.i18n import _, lazy_gettext
from bookables.errors import Conflict, Invalid, Refused
from bookables.web.base.refusals import OffersFor, flash_refusal, no_offers

REQUIRED = InputRequired(lazy_gettext("This cannot be empty."))


class Form(FlaskForm):  # type: ignore[misc]
    """A form that can show a service's errors beside its fields."""

    is_refused = False

    @property
    def status(self) -> int:
        """The HTTP status of the page that shows this form."""
        return 422 if self.errors or self.is_refused else 200

    def is_ready_to_save(self) -> bool:
        """Tells whether the form was posted, is valid and is meant to be saved.

        "Go back" on a review page also posts the form, but only to show it again.
        """
        return "editing" not in request.form and bool(self.validate_on_submit())

    def add_error(self, name: str | None, problem: str) -> None:
        """Shows a message beside the named field, or above the form if it has no such field."""
        if name in self:
            self[name].errors = [*self[name].errors, problem]
        else:
            self.form_errors.append(problem)

    def field_for(self, refused: Refused) -> str | None:
        """Returns the field to mark when the request is refused, if one field is the cause."""
        return None

    @contextmanager
    def showing_errors(self, offers: OffersFor = no_offers) -> Iterator[None]:
        """Catches a service's errors, and shows each beside the field that it concerns.

        A refusal is shown at the top of the page, with the buttons that `offers` makes for it.
        """
        try:
            yield
        except Invalid as invalid:
            for name, problem in invalid.fields.items():
                self.add_error(name, problem)
        except Refused as refused:
            self.is_refused = True
            flash_refusal(refused, offers(refused))
            if field := self.field_for(refused):
                self.add_error(field, refused.refusal.detail)
        except Conflict as conflict:
            self.add_error(None, str(conflict))


class TextField(StringField):
    """A text field whose value has no spaces at either end."""

    def process_formdata(self, valuelist: list[str]) -> None:
        self.data = valuelist[0].strip() if valuelist else ""


class NumberField(IntegerField):
    def process_formdata(self, valuelist: list[str]) -> None:
        # An emptied field must not fall back to the stored value.
        self.data = None
        super().process_formdata(valuelist)

    def gettext(self, string: str) -> str:
        is_not_whole = string == "Not a valid integer value."
        return _("Enter a whole number.") if is_not_whole else super().gettext(string)


def optional_number(label: str, description: str) -> NumberField:
    return NumberField(label, [Optional()], description=description)


def message_of(error: Conflict | Invalid | Refused) -> str:
    return " ".join(error.fields.values()) if isinstance(error, Invalid) else str(error)


@contextmanager
def flashing_errors(offers: OffersFor = no_offers, lead: str = "") -> Iterator[None]:
    """Catches a service's errors, and shows them at the top of the next page.

    This is for buttons, which have no field to put a message beside. A refusal starts with `lead`,
    and gets the buttons that `offers` makes for it.
    """
    try:
        yield
    except Refused as refused:
        flash_refusal(refused, offers(refused), lead)
    except (Conflict, Invalid) as error:
        flash(message_of(error), "danger")


def local_path(target: str | None) -> str | None:
    """Returns `target` if it is a path on this site, and None if it could lead to another."""
    if not target or not target.startswith("/") or not target.isprintable():
        return None
    return None if target.startswith("//") or "\\" in target else target


def referring_page() -> str | None:
    """Returns the address of the page that the request came from, if that is on this site."""
    try:
        origin = urlsplit(request.referrer or "")
    except ValueError:
        return None
    path = f"{origin.path}?{origin.query}".rstrip("?") if origin.netloc == request.host else None
    return local_path(path)


def go_back(default: str) -> Response:
    """Redirects to the page of this site that the request came from, or else to `default`."""
    return redirect(referring_page() or default, 303)
