"""Works out what each column of a list of people holds, from its heading, values and any choice."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from bookables.core.i18n import _, join_with_and
from bookables.errors import Invalid
from bookables.services.base.tables.reading import Grid, heading_word
from bookables.services.people import roster_words, users
from bookables.services.people.roster_words import OWN_HEADINGS, Meaning

# The columns' values are judged from this many rows.
ROWS_JUDGED = 200
# These decide who gets what. A file with the site's own headings has them only under those.
_GRANTING = (Meaning.ROLE, Meaning.CATEGORY, Meaning.GROUPS, Meaning.STATUS)
_NAME_PARTS = (Meaning.FIRST_NAME, Meaning.LAST_NAME, Meaning.SECOND_LAST_NAME)
_FILLS = {
    Meaning.USERNAME_AND_EMAIL: (Meaning.USERNAME, Meaning.EMAIL),
    Meaning.LAST_COMMA_FIRST: (Meaning.NAME,),
    Meaning.IGNORE: (),
}


def fills(meaning: Meaning) -> tuple[Meaning, ...]:
    """Returns the details of a person that a column with this meaning gives."""
    return _FILLS.get(meaning, (meaning,))


def has_own_headings(cells: Iterable[str]) -> bool:
    return any(heading_word(cell) == Meaning.USERNAME for cell in cells)


def is_address(cell: str) -> bool:
    return "@" in cell and users.is_email_address(cell.strip())


def header_rank(cells: Sequence[str]) -> int:
    """Ranks a row as the header. If no heading is known, the table's first row ranks highest."""
    filled = [cell for cell in cells if any(map(str.isalnum, cell))]
    if has_own_headings(filled):
        return 1000
    if any(map(is_address, filled)):
        return 2
    words = set(filter(None, map(roster_words.known_word, filled)))
    if words - roster_words.ALSO_ROLES:
        return 2 + len(words)
    # A title is usually alone in its row.
    return min(len(filled), 2)


class Meanings:
    """The meaning of each column that is used, by its position, and what is still unclear."""

    def __init__(self, grid: Grid, chosen: Mapping[str, str]) -> None:
        self._grid = grid
        self._is_own = has_own_headings(grid.headings)
        self._chosen = {self._position(key): _parse(value) for key, value in chosen.items()}
        self.by_position = dict(self._chosen)
        self.question = ""
        # These are the positions that the question is about.
        self.unclear: list[int] = []
        self._check_choice()
        self._recognise()
        self._settle_names()
        self._settle_username()

    def of(self, position: int) -> Meaning:
        return self.by_position.get(position, Meaning.IGNORE)

    def giving(self, detail: Meaning) -> list[int]:
        """Returns the positions of the columns that give this detail."""
        return sorted(p for p, meaning in self.by_position.items() if detail in fills(meaning))

    def _position(self, key: str) -> int:
        headings = self._grid.headings
        if key.isascii() and key.isdigit() and len(key) < 6 and 1 <= int(key) <= len(headings):
            return int(key) - 1
        found = [p for p, h in enumerate(headings) if h and heading_word(h) == heading_word(key)]
        if not found:
            raise Invalid({"column": _("The file has no column “%(name)s”.", name=key[:40])})
        if len(found) > 1:
            problem = _("Several columns are headed “%(name)s”. Give its number.", name=key[:40])
            raise Invalid({"column": problem})
        return found[0]

    def _check_choice(self) -> None:
        for detail in Meaning:
            if detail is not Meaning.GROUPS and len(rivals := self.giving(detail)) > 1:
                self._ask(detail, rivals)

    def _recognise(self) -> None:
        candidates: dict[Meaning, list[tuple[int, int]]] = {}
        for position, heading in enumerate(self._grid.headings):
            if position not in self._chosen and (found := self._candidate(position, heading)):
                candidates.setdefault(found[0], []).append((found[1], position))
        if any(map(self.giving, _NAME_PARTS)) and not self._has_bare_name(candidates):
            candidates.pop(Meaning.NAME, None)
        for meaning, ranked in candidates.items():
            if self.giving(meaning) and meaning is not Meaning.GROUPS:
                continue
            best = min(ranked)[0]
            rivals = [position for preference, position in ranked if preference == best]
            if meaning is Meaning.GROUPS:
                self.by_position |= dict.fromkeys(rivals, meaning)
            elif len({tuple(self._grid.values(position)) for position in rivals[:10]}) == 1:
                self.by_position[rivals[0]] = meaning
            elif not self._is_own or best < 0:
                self._ask(meaning, rivals)

    def _has_bare_name(self, candidates: Mapping[Meaning, list[tuple[int, int]]]) -> bool:
        """Returns whether the best column of names may turn out to hold the first names."""
        ranked = candidates.get(Meaning.NAME)
        return bool(ranked and self._is_bare_name(min(ranked)[1]))

    def _is_bare_name(self, position: int) -> bool:
        word = roster_words.known_word(self._grid.headings[position])
        return word in roster_words.BARE_NAMES and not self.giving(Meaning.FIRST_NAME)

    def _candidate(self, position: int, heading: str) -> tuple[Meaning, int] | None:
        """Returns what the column seems to hold, and a number that is lower the surer that is."""
        if self._is_own and (own := OWN_HEADINGS.get(heading_word(heading))):
            return own, -1
        if word := roster_words.known_word(heading):
            meaning, preference = roster_words.meaning_of(word)
            is_left = self._is_own and meaning in _GRANTING
            return None if is_left or not self._suits(position, meaning) else (meaning, preference)
        if not any(self._grid.headings) and self._holds_addresses(position):
            return Meaning.EMAIL, 0
        return None

    def _suits(self, position: int, meaning: Meaning) -> bool:
        """Returns whether the values bear out the heading. "Student" can head numbers too."""
        if not self._grid.records:
            return True
        if meaning is Meaning.EMAIL:
            return self._holds_addresses(position)
        if meaning in (Meaning.NAME, *_NAME_PARTS):
            return _most(not any(map(str.isdigit, v[:3])) for v in self._judged(position))
        return any(self._grid.values(position))

    def _settle_names(self) -> None:
        """Decides between a whole name and its parts, and finds names written as "Last, First"."""
        whole = next((p for p in self.giving(Meaning.NAME)), None)
        if whole is not None and whole not in self._chosen:
            is_own = self._is_own and heading_word(self._grid.headings[whole]) in OWN_HEADINGS
            if not is_own and self.giving(Meaning.LAST_NAME) and self._repeats_usernames(whole):
                del self.by_position[whole]
                return
            if self._is_bare_name(whole) and self._lacks_last_names(whole):
                self.by_position[whole] = Meaning.FIRST_NAME
                return
            if not is_own and _most(_is_reversed(name) for name in self._judged(whole)):
                self.by_position[whole] = Meaning.LAST_COMMA_FIRST
        # The parts are kept for the rows that have no whole name.
        if whole is not None and (self._is_own or all(self._grid.values(whole))):
            for position in {p for part in _NAME_PARTS for p in self.giving(part)}:
                if position not in self._chosen:
                    del self.by_position[position]

    def _repeats_usernames(self, position: int) -> bool:
        """Returns whether the names are only logins, as a directory's `cn` or `Name` often is."""
        for logins in self.giving(Meaning.USERNAME):
            pairs = zip(self._grid.values(position), self._grid.values(logins), strict=True)
            return _most(name.lower() == login.lower() for name, login in pairs if name)
        return False

    def _lacks_last_names(self, position: int) -> bool:
        for last_names in self.giving(Meaning.LAST_NAME):
            pairs = zip(self._grid.values(position), self._grid.values(last_names), strict=True)
            judged = islice(((name, last) for name, last in pairs if name and last), ROWS_JUDGED)
            return _most(
                last.casefold().split()[0] not in name.casefold().replace(",", " ").split()
                for name, last in judged
            )
        return False

    def _settle_username(self) -> None:
        if self.question:
            return
        logins, addresses = self.giving(Meaning.USERNAME), self.giving(Meaning.EMAIL)
        if not logins and addresses:
            self.by_position[addresses[0]] = Meaning.USERNAME_AND_EMAIL
        elif not logins:
            self.question = _("Which column holds the usernames or the e-mail addresses?")
        elif not (addresses or self._is_own or logins[0] in self._chosen):
            is_address_too = self._holds_addresses(logins[0])
            meaning = Meaning.USERNAME_AND_EMAIL if is_address_too else Meaning.USERNAME
            self.by_position[logins[0]] = meaning

    def _holds_addresses(self, position: int) -> bool:
        return _most("@" in value for value in self._judged(position))

    def _judged(self, position: int) -> list[str]:
        values = filter(None, self._grid.values(position))
        # A gradebook's row of points says nothing about how its names are written.
        wanted = (v for v in values if roster_words.plain_word(v) not in roster_words.SUMMARY_ROWS)
        return list(islice(wanted, ROWS_JUDGED))

    def _ask(self, detail: Meaning, rivals: Sequence[int]) -> None:
        self.unclear += rivals
        if self.question:
            return
        columns = join_with_and(self._title(position) for position in rivals[:5])
        if detail is Meaning.USERNAME:
            self.question = _(
                "The columns %(columns)s could each be the username. "
                "Choose the one that people sign in with.",
                columns=columns,
            )
        else:
            self.question = _(
                "The columns %(columns)s hold the same detail. Choose one of them.", columns=columns
            )

    def _title(self, position: int) -> str:
        heading = self._grid.headings[position]
        return f"{position + 1} (“{heading[:40]}”)" if heading else str(position + 1)


def _parse(meaning: str) -> Meaning:
    try:
        return Meaning(meaning.strip().lower())
    except ValueError:
        problem = _(
            "“%(value)s” is not one of %(choices)s.", value=meaning[:40], choices=", ".join(Meaning)
        )
        raise Invalid({"column": problem}) from None


def _most(answers: Iterable[bool]) -> bool:
    listed = list(answers)
    return 2 * sum(listed) > len(listed)


def _is_reversed(name: str) -> bool:
    parts = [roster_words.plain_word(part) for part in name.split(",")]
    return len([part for part in parts if part not in roster_words.NAME_SUFFIXES]) > 1
