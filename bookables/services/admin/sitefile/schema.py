"""Defines the site file's keys, and reads and checks a file against them.

Every error message names the entry and the key that it is about.
"""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from marshmallow import Schema, ValidationError, fields, validate
from marshmallow.exceptions import SCHEMA

from bookables.core import max_lengths
from bookables.core.sharing import Role
from bookables.core.text import text_problem
from bookables.core.web_apps import AppKind
from bookables.errors import BadFile, BookablesError
from bookables.models.fleets import FleetKind, Purpose
from bookables.services.base.text_files import decode
from bookables.services.hardware.card_modes import MODES, POLICIES
from hypervisor.catalog import CARD_MODELS
from hypervisor.helper_client import helper_problem, ssh_problem
from hypervisor.model import LOCAL_URI, SIMULATED_URI

MAX_FILE_BYTES = 20 * 1024 * 1024
# For each kind of entry, this key identifies it and matches it with an existing row.
IDENTITY = {
    "fleets": "name",
    "nodes": "name",
    "users": "username",
    "rules": "name",
    "resources": "profile",
    "categories": "name",
    "pools": "name",
    "templates": "name",
    "desktops": "name",
    "terms": "name",
}

Entry = dict[str, Any]


class BadSiteFile(BookablesError):
    def __init__(self, *problems: str, outcome: str = "Nothing was changed.") -> None:
        super().__init__("\n".join([*problems, outcome]))
        self.problems = problems


def _messages(kind: str) -> dict[str, Any]:
    return {"required": "This key is required.", "invalid": f"This must be {kind}."}


def _text(longest: int, *, required: bool = False, may_be_empty: bool = False) -> fields.String:
    def check(text: str) -> None:
        if problem := text_problem(text, longest, required=not may_be_empty):
            raise ValidationError(problem)

    messages = _messages("text in quotes")
    return fields.String(required=required, validate=check, error_messages=messages)


def _number(least: int = 0, most: int = 10**9, *, required: bool = False) -> fields.Integer:
    within = validate.Range(least, most, error="Choose a number from {min:,} to {max:,}.")
    messages = _messages("a whole number")
    return fields.Integer(required=required, strict=True, validate=within, error_messages=messages)


def _flag() -> fields.Raw:
    """Accepts only true and false. marshmallow's `Boolean` would also accept 1 and "yes"."""

    def check(value: object) -> None:
        if not isinstance(value, bool):
            raise ValidationError("This must be true or false, without quotes.")

    return fields.Raw(validate=check)


def _day() -> fields.Date:
    def check(value: object) -> None:
        if isinstance(value, datetime):
            raise ValidationError("Give only the day, with no time.")

    messages = _messages("a day, such as 2027-03-01")
    return fields.Date(required=True, validate=check, error_messages=messages)


def _price() -> fields.String:
    """Accepts a number, which is read as the digits that were written, or the same in quotes."""

    def as_text(value: Any) -> Any:
        return str(value) if type(value) in (int, float) else value

    return fields.String(pre_load=as_text, error_messages=_messages("a number, such as 0.40"))


def _list(inner: fields.Field[Any]) -> fields.List[Any]:
    return fields.List(inner, error_messages=_messages("a list in square brackets"))


def _table(keys: dict[str, fields.Field[Any]]) -> type[Schema]:
    schema = Schema.from_dict(keys)
    # The question mark tells `_flatten` that the known keys follow, so that it can suggest one.
    schema.error_messages = {"unknown": f"?{','.join(keys)}", "type": "This must be a table."}
    return schema


def _tables(keys: dict[str, fields.Field[Any]]) -> fields.List[Any]:
    messages = _messages("a list of tables, as [[double brackets]] make")
    return fields.List(fields.Nested(_table(keys)), error_messages=messages)


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _one_of(choices: tuple[str, ...]) -> fields.String:
    known = validate.OneOf(choices, error="Choose one of: {choices}.")
    return fields.String(
        validate=known, pre_load=_lower, error_messages=_messages("text in quotes")
    )


def _role() -> fields.Field[Any]:
    unknown: dict[str, Any] = {"unknown": "Choose one of: {choices}."}
    return fields.Enum(Role, by_value=True, error_messages=unknown, pre_load=_lower)


def _share() -> fields.Nested:
    names = {key: _list(_text(max_lengths.NAME)) for key in ("categories", "groups", "users")}
    return fields.Nested(_table({"everyone": _flag(), "roles": _list(_role()), **names}))


_SITE = _table(
    {
        "timezone": _text(max_lengths.TIMEZONE),
        "allow_short_notice": _flag(),
        "grace_seconds": _number(),
        "protected_minutes": _number(),
        "changeover_minutes": _number(),
        "fatal_xids": _text(max_lengths.SETTING, may_be_empty=True),
        "application_xids": _text(max_lengths.SETTING, may_be_empty=True),
        "sample_days": _number(),
        "keep_deleted_days": _number(),
        "host_reserve_mib": _number(),
        "currency": _text(max_lengths.NAME),
        "fleets": _tables(
            {
                "name": _text(max_lengths.NAME, required=True),
                "kind": _one_of(tuple(FleetKind)),
                "capabilities": _list(_one_of(tuple(Purpose))),
                "share": _share(),
                "config": _text(max_lengths.CLUSTER_CONFIG, may_be_empty=True),
            }
        ),
        "nodes": _tables(
            {
                "name": _text(max_lengths.NAME, required=True),
                "uri": _text(max_lengths.ADDRESS, required=True),
                "fleet": _text(max_lengths.NAME),
                "exporter": _text(max_lengths.ADDRESS, may_be_empty=True),
                "memory_gib": _number(1, 1_000_000),
                "profiles": _list(_text(max_lengths.PROFILE)),
                "helper": _text(max_lengths.SETTING),
                "gpu_display": _flag(),
                "cards": _tables(
                    {
                        "card": _text(max_lengths.EXTERNAL_NAME, required=True),
                        "mode": _one_of(MODES),
                        "scheduler": _one_of(POLICIES),
                    }
                ),
                "simulated_cards": _tables(
                    {
                        "model": _text(max_lengths.EXTERNAL_NAME, required=True),
                        "count": _number(1, 1000),
                        "profiles": _list(_text(max_lengths.PROFILE)),
                    }
                ),
            }
        ),
        "users": _tables(
            {
                "username": _text(max_lengths.NAME, required=True),
                "name": _text(max_lengths.DISPLAY_NAME, may_be_empty=True),
                "email": _text(max_lengths.EMAIL, may_be_empty=True),
                "role": _role(),
                "category": _text(max_lengths.NAME),
                "groups": _list(_text(max_lengths.NAME)),
            }
        ),
        "rules": _tables(
            {
                "name": _text(max_lengths.NAME, required=True),
                "description": _text(max_lengths.DESCRIPTION, may_be_empty=True),
                "rule": _text(max_lengths.NAME),
                **{key: _number() for key in ("priority", "forbid_time", "max_time", "max_items")},
                "start_now": _flag(),
                "cooldown": _number(),
                **{key: _number() for key in ("no_show_minutes", "no_gpu_minutes", "no_gpu_items")},
                **{key: _number() for key in ("idle_minutes", "max_upcoming", "max_gpus")},
                **{key: _number() for key in ("weekly_hours", "days_ahead")},
                "share": _share(),
            }
        ),
        "resources": _tables(
            {
                "profile": _text(max_lengths.PROFILE, required=True),
                "name": _text(max_lengths.DISPLAY_NAME),
                "description": _text(max_lengths.DESCRIPTION, may_be_empty=True),
                "rule": _text(max_lengths.NAME),
                "price": _price(),
                "share": _share(),
            }
        ),
        "categories": _tables(
            {
                "name": _text(max_lengths.NAME, required=True),
                **{key: _number() for key in ("max_desktops", "max_memory_gib", "max_disk_gib")},
            }
        ),
        "pools": _tables(
            {
                "name": _text(max_lengths.EXTERNAL_NAME, required=True),
                "nodes": _list(_text(max_lengths.NAME)),
                "shared": _flag(),
            }
        ),
        "templates": _tables(
            {
                "name": _text(max_lengths.NAME, required=True),
                "description": _text(max_lengths.DESCRIPTION, may_be_empty=True),
                "node": _text(max_lengths.NAME),
                **{key: _text(max_lengths.EXTERNAL_NAME) for key in ("pool", "volume", "network")},
                "system": _one_of(("linux", "windows", "other")),
                "firmware": _one_of(("bios", "uefi")),
                **{key: _flag() for key in ("secure_boot", "isolated")},
                "disk_bus": _one_of(("virtio", "sata")),
                "network_model": _one_of(("virtio", "e1000")),
                **{key: _number() for key in ("disk_gib", "min_vram_gib")},
                "apps": _tables(
                    {
                        "name": _text(max_lengths.NAME, required=True),
                        "port": _number(required=True),
                        "kind": _one_of(tuple(AppKind)),
                    }
                ),
                "profiles": _list(_text(max_lengths.PROFILE)),
                "memory_mib": _number(),
                "vcpus": _number(),
                "share": _share(),
            }
        ),
        "desktops": _tables(
            {
                "name": _text(max_lengths.DESKTOP_NAME, required=True),
                "owner": _text(max_lengths.NAME, required=True),
                "profile": _text(max_lengths.PROFILE, required=True),
                "template": _text(max_lengths.NAME),
                "node": _text(max_lengths.NAME),
                "memory_mib": _number(),
                "vcpus": _number(),
                "gpu_count": _number(),
                "data_gib": _number(),
                "purpose": _one_of(tuple(Purpose)),
                "auto_start": _flag(),
                "cpu_fallback": _flag(),
            }
        ),
        "terms": _tables(
            {
                "name": _text(max_lengths.NAME, required=True),
                **{key: _day() for key in ("first_day", "last_day")},
            }
        ),
    }
)


def read_site_file(path: Path) -> Entry:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadSiteFile(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_FILE_BYTES:
        raise BadSiteFile(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.")
    try:
        return check_site(tomllib.loads(_text_of(data)))
    except (ValueError, RecursionError) as error:
        raise BadSiteFile(f"{path} is not valid TOML: {error}.") from error


def check_site(document: Entry) -> Entry:
    """Returns the checked document, or raises `BadSiteFile` with all the problems found."""
    try:
        site: Entry = _SITE().load(document)
    except ValidationError as error:
        raise BadSiteFile(*_flatten(document, error.messages, ())) from None
    if problems := [*_duplicates(site), *_node_problems(site)]:
        raise BadSiteFile(*problems)
    return site


def describe_position(document: Mapping[str, Any], path: tuple[str | int, ...]) -> str:
    """Describes a position in the file, such as: [[users]] entry 2 ('ada'), key 'role'."""
    entry = ""
    if len(path) > 1 and isinstance(kind := path[0], str) and isinstance(index := path[1], int):
        found = document[kind][index]
        name = found.get(IDENTITY[kind]) if isinstance(found, dict) else None
        entry = f"[[{kind}]] entry {index + 1}" + (f" ({name!r})" if name else "")
        path = path[2:]
    key = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in path if p != SCHEMA)
    return ", ".join(filter(None, [entry, key and f"key {key.removeprefix('.')!r}"]))


def _text_of(data: bytes) -> str:
    try:
        # Only Unicode is accepted, since a wrong guess would be saved with no preview.
        text, _ = decode(data, "utf-8")
    except BadFile as error:
        raise BadSiteFile(str(error)) from None
    if not text.strip():
        raise BadSiteFile("The file is empty.")
    # Pasted text can hold no-break spaces, and a Mac can save an accent apart from its letter.
    # Left as they are, these would make two different names that look the same.
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _flatten(document: Entry, messages: Any, path: tuple[str | int, ...]) -> Iterator[str]:
    """Yields a line for each of marshmallow's nested error messages."""
    if isinstance(messages, dict):
        for key, inner in messages.items():
            yield from _flatten(document, inner, (*path, key))
        return
    for message in messages:
        if message.startswith("?"):
            known = message[1:].split(",")
            close = difflib.get_close_matches(str(path[-1]).lower(), known, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
            message = f"There is no such key. {hint}"
        yield f"{describe_position(document, path)}: {message}"


def _duplicates(site: Entry) -> Iterator[str]:
    """Yields a message for each entry that has the same identifying key as an earlier one."""
    for kind, key in IDENTITY.items():
        first: dict[str, int] = {}
        for index, entry in enumerate(site.get(kind, [])):
            name = entry[key].strip().lower() if kind == "users" else entry[key]
            if first.setdefault(name, index) != index:
                position = describe_position(site, (kind, index, key))
                yield f"{position}: Entry {first[name] + 1} has it too."


def _node_problems(site: Entry) -> Iterator[str]:
    for index, node in enumerate(site.get("nodes", [])):
        found: list[tuple[tuple[str | int, ...], str]] = []
        if node["uri"] not in (LOCAL_URI, SIMULATED_URI) and not re.match(r"[\w+]+:/", node["uri"]):
            found.append((("uri",), 'Use "local", "simulated" or a libvirt URI.'))
        elif problem := ssh_problem(node["uri"]):
            found.append((("uri",), problem))
        if "helper" in node and (problem := helper_problem(node["helper"])):
            found.append((("helper",), problem))
        for position, cards in enumerate(node.get("simulated_cards", [])):
            at = ("simulated_cards", position)
            if cards["model"] not in CARD_MODELS:
                found.append(((*at, "model"), f"Choose one of: {', '.join(CARD_MODELS)}."))
                continue
            offered = [offer.name for offer in CARD_MODELS[cards["model"]].profiles]
            found += [
                ((*at, "profiles"), f"No {profile!r} here. Choose from: {', '.join(offered)}.")
                for profile in cards.get("profiles", [])
                if profile not in offered
            ]
        if (
            "memory_gib" in node
            and not node.get("simulated_cards")
            and node["uri"] != SIMULATED_URI
        ):
            found.append((("memory_gib",), "Only a node with simulated cards takes this."))
        for path, problem in found:
            yield f"{describe_position(site, ('nodes', index, *path))}: {problem}"
