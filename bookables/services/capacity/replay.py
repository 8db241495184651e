"""Runs a file of booking requests through the planner, on cards that need not exist.

It neither reads nor changes the site.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, islice

from bookables.core.ledger import CardOffer, Demand, Ledger
from bookables.core.planner.board import Board
from bookables.core.planner.floating import Entry, Timetable, grid
from bookables.core.planner.programs import Solver, cp_sat
from bookables.core.planner.seating import seat_desktops
from bookables.core.spans import Span
from bookables.errors import BookablesError
from bookables.services.base.tables.reading import Layout, read_table
from hypervisor.catalog import CARD_MODELS

COLUMNS = ("id", "profile", "seats", "start", "end")
LAYOUT = Layout(COLUMNS, ["finish_by"], {"finishby": "finish_by"}, most_rows=1_000_000)
# This leaves room for the most rows, in the form that the site exports.
MAX_FILE_BYTES = 100 * 1024 * 1024
MAX_CARDS = 10_000
# Floating requests add at most so many steps to the planner's board.
MAX_CUTS = 10_000
_PROFILE_NAMES = {
    p.name.casefold(): p.name for model in CARD_MODELS.values() for p in model.profiles
}


class BadReplay(BookablesError):
    pass


@dataclass(frozen=True, slots=True)
class ReplayRequest:
    """A request for `seats` desktops with one GPU each. It gets all of its seats or none."""

    id: str
    profile: str
    seats: int
    span: Span
    # If this is later than the span's end, the request may run later, as long as it ends by then.
    finish_by: datetime | None = None

    @property
    def window(self) -> Span:
        return Span(self.span.start, self.finish_by or self.span.end)

    @property
    def floats(self) -> bool:
        return self.window != self.span


class Replay:
    """Decides requests one after another, and remembers where the accepted ones are seated."""

    def __init__(
        self,
        cards: Sequence[Mapping[str, int]],
        requests: Sequence[ReplayRequest],
        solve: Solver = cp_sat,
    ) -> None:
        """`cards` has a mapping for each card, from a profile to its number of seats there."""
        offers = [CardOffer(index, 0, seats) for index, seats in enumerate(cards)]
        floating = [request for request in requests if request.floats]
        cuts = grid([r.window for r in floating], [r.span.length for r in floating], MAX_CUTS)
        self.board = Board(Ledger(offers, []), [request.window for request in requests], cuts)
        self._timetable, self._solve = Timetable(self.board), solve
        self._card_ids, self._keys = frozenset(range(len(cards))), count()
        self._total_seats = sum(map(Counter, cards), Counter[str]())
        self._decided: list[Entry | None] = []

    def decide(self, request: ReplayRequest) -> bool:
        """Seats the request if it fits, moving earlier ones if needed. Returns whether it fits."""
        entry = self._seat(request) if request.seats <= self._total_seats[request.profile] else None
        if entry and request.floats:
            self._timetable.entries[entry.key] = entry
        self.board.journal.clear()
        self._timetable.journal.clear()
        self._decided.append(entry)
        return entry is not None

    def advance(self) -> None:
        """Moves the floating requests into earlier time that others have left."""
        self._timetable.advance(list(self._timetable.entries.values()))

    def placements(self) -> list[Counter[int]]:
        """Returns how many seats each decided request now has on each card.

        A refused request has none.
        """
        return [Counter(s.spot.card_id for s in (e.seats if e else ())) for e in self._decided]

    def spans(self) -> list[Span | None]:
        """Returns where each decided request lies now, or None if it was refused."""
        return [entry.span if entry else None for entry in self._decided]

    def _seat(self, request: ReplayRequest) -> Entry | None:
        demand = Demand(request.profile, self._card_ids)
        demands = dict.fromkeys(islice(self._keys, request.seats), demand)
        entry = Entry(demands, request.window, request.span.length)
        if request.floats or self._timetable.entries:
            return entry if self._timetable.seat(entry, self._solve) else None
        self._timetable.put_at(entry, request.span)
        return entry if seat_desktops(self.board, entry.desktops, self._solve) else None


def read_cards(texts: Sequence[str]) -> list[dict[str, int]]:
    """Parses values of `--cards`, such as `NVIDIA A40=8`, or lists of them with commas."""
    models = {name.casefold(): model for name, model in CARD_MODELS.items()}
    cards: list[dict[str, int]] = []
    for part in (part for text in texts for part in text.split(",")):
        name, _, count = (piece.strip() for piece in part.rpartition("="))
        if not (name and re.fullmatch(r"[0-9]{1,5}", count) and 0 < int(count) <= MAX_CARDS):
            raise BadReplay(
                f"--cards takes a model and a count from 1 to {MAX_CARDS:,}, "
                f'such as "NVIDIA A40=8", and not "{part}".'
            )
        if (model := models.get(name.casefold())) is None:
            raise BadReplay(f"“{name}” is not a known card. Choose from {', '.join(CARD_MODELS)}.")
        cards += [{offer.name: offer.seats or 0 for offer in model.profiles}] * int(count)
    return cards


def read_requests(data: bytes) -> list[ReplayRequest]:
    """Reads a file of requests. If it has the column `finish_by`, each request has that set."""
    if len(data) > MAX_FILE_BYTES:
        raise BadReplay(f"The file is larger than {MAX_FILE_BYTES >> 20} MiB. Split it.")
    requests, lines = [], dict[str, int]()
    for row in read_table(data, LAYOUT).rows:
        if row.problem:
            raise BadReplay(f"Line {row.line}: {row.problem}")
        try:
            request = _request(row.values)
            if lines.setdefault(request.id, row.line) != row.line:
                raise ValueError(f"the id “{request.id}” is on line {lines[request.id]} too")
        except ValueError as error:
            raise BadReplay(f"Line {row.line}: {error}.") from None
        requests.append(request)
    return requests


def _request(values: Mapping[str, str]) -> ReplayRequest:
    if missing := [name for name in COLUMNS if not values[name]]:
        raise ValueError(f"{missing[0]} is empty")
    if (profile := _PROFILE_NAMES.get(values["profile"].casefold())) is None:
        raise ValueError(f"no known card has the profile “{values['profile']}”")
    seats = _whole_number(values["seats"])
    span = Span(_moment(values["start"]), _moment(values["end"]))
    if span.end <= span.start:
        raise ValueError("the end must be after the start")
    finish_by = None
    if "finish_by" in values:
        finish_by = _moment(values["finish_by"]) if values["finish_by"] else span.end
        if finish_by < span.end:
            raise ValueError("finish_by cannot be earlier than the end")
    return ReplayRequest(values["id"], profile, seats, span, finish_by)


def _whole_number(text: str) -> int:
    # Spreadsheets write 3 as 3.0 or 3,00. A value such as 3.000 could mean 3000, so it is refused.
    if re.fullmatch(r"\+?\d{1,9}([.,]\d\d?|(\.\d+)?[eE]\+?0?\d)?", text):
        number = float(text.replace(",", "."))
        if number >= 1 and number.is_integer():
            return int(number)
    raise ValueError(f"seats must be a whole number from 1, and not “{text}”")


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
        if moment.tzinfo is not None:
            return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"“{text}” is not a time with an offset, such as 2030-01-07T08:00Z")
