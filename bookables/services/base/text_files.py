"""Turns the bytes of a roster, calendar or site file into text."""

import re
from itertools import islice

from bookables.core.i18n import N_, _, translate
from bookables.errors import BadFile

# A byte-order mark or a pattern of zero bytes shows these, so they overrule a named encoding.
_EVIDENT = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# Western Excel saves "CSV", "CSV (Macintosh)" and "CSV (MS-DOS)" in these.
_GUESSED = {"cp1252": "Windows-1252", "mac-roman": "Mac Roman", "cp850": N_("DOS code page 850")}
_NON_ASCII_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][A-Za-z\x80-\xff]*")
# The encoding is judged from this many words and bytes, so that a large file takes no longer.
_SAMPLE_WORDS, _SAMPLE_BYTES = 10_000, 200_000


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str | None]:
    """Returns the text with plain line feeds, and a note for the user if its encoding is a guess.

    `encoding` replaces the guess, for a file that has no byte-order mark.
    """
    import chardet

    # chardet scores only 16 KB, where ASCII headings and addresses would outweigh a few accents.
    # So it gets the words that are not ASCII. Zero bytes mean wide text, which cannot be cut up.
    matches = () if data.isascii() else islice(_NON_ASCII_WORD.finditer(data), _SAMPLE_WORDS)
    words = [match[0] for match in matches]
    sample = data if b"\x00" in data.rstrip(b"\x00") else b" ".join([*words, b""])
    found = chardet.detect(
        sample,
        include_encodings=["ascii", "utf-8", *_EVIDENT, *_GUESSED],
        max_bytes=_SAMPLE_BYTES,
        compat_names=False,
    )
    chosen = encoding if encoding and found["encoding"] not in _EVIDENT else found["encoding"]
    if chosen is None:
        raise BadFile(
            _("This is not a text file. It looks like %(kind)s.", kind=found["mime_type"])
        )
    try:
        text = data.decode(chosen)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problem = _("The text is not valid %(encoding)s. Save it as UTF-8.", encoding=chosen)
        raise BadFile(problem, line=line) from None
    except (LookupError, ValueError):
        problem = _("“%(name)s” is not an encoding. Use a name such as cp1250.", name=chosen)
        raise BadFile(problem) from None
    # Joined files have byte-order marks in the middle, and DOS programs end a file with Ctrl-Z.
    text = re.sub(r"\r+\n|\r", "\n", text.replace("\ufeff", "")).rstrip("\x1a\x00")
    if (position := text.find("\x00")) >= 0:
        raise BadFile(_("This is not a text file."), line=text.count("\n", 0, position) + 1)
    if encoding or chosen not in _GUESSED or not words:
        return text, None
    word = words[0][:40].decode(chosen)
    return text, _(
        "The file is not UTF-8, so it was read as %(encoding)s. Check “%(word)s”.",
        encoding=translate(_GUESSED[chosen]),
        word=word,
    )
