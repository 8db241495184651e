"""Reads the choice of a list's columns from a page's form, or from the API's query."""

from collections.abc import Mapping, Sequence
from typing import Any

from apiflask import Schema
from marshmallow import fields

from bookables.core.i18n import _, pgettext
from bookables.services.people.roster_columns import Choice, ListColumn, parse_columns
from bookables.services.people.roster_words import Meaning
from bookables.web.base.api_schemas import Json, text

FIELD_PREFIX = "column-"


class ColumnOptions(Schema):
    column = fields.List(
        text(200),
        metadata={
            "description": "What a column holds, as HEADING=MEANING or NUMBER=MEANING. "
            f"The meanings are {', '.join(Meaning)}."
        },
    )
    no_header = fields.Boolean(metadata={"description": "The first row is a person."})
    drop_domain = fields.Boolean(metadata={"description": "End each username before its @."})


class ColumnOut(Schema):
    number = fields.Integer()
    heading = fields.String()
    meaning = fields.Enum(Meaning, by_value=True)
    samples = fields.List(fields.String())


def pop_choice(query: Json) -> Choice:
    """Takes the values of `ColumnOptions` out of the query."""
    columns = parse_columns(query.pop("column", []))
    return Choice(columns, query.pop("no_header", False), query.pop("drop_domain", False))


def posted_choice(form: Mapping[str, str]) -> Choice:
    """Returns what the fields of people/roster_columns.html say."""
    columns = {
        name.removeprefix(FIELD_PREFIX): meaning
        for name, meaning in form.items()
        if name.startswith(FIELD_PREFIX) and meaning
    }
    return Choice(columns, "no_header" in form, "drop_domain" in form)


def is_changed(form: Mapping[str, str]) -> bool:
    """Returns whether the posted choice is not the one whose result the page showed."""
    return "apply" in form or form.get("shown", "") != _summary(posted_choice(form))


def column_fields(
    columns: Sequence[ListColumn], choice: Choice, without: Sequence[Meaning] = ()
) -> dict[str, Any]:
    """Returns what people/roster_columns.html needs. It does not offer the meanings `without`."""
    labels = {meaning: label for meaning, label in _labels().items() if meaning not in without}
    selected = {column.number: _selected(column, labels) for column in columns}
    given = {str(number): meaning for number, meaning in selected.items() if meaning}
    is_used = {c.number: selected[c.number] != Meaning.IGNORE for c in columns}
    is_settled = any(is_used.values())
    logins = ("", Meaning.USERNAME, Meaning.USERNAME_AND_EMAIL)
    samples = (each for c in columns if selected[c.number] in logins for each in c.samples)
    return {
        "used": [column for column in columns if is_used[column.number] or not is_settled],
        "unused": [column for column in columns if is_settled and not is_used[column.number]],
        "selected": selected,
        "labels": labels,
        "choice": choice,
        "offers_no_header": choice.no_header or not is_settled,
        "offers_drop_domain": choice.drop_domain or any("@" in sample for sample in samples),
        "shown": _summary(Choice(given, choice.no_header, choice.drop_domain)),
    }


def _selected(column: ListColumn, offered: Mapping[Meaning, str]) -> str:
    if column.is_unclear and column.meaning is Meaning.IGNORE:
        return ""
    return column.meaning if column.meaning in offered else Meaning.IGNORE


def _summary(choice: Choice) -> str:
    flags = [name for name in ("no_header", "drop_domain") if getattr(choice, name)]
    return " ".join(sorted([*(f"{key}={value}" for key, value in choice.columns.items()), *flags]))


def _labels() -> dict[Meaning, str]:
    return {
        Meaning.IGNORE: _("Not used"),
        Meaning.USERNAME: _("Username"),
        Meaning.USERNAME_AND_EMAIL: _("Username and e-mail"),
        Meaning.EMAIL: _("E-mail"),
        Meaning.NAME: _("Full name"),
        Meaning.LAST_COMMA_FIRST: _("Last name, first name"),
        Meaning.FIRST_NAME: _("First name"),
        Meaning.LAST_NAME: _("Last name"),
        Meaning.SECOND_LAST_NAME: _("Second last name"),
        Meaning.ROLE: _("Role"),
        Meaning.CATEGORY: _("Category"),
        Meaning.GROUPS: _("Groups"),
        Meaning.STATUS: pgettext("column of a list", "Active or not"),
    }
