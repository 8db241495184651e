"""Puts messages into words, in the reader's language and time zone.

The files in `messages/` hold the English wording of every notice, event, mail and webhook call.

- A message's key is "section.name". The event log shows the sections that end in "_event".
- Each entry is one or more whole sentences, and each placeholder has a name.
- An entry with `one` and `other` forms is chosen by the message's `count`.
- "{when:clock}" shows only the time of day. A list is joined by commas, or by the text after the
  colon, as in "{times:; }".
- Stored rows refer to these keys. Once a key is released, it stays and gains no placeholder.
"""

import tomllib
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta, tzinfo
from functools import cache
from importlib.resources import files
from string import Formatter
from typing import Protocol

from bookables import clock
from bookables.core.i18n import N_, _, translate, translations
from bookables.core.labels import label_of
from bookables.core.messages import Message, from_json
from bookables.core.spans import MINUTE, Span
from bookables.core.wallclock import format_clock, format_minutes, format_moment, format_span

# A string under one of these names is never a person's text, so it may be a marked sentence.
_OWN_WORDS = ("cause", "step", "task")

# This is stored in place of the old and new value of a secret, or of a whole document.
HIDDEN_CHANGE = (N_("(hidden)"), N_("(changed)"))

StoredChanges = Mapping[str, Sequence[object]]


class StoredMessage(Protocol):
    """A row with a message. One from before messages were stored has only its text."""

    @property
    def message(self) -> Message | None: ...

    @property
    def text(self) -> str: ...


@cache
def catalogue() -> Mapping[str, str | Mapping[str, str]]:
    """Returns the wording of each message by its key. One with a `count` has plural forms."""
    return {
        f"{section}.{name}": wording
        for file in files("bookables.services.base").joinpath("messages").iterdir()
        for section, entries in tomllib.loads(file.read_text("utf-8")).items()
        for name, wording in entries.items()
    }


def word(message: Message, zone: tzinfo) -> str:
    """Returns the message's words. An empty value is left out, with the space before it."""
    wording = catalogue()[message.key]
    if isinstance(wording, str):
        wording = translate(wording)
    else:
        wording = translations().ngettext(wording["one"], wording["other"], message.values["count"])
    text = ""
    for literal, name, style, _conversion in Formatter().parse(wording):
        text += literal
        if name:
            value = message.values[name]
            if name in _OWN_WORDS and isinstance(value, str):
                value = translate(value)
            words = _word_value(value, zone, style or "")
            text = text + words if words else text.removesuffix(" ")
    return text.strip()


def text_of(row: StoredMessage, zone: tzinfo) -> str:
    """Returns the words of a notice, an event or a delivery."""
    return word(row.message, zone) if row.message else row.text


def word_changes(changes: StoredChanges, zone: tzinfo) -> StoredChanges:
    """Returns an event's stored changes, with each time, span and message put into words."""

    def shown(stored: object) -> object:
        if isinstance(stored, list):
            return [shown(item) for item in stored]
        value = from_json(stored)
        worded = isinstance(value, Message | Span | date | timedelta)
        return _word_value(value, zone) if worded else stored

    return {
        name: list(
            map(translate, HIDDEN_CHANGE) if tuple(pair) == HIDDEN_CHANGE else map(shown, pair)
        )
        for name, pair in changes.items()
    }


def change_lines(changes: StoredChanges, zone: tzinfo) -> list[str]:
    """Returns a line for each of an event's stored changes, such as "Role: user → teacher"."""
    return [
        f"{label_of(name)}: {_word_setting(old)} → {_word_setting(new)}"
        for name, (old, new) in word_changes(changes, zone).items()
    ]


def _word_setting(value: object) -> str:
    if isinstance(value, bool):
        return _("yes") if value else _("no")
    text = ", ".join(map(str, value)) if isinstance(value, list) else value
    return _("none") if text in (None, "") else str(text)


def _word_value(value: object, zone: tzinfo, style: str = "") -> str:
    match value:
        case Message():
            return word(value, zone)
        case Span():
            return format_span(value, zone, clock.now())
        case datetime() if style == "clock":
            return format_clock(value, zone)
        case datetime():
            return format_moment(value, zone, clock.now())
        case timedelta():
            return format_minutes(value / MINUTE)
        case list() | tuple():
            # A style gives the separator, as in "{times:; }".
            return (style or ", ").join(_word_value(item, zone) for item in value)
    return "" if value is None else format(value, style)
