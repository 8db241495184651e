"""Collects the site's messages into the translation catalogues, and compiles those.

`python -m scripts.catalogues` brings every catalogue up to date with the source.
`python -m scripts.catalogues fr` also starts one for a new language.
"""

import ast
import json
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from babel.messages import Catalog, Message, extract, mofile, pofile

ROOT = Path(__file__).parents[1]
CATALOGUES = ROOT / "bookables" / "translations"
SCRIPTS = "static/js/"
KEYWORDS = extract.DEFAULT_KEYWORDS | {"lazy_gettext": None, "lazy_pgettext": ((1, "c"), 2)}
# Babel's extraction methods yield a line number, a function's name, its arguments and comments.
Found = tuple[int, str, tuple[str | None, ...], list[str]]


def _extract_python(file: BinaryIO, *args: Any, **kwargs: Any) -> Iterator[Found]:
    """Yields the messages of a module. Babel's own method misses a call inside an f-string."""
    calls = (node for node in ast.walk(ast.parse(file.read())) if isinstance(node, ast.Call))
    for call in sorted(calls, key=lambda call: call.lineno):
        if (name := getattr(call.func, "id", "")) in KEYWORDS:
            texts = tuple(getattr(each, "value", None) for each in call.args)
            yield call.lineno, name, tuple(t if isinstance(t, str) else None for t in texts), []


def _extract_notices(file: BinaryIO, *args: Any, **kwargs: Any) -> Iterator[Found]:
    """Yields the wording of each notice and event."""
    for entries in tomllib.load(file).values():
        for wording in entries.values():
            if isinstance(wording, str):
                yield 1, "_", (wording,), []
            else:
                yield 1, "ngettext", (wording["one"], wording["other"]), []


def _extract_labels(file: BinaryIO, *args: Any, **kwargs: Any) -> Iterator[Found]:
    for number, label in enumerate(file.read().decode().splitlines(), 1):
        yield number, "pgettext", ("label", label), []


SOURCES: dict[str, Any] = {
    "bookables/**/*.py": _extract_python,
    "bookables/services/base/messages/*.toml": _extract_notices,
    "bookables/core/labels.txt": _extract_labels,
    "templates/**/*.html": "jinja2",
    f"{SCRIPTS}**/*.js": "javascript",
}


def messages_in(path: Path, method: Any) -> Iterator[tuple[Any, str | None]]:
    """Yields each message of a source file, with its context."""
    options = {"trimmed": "true", "silent": "false", "parse_template_string": "true"}
    with path.open("rb") as file:
        for _, text, _, context in extract.extract(method, file, KEYWORDS, options=options):
            yield text, context


def collect() -> Catalog:
    """Returns every message of the source, untranslated."""
    found = Catalog(project="Bookables")
    for pattern, method in SOURCES.items():
        for path in sorted(ROOT.glob(pattern)):
            place = (path.relative_to(ROOT).as_posix(), 0)
            for text, context in messages_in(path, method):
                found.add(text, locations=[place], context=context)
    return found


def path_of(language: str) -> Path:
    return CATALOGUES / language / "LC_MESSAGES" / "messages.po"


def languages() -> list[str]:
    return sorted(path.parents[1].name for path in CATALOGUES.glob("*/*/messages.po"))


def read(language: str) -> Catalog:
    with path_of(language).open("rb") as file:
        return pofile.read_po(file, locale=language, abort_invalid=True)


def write(language: str, catalog: Catalog) -> None:
    path_of(language).parent.mkdir(parents=True, exist_ok=True)
    with path_of(language).open("wb") as file:
        pofile.write_po(file, catalog, width=0, ignore_obsolete=True, include_lineno=False)


def update(new_languages: list[str]) -> None:
    """Adds the source's new messages to each catalogue, and drops those that are gone."""
    source, existing = collect(), languages()
    for language in {*existing, *new_languages}:
        new = Catalog(language, project="Bookables", header_comment="", fuzzy=False)
        catalog = read(language) if language in existing else new
        catalog.update(source, no_fuzzy_matching=True, update_creation_date=False)
        write(language, catalog)


def compile_catalogue(language: str, catalog: Catalog) -> None:
    """Writes the catalogue as gettext reads it, and the scripts' part as a script for browsers."""
    path_of(language).parent.mkdir(parents=True, exist_ok=True)
    with path_of(language).with_suffix(".mo").open("wb") as file:
        mofile.write_mo(file, catalog)
    for_scripts = {
        key_of(message): message.string
        for message in catalog
        if any(name.startswith(SCRIPTS) for name, _ in message.locations)
    }
    script = ROOT / "static" / "translations" / f"{language}.js"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f"window.translations = {json.dumps(for_scripts)};\n")


def key_of(message: Message) -> str:
    """Returns the text under which gettext, and `static/js/i18n.js`, look the message up."""
    text = message.id if isinstance(message.id, str) else message.id[0]
    return f"{message.context}\x04{text}" if message.context else text


def compile_all() -> None:
    for language in languages():
        compile_catalogue(language, read(language))


if __name__ == "__main__":
    update(sys.argv[1:])
    compile_all()
