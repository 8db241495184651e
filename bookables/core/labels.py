"""Turns the identifiers of states, roles, kinds and settings into words.

`labels.txt` lists the English labels, one a line, so that the catalogues can translate them.
"""

import re

from bookables.core.i18n import translations

CONTEXT = "label"


def label_of(identifier: object) -> str:
    """Returns a label in the current language, such as "GPU idle" for "gpu_idle"."""
    words = str(identifier).replace("_", " ").capitalize()
    label = re.sub(r"(?i)\b(gpu|mig|vm)(?=s?\b)", lambda found: found[0].upper(), words)
    return translations().pgettext(CONTEXT, label)
