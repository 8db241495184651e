"""The base form, field types and redirects that the pages' forms share."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from flask import flash, redirect, request
from flask_wtf import FlaskForm
from werkzeug import Response
from wtforms import Field, IntegerField, StringField
from wtforms.validators import InputRequired, Optional

from bookables.errors import Conflict, Invalid, Refused

REQUIRED = InputRequired("This cannot be empty.")


class Form(FlaskForm):  # type: ignore[misc]
    refusal: Refused | None = None

    @property
    def status(self) -> int:
        return 422 if self.errors else 200

    def wants_saving(self) -> bool:
        """False also when someone comes back from a review to change what they typed."""
        return "editing" not in request.form and bool(self.validate_on_submit())

    def blame(self, name: str | None, problem: str) -> None:
        field: Field | None = self._fields.get(name)
        if field is None:
            self.form_errors.append(problem)
        else:
            field.errors = [*field.errors, problem]

    def field_for(self, refused: Refused) -> str | None:
        return None

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        """Puts what a service objects to beside the field that it concerns."""
        try:
            yield
        except Invalid as invalid:
            for name, problem in invalid.fields.items():
                self.blame(name, problem)
        except Refused as refused:
            self.refusal = refused
            self.blame(self.field_for(refused), str(refused))
        except Conflict as conflict:
            self.blame(None, str(conflict))


class TextField(StringField):
    def process_formdata(self, valuelist: list[str]) -> None:
        self.data = valuelist[0].strip() if valuelist else ""


class NumberField(IntegerField):
    def process_formdata(self, valuelist: list[str]) -> None:
        # An emptied field must not fall back to the stored value.
        self.data = None
        super().process_formdata(valuelist)

    def gettext(self, string: str) -> str:
        return "Enter a whole number." if string == "Not a valid integer value." else string


def optional_number(label: str, description: str) -> NumberField:
    return NumberField(label, [Optional()], description=description)


def say_problem(error: Conflict | Invalid | Refused) -> str:
    return " ".join(error.fields.values()) if isinstance(error, Invalid) else str(error)


@contextmanager
def flashing_errors() -> Iterator[None]:
    """For buttons, which have no field to put a message beside."""
    try:
        yield
    except (Conflict, Invalid, Refused) as error:
        flash(say_problem(error), "danger")


def local_path(target: str | None) -> str | None:
    """The target, unless it could lead to another site."""
    if not target or not target.startswith("/") or not target.isprintable():
        return None
    return None if target.startswith("//") or "\\" in target else target


def go_back(default: str) -> Response:
    try:
        origin = urlsplit(request.referrer or "")
    except ValueError:
        return redirect(default, 303)
    path = f"{origin.path}?{origin.query}".rstrip("?") if origin.netloc == request.host else None
    return redirect(local_path(path) or default, 303)
