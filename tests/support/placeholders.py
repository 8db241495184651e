"""Compares a translation with its English message, in everything but the words."""

import re

# Templates do not escape translations, so a stray quote or bracket would be read as HTML.
MARKS = re.compile(r'%\(\w+\)[sd]|%%|%|\{[^{}]*\}|[{}]|</?\w+[^<>]*>|&#?\w+;|["<>&]')


def marks_in(text):
    return sorted(MARKS.findall(text))


def forms_of(message):
    return [message] if isinstance(message, str) else list(message)


def differs(english, translated):
    """Tells whether a form is missing, or has other placeholders or tags than in English."""
    sources, forms = forms_of(english), forms_of(translated)
    if len(sources) == 1:
        return not all(forms) or [marks_in(form) for form in forms] != [marks_in(english)]
    allowed = [marks_in(source) for source in sources]
    return not (
        len(forms) > 1
        and all(form and marks_in(form) in allowed for form in forms)
        and marks_in(forms[-1]) == allowed[-1]
    )
