"""Calendar feeds. An unchanged feed is the same to the byte, and an event never changes its UID."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Select, delete, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.spans import Span
from bookables.db import db, fetch_all, writing
from bookables.errors import NotFound
from bookables.models.bookings import Booking
from bookables.models.courses import Course, Meeting, Series
from bookables.models.feeds import Feed, FeedVersion
from bookables.models.people import User
from bookables.services.base import events
from bookables.services.base.site import get_site
from bookables.services.people import credentials, teaching
from bookables.services.series.series_lookup import Entry, entries

LOOKING_BACK = timedelta(days=60)
REFRESH = timedelta(hours=1)
# iCalendar's status, and what goes before the title. Not every program shows the status.
_SHOWN: dict[str, tuple[str, str]] = {
    BookingState.WAITING: ("TENTATIVE", "Waiting: "),
    BookingState.DISPLACED: ("TENTATIVE", "Displaced: "),
    BookingState.CANCELLED: ("CANCELLED", "Cancelled: "),
    BookingState.MISSED: ("CANCELLED", "Missed: "),
}
_STANDING = ("CONFIRMED", "")


@dataclass(frozen=True)
class Occasion:
    key: str
    title: str
    span: Span
    status: str
    # Its page on the site.
    path: str

    @property
    def fingerprint(self) -> str:
        facts = self.title, self.span.start.timestamp(), self.span.end.timestamp(), self.status
        return hashlib.sha256(repr(facts).encode()).hexdigest()


def feeds_of(user: User) -> Select[Feed]:
    return select(Feed).filter_by(user_id=user.id)


def create(user: User, course_id: int | None = None) -> str:
    """The new address's secret. The person's earlier address for the same feed stops working."""
    secret = secrets.token_urlsafe(32)
    with writing():
        course = None if course_id is None else teaching.get_course(user, course_id)
        db.session.execute(delete(Feed).filter_by(user_id=user.id, course_id=course_id))
        feed = Feed(
            user=user, course=course, digest=credentials.digest(secret), created_at=clock.now()
        )
        db.session.add(feed)
        events.log(user, f"Made an address for the calendar feed “{feed.name}”", about=user)
    return secret


def revoke(user: User, feed_id: int) -> None:
    with writing():
        if (feed := db.session.scalar(feeds_of(user).filter_by(id=feed_id))) is None:
            raise NotFound("There is no such feed.")
        events.log(user, f"Revoked the calendar feed “{feed.name}”", about=user)
        db.session.delete(feed)


def publish(secret: str, site_url: str) -> bytes:
    from icalendar import Calendar, Event

    occasions = _occasions(_open(secret))
    if _outdated(occasions, versions := _versions(occasions)):
        with writing():
            occasions = _occasions(_open(secret))
            _bring_up_to_date(occasions)
        versions = _versions(occasions)
    calendar = Calendar()
    calendar.add("prodid", "-//Bookables//Feed//EN")
    calendar.add("version", "2.0")
    calendar.add("x-wr-calname", f"Bookables: {_open(secret).name}")
    calendar.add("refresh-interval", REFRESH, {"VALUE": "DURATION"})
    for occasion in occasions:
        event, version = Event(), versions[occasion.key]
        event.add("uid", f"{occasion.key}@{get_site().key}.bookables")
        event.add("sequence", version.sequence)
        event.add("dtstamp", version.changed_at)
        event.add("dtstart", occasion.span.start)
        event.add("dtend", occasion.span.end)
        event.add("summary", occasion.title)
        event.add("status", occasion.status)
        event.add("url", site_url.rstrip("/") + occasion.path)
        calendar.add_component(event)
    return bytes(calendar.to_ical())


def _open(secret: str) -> Feed:
    query = select(Feed).filter_by(digest=credentials.digest(secret)).join(Feed.user)
    if feed := db.session.scalar(query.where(User.active)):
        # Leaving a class ends its feed.
        attended = teaching.visible(feed.user).where(Course.id == feed.course_id)
        if feed.course_id is None or db.session.scalar(attended):
            return feed
    raise NotFound("There is no calendar at this address. It may have been revoked.")


def _occasions(feed: Feed) -> list[Occasion]:
    """A class's dates, or a person's bookings and the dates that they teach."""
    since = clock.now() - LOOKING_BACK
    taught = select(Course.id).where(teaching.taught_by(feed.user))
    which = Series.course_id == feed.course_id if feed.course_id else Series.course_id.in_(taught)
    # A date that was skipped from the start has no bookings, and was never announced.
    dates = [_of_meeting(e) for e in entries(which, Meeting.ends_at > since) if e.states]
    if feed.course_id:
        return dates
    query = select(Booking).where(Booking.owner_id == feed.user_id, Booking.ends_at > since)
    related = map(joinedload, (Booking.desktop, Booking.resource, Booking.course, Booking.meeting))
    return [*dates, *map(_of_booking, fetch_all(query.options(*related).order_by(Booking.id)))]


def _of_meeting(entry: Entry) -> Occasion:
    meeting, series = entry.meeting, entry.meeting.series
    status, label = _SHOWN.get(entry.state, _STANDING)
    path = f"/classes/{series.course_id}"
    return Occasion(f"meeting-{meeting.id}", label + series.name, meeting.span, status, path)


def _of_booking(booking: Booking) -> Occasion:
    status, label = _SHOWN.get(booking.state, _STANDING)
    title, span = f"{booking.desktop.name}: {booking.resource.name}", booking.span
    if booking.course and booking.meeting:
        # People come for the bell, not for the head start.
        bell = booking.meeting.starts_at
        title = booking.course.name
        span = Span(bell, span.end) if span.start < bell < span.end else span
    return Occasion(f"booking-{booking.id}", label + title, span, status, f"/bookings/{booking.id}")


def _versions(occasions: Sequence[Occasion]) -> dict[str, FeedVersion]:
    query = select(FeedVersion).where(FeedVersion.key.in_([o.key for o in occasions]))
    return {version.key: version for version in fetch_all(query)}


def _outdated(occasions: Sequence[Occasion], versions: dict[str, FeedVersion]) -> list[Occasion]:
    published = {key: version.fingerprint for key, version in versions.items()}
    return [o for o in occasions if published.get(o.key) != o.fingerprint]


def _bring_up_to_date(occasions: Sequence[Occasion]) -> None:
    versions, now = _versions(occasions), clock.now()
    for occasion in _outdated(occasions, versions):
        version = versions.get(occasion.key) or FeedVersion(key=occasion.key, sequence=-1)
        version.sequence += 1
        version.fingerprint, version.changed_at = occasion.fingerprint, now
        db.session.add(version)
