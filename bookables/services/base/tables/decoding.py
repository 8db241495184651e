"""From a file's bytes to text."""

import codecs
import re
import unicodedata

from bookables.errors import BadFile

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Tried in order. Western Excel's "CSV", "CSV (Macintosh)" and "CSV (MS-DOS)".
_WESTERN = {"cp1252": "Windows-1252", "mac_roman": "Mac Roman", "cp850": "DOS code page 850"}
# What those languages write beyond ASCII. Any other sign suggests that the guess is wrong.
_LETTERS = set("àáâãäåæçèéêëìíîïñòóôõöøùúûüßœ")
_SIGNS = set("\xa0–—‘’“”„«»…·°ºª€£§¿¡´")  # noqa: RUF001
_FOREIGN_WORD = re.compile(r"(?<![^\x00-@\[-`{-\x7f])[A-Za-z]*[^\x00-\x7f][^\x00-@\[-`{-\x7f]*")
_OTHER_FORMATS = {
    b"%PDF": "a PDF",
    b"\xd0\xcf\x11\xe0": "an old .xls or a password-protected workbook",
    b"\x1f\x8b": "a gzip archive",
    b"PK\x03\x04": "a zip archive or an Office document",
}


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str | None]:
    """The text with plain line feeds, and a note for the person if its encoding is a guess."""
    for start, kind in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise BadFile(f"This is {kind}, which cannot be read here.")
    note = None
    if known := _declared(data) or encoding:
        text = _strictly(data, known)
    else:
        try:
            text = data.decode()
        except UnicodeDecodeError as error:
            text, note = _guess(data, error.start)
    text = re.sub(r"\r+\n|\r", "\n", text.replace("\ufeff", "")).rstrip("\x1a\x00")
    if (found := text.find("\x00")) >= 0:
        raise BadFile("This is not a text file.", line=text.count("\n", 0, found) + 1)
    return text, note


def _declared(data: bytes) -> str | None:
    for mark, name in _MARKS:
        if data.startswith(mark):
            return name
    # Without a mark, UTF-16 shows in the zero bytes of its commas, digits and line ends.
    sample = data[:4096].rstrip(b"\x00")
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) / 8 and min(even, odd) < len(sample) / 32:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _strictly(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadFile(f"The text is not valid {encoding}.", line=line) from None
    except (LookupError, ValueError):
        raise BadFile(f"“{encoding}” is not an encoding. Use a name such as cp1250.") from None


def _guess(data: bytes, first_bad: int) -> tuple[str, str]:
    line = len(data[: first_bad + 1].splitlines())
    if any("\x7f" < letter < "\u0250" for letter in data.decode(errors="ignore")):
        raise BadFile("This is not UTF-8, though other text in the file is. Retype it.", line=line)
    for encoding, name in _WESTERN.items():
        text = data.decode(encoding, errors="replace")
        words = dict.fromkeys(_FOREIGN_WORD.findall(text))
        if all(map(_looks_western, words)):
            note = f"The file is not UTF-8, so it was read as {name}. Check “{next(iter(words))}”."
            return text, note
    raise BadFile("The encoding is not clear. Save the file as UTF-8.", line=line)


def _looks_western(word: str) -> bool:
    if not all(c.isascii() or c.lower() in _LETTERS or c in _SIGNS for c in word):
        return False
    # Cyrillic or Greek, read as Latin, is all accents.
    if re.search(r"[^\x00-\x7f]{4}", word.replace("\xa0", "")):
        return False
    shape = "".join(
        "." if c in "\xa0’–—´·ºª…" else {"Lu": "A", "Ll": "a"}.get(unicodedata.category(c), "!")  # noqa: RUF001
        for c in word
    )
    capital_inside = any(
        shape[i - 1 : i + 1] == "aA" and not word[i].isascii() for i in range(1, len(word))
    )
    return not capital_inside and not re.search(r"[aA]![aA]", shape)
