"""The report of hours, costs and storage, for each month or term and for all of them together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, case, func, literal, select, type_coerce

from bookables import costly_requests
from bookables.core.i18n import _
from bookables.core.sharing import Role
from bookables.core.spans import Span
from bookables.db import fetch_rows
from bookables.errors import Forbidden
from bookables.models.bookings import Booking, GpuSession
from bookables.models.courses import Course
from bookables.models.desktops import Desktop, SystemDisk
from bookables.models.disks import RestorePoint
from bookables.models.people import User
from bookables.models.prices import PRICE_DECIMALS
from bookables.models.templates import TemplateVersion
from bookables.services.base import permissions
from bookables.services.base.site import get_site
from bookables.services.monitoring import prices, seat_hours
from bookables.services.monitoring.groupings import Grouping, Label, key_column, labeller
from bookables.services.monitoring.periods import Period
from bookables.services.monitoring.seat_hours import epoch
from bookables.services.people import teaching

_GIB = 1 << 30


@dataclass(slots=True)
class Row:
    """The figures of one person, class or other subject, or else the total of them all."""

    name: str = ""
    code: str = ""
    booked_seconds: int = 0
    used_seconds: int = 0
    # This is None if none of the used hours had a price.
    cost: Decimal | None = None
    # Storage is known only for the present, so it stays 0 in the rows of a single period.
    storage_gib: int = 0

    @property
    def booked(self) -> float:
        return round(self.booked_seconds / 3600, 2)

    @property
    def used(self) -> float:
        return round(self.used_seconds / 3600, 2)

    def add(self, other: "Row") -> None:
        self.booked_seconds += other.booked_seconds
        self.used_seconds += other.used_seconds
        self.storage_gib += other.storage_gib
        if other.cost is not None:
            self.cost = (self.cost or 0) + other.cost


class Breakdown:
    """Rows and their total. The total counts everything once, even if it is in several groups."""

    def __init__(self, labels_of: Callable[[int | None], list[Label]]) -> None:
        self.total = Row()
        self.by_label: dict[Label, Row] = {}
        self._labels_of = labels_of

    @property
    def rows(self) -> list[Row]:
        """The rows, with the most used first."""
        rows = self.by_label.values()
        return sorted(rows, key=lambda r: (-r.used_seconds, -r.booked_seconds, r.name, r.code))

    def add(self, key: int | None, figures: Row) -> None:
        self.total.add(figures)
        for label in self._labels_of(key):
            if label not in self.by_label:
                self.by_label[label] = Row(*label)
            self.by_label[label].add(figures)


@dataclass(frozen=True)
class Report:
    by: Grouping
    # This is empty if the site has no prices.
    currency: str
    periods: dict[Period, Breakdown]
    whole: Breakdown


def groupings_for(actor: User) -> list[Grouping]:
    """Returns the groupings that the actor may ask for, with the usual one first."""
    if actor.role in (Role.ADMIN, Role.MANAGER):
        return list(Grouping)
    # A teacher sees their students' hours, but not which categories and groups they are in.
    return [Grouping.PROFILE, Grouping.CLASS, Grouping.PERSON]


def add_up(actor: User, periods: Sequence[Period], by: Grouping) -> Report:
    """Adds up what the actor may see. A session that crosses into the next period is split."""
    if by not in groupings_for(actor):
        raise Forbidden(_("Only an admin or a manager can do that."))
    costly_requests.admit()
    labels_of, key, visible = labeller(by), key_column(by, Booking), _visible(actor, Booking)
    parts = {period: Breakdown(labels_of) for period in periods}
    report = Report(by, get_site().currency, parts, Breakdown(labels_of))
    for period, part in parts.items():
        for value, figures in _hours(period.span, key, visible).items():
            part.add(value, figures)
            report.whole.add(value, figures)
    for value, gib in _storage(key_column(by, Desktop), _visible(actor, Desktop)):
        report.whole.add(value, Row(storage_gib=gib))
    return report


def _visible(actor: User, model: type[Booking] | type[Desktop]) -> ColumnElement[bool]:
    visible = permissions.visible_to(actor, model.owner_id)
    if actor.role is not Role.TEACHER:
        return visible
    return visible | model.course_id.in_(select(Course.id).where(teaching.taught_by(actor)))


def _hours(window: Span, key: Any, visible: ColumnElement[bool]) -> dict[int | None, Row]:
    rows, decimals = defaultdict[int | None, Row](Row), prices.decimals()
    for value, seconds in fetch_rows(seat_hours.booked_by(key, window).where(visible)):
        rows[value].booked_seconds = int(seconds)
    used = seat_hours.attached_by(key, window).add_columns(func.sum(_cost(window, decimals)))
    for value, seconds, cost in fetch_rows(used.where(visible)):
        rows[value].used_seconds = int(seconds)
        rows[value].cost = None if cost is None else Decimal(int(cost)).scaleb(-decimals)
    return rows


def _cost(window: Span, decimals: int) -> ColumnElement[int]:
    """Returns an SQL expression for one seat's cost inside the window, in cents or the like.

    It is the session's rounded cost up to the window's end, less that up to the window's start. The
    parts of a session therefore add up to the same cost, wherever it is split.
    """
    price, start = type_coerce(GpuSession.price, BigInteger), GpuSession.started_at
    divisor = 3600 * 10 ** (PRICE_DECIMALS - decimals)
    low, high = (literal(int(t.timestamp()), BigInteger) for t in (window.start, window.end))
    # A node that is slow to release a GPU, or is down, must not add to its user's cost.
    released = seat_hours.session_end()
    end = case((released < Booking.ends_at, released), else_=Booking.ends_at)

    def cost_until(moment: ColumnElement[int]) -> ColumnElement[int]:
        exact = price * (moment - epoch(start))
        return type_coerce((exact + divisor // 2) // divisor, BigInteger)

    until = cost_until(case((end > window.end, high), else_=epoch(end)))
    before = case((start < window.start, cost_until(low)), else_=0)
    return case((price.is_not(None) & (end > window.start) & (end > start), until - before))


def _storage(key: Any, visible: ColumnElement[bool]) -> Iterator[tuple[int | None, int]]:
    """Yields the GiB of disks, and then of restore points, for each value of the key.

    A deleted desktop counts for as long as it is kept.
    """

    def size(disk: type[SystemDisk]) -> ColumnElement[int]:
        image = (func.coalesce(TemplateVersion.capacity, 0) + (_GIB - 1)) // _GIB
        return case((image > disk.disk_gib, image), else_=disk.disk_gib)

    disks = select(key, func.sum(size(Desktop) + Desktop.data_gib)).select_from(Desktop)
    points = select(key, func.sum(size(RestorePoint))).join_from(RestorePoint, Desktop)
    kept = Desktop.deleted_at.is_(None) | Desktop.kept_until.is_not(None)
    for query in (disks.outerjoin(Desktop.version), points.outerjoin(RestorePoint.version)):
        for value, gib in fetch_rows(query.where(kept, visible).group_by(key)):
            if gib:
                yield value, int(gib)
