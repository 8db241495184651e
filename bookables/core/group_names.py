"""Compares the names of directory groups with the names that admins type."""

import re
from collections.abc import Iterable


def names_of(groups: Iterable[str]) -> set[str]:
    """Returns every comparable name by which an admin can refer to these groups.

    That is a group's whole distinguished name, or only its first value: `staff` matches
    `cn=staff,ou=groups`.
    """
    names = set()
    for group in groups:
        names.add(comparable(group))
        if first := re.match(r"[A-Za-z]+\s*=((?:\\.|[^,\\])+),", group):
            names.add(comparable(first[1]))
    return names


def comparable(name: str) -> str:
    """Returns the name in a form that ignores letter case, spacing and LDAP escapes."""
    unescaped = re.sub(r"\\([2-7][0-9A-Fa-f])|\\([^\w])", _unescape, name)
    return re.sub(r" ?([,=]) ?", r"\1", " ".join(unescaped.split())).casefold()


def _unescape(found: re.Match[str]) -> str:
    letter = found[2] or chr(int(found[1], 16))
    # An escaped comma must remain different from the commas between a name's parts. Otherwise
    # someone could name a group so that it passes for another.
    return f"\\{letter}" if letter == "," else letter
