"""Publishes bookings and class dates as iCalendar feeds.

An unchanged feed is the same to the byte, and an event never changes its UID, so calendar programs
see only real changes.
"""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Select, delete, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.i18n import ENGLISH, N_, _, in_language, translate
from bookables.core.lifecycle import BookingState
from bookables.core.messages import Message
from bookables.core.spans import Span
from bookables.db import db, fetch_all, writing
from bookables.errors import NotFound
from bookables.models.bookings import Booking
from bookables.models.courses import Course, Meeting, Series
from bookables.models.feeds import Feed, FeedVersion
from bookables.models.people import User
from bookables.services.base import events
from bookables.services.base.site import get_site
from bookables.services.bookings.booking_lookup import is_tentative
from bookables.services.people import credentials, teaching
from bookables.services.series.series_lookup import DateSummary, date_summaries

HISTORY = timedelta(days=60)
REFRESH = timedelta(hours=1)
# Each state has an iCalendar status and a label for the title, because not every calendar program
# shows the status.
_STATUSES: dict[str, tuple[str, str]] = {
    BookingState.WAITING: ("TENTATIVE", N_("Waiting")),
    BookingState.DISPLACED: ("TENTATIVE", N_("Displaced")),
    BookingState.CANCELLED: ("CANCELLED", N_("Cancelled")),
    BookingState.MISSED: ("CANCELLED", N_("Missed")),
}
_CONFIRMED = ("CONFIRMED", "")
_FLOATING = ("TENTATIVE", N_("Tentative"))


@dataclass(frozen=True)
class FeedEvent:
    key: str
    # This is in English, and empty for a confirmed event.
    label: str
    name: str
    span: Span
    status: str
    # This is the path of the event's page on the site.
    path: str

    @property
    def title(self) -> str:
        return f"{translate(self.label)}: {self.name}" if self.label else self.name

    @property
    def fingerprint(self) -> str:
        # Feeds in several languages share the version of a class's date.
        with in_language(ENGLISH):
            title = self.title
        facts = title, self.span.start.timestamp(), self.span.end.timestamp(), self.status
        return hashlib.sha256(repr(facts).encode()).hexdigest()


def feeds_of(user: User) -> Select[Feed]:
    return select(Feed).filter_by(user_id=user.id)


def create(user: User, course_id: int | None = None) -> str:
    """Makes a feed and returns the secret in its address. Any earlier address stops working."""
    secret = secrets.token_urlsafe(32)
    with writing():
        course = None if course_id is None else teaching.get_course(user, course_id)
        db.session.execute(delete(Feed).filter_by(user_id=user.id, course_id=course_id))
        feed = Feed(
            user=user, course=course, digest=credentials.digest(secret), created_at=clock.now()
        )
        db.session.add(feed)
        events.log(user, Message("series_event.feed_made", name=_stored_name(feed)), about=user)
    return secret


def revoke(user: User, feed_id: int) -> None:
    with writing():
        if (feed := db.session.scalar(feeds_of(user).filter_by(id=feed_id))) is None:
            raise NotFound(_("There is no such feed."))
        events.log(user, Message("series_event.feed_revoked", name=_stored_name(feed)), about=user)
        db.session.delete(feed)


def publish(secret: str, site_url: str) -> bytes:
    """Returns the iCalendar file of the feed that has this secret, in its owner's language."""
    with in_language(_get_feed(secret).user.mail_language):
        return _write_calendar(secret, site_url)


def name_of(feed: Feed) -> str:
    return feed.name if feed.course else _("My bookings")


def _stored_name(feed: Feed) -> Message | str:
    return feed.name if feed.course else Message("series.own_feed")


def _write_calendar(secret: str, site_url: str) -> bytes:
    from icalendar import Calendar, Event

    feed_events = _events_of(_get_feed(secret))
    if _outdated(feed_events, versions := _versions(feed_events)):
        with writing():
            feed_events = _events_of(_get_feed(secret))
            _bring_up_to_date(feed_events)
        versions = _versions(feed_events)
    calendar = Calendar()
    calendar.add("prodid", "-//Bookables//Feed//EN")
    calendar.add("version", "2.0")
    calendar.add("x-wr-calname", f"Bookables: {name_of(_get_feed(secret))}")
    calendar.add("refresh-interval", REFRESH, {"VALUE": "DURATION"})
    for feed_event in feed_events:
        event, version = Event(), versions[feed_event.key]
        event.add("uid", f"{feed_event.key}@{get_site().key}.bookables")
        event.add("sequence", version.sequence)
        event.add("dtstamp", version.changed_at)
        event.add("dtstart", feed_event.span.start)
        event.add("dtend", feed_event.span.end)
        event.add("summary", feed_event.title)
        event.add("status", feed_event.status)
        event.add("url", site_url.rstrip("/") + feed_event.path)
        calendar.add_component(event)
    return bytes(calendar.to_ical())


def _get_feed(secret: str) -> Feed:
    query = select(Feed).filter_by(digest=credentials.digest(secret)).join(Feed.user)
    if feed := db.session.scalar(query.where(User.active)):
        # A class's feed stops working for someone who has left the class.
        attended = teaching.visible(feed.user).where(Course.id == feed.course_id)
        if feed.course_id is None or db.session.scalar(attended):
            return feed
    raise NotFound(_("There is no calendar at this address. It may have been revoked."))


def _events_of(feed: Feed) -> list[FeedEvent]:
    """Returns a class's dates, or a person's bookings and the dates that they teach."""
    since = clock.now() - HISTORY
    taught = select(Course.id).where(teaching.taught_by(feed.user))
    which = Series.course_id == feed.course_id if feed.course_id else Series.course_id.in_(taught)
    found = date_summaries(which, Meeting.ends_at > since)
    dates = [_of_meeting(entry) for entry in found if entry.state != "skipped"]
    if feed.course_id:
        return dates
    query = select(Booking).where(Booking.owner_id == feed.user_id, Booking.ends_at > since)
    related = map(joinedload, (Booking.desktop, Booking.resource, Booking.course, Booking.meeting))
    return [*dates, *map(_of_booking, fetch_all(query.options(*related).order_by(Booking.id)))]


def _of_meeting(entry: DateSummary) -> FeedEvent:
    meeting, series = entry.meeting, entry.meeting.series
    status, label = _STATUSES.get(entry.state, _CONFIRMED)
    path = f"/classes/{series.course_id}"
    return FeedEvent(f"meeting-{meeting.id}", label, series.name, meeting.span, status, path)


def _of_booking(booking: Booking) -> FeedEvent:
    title, span, state = (
        f"{booking.desktop.name}: {booking.resource.name}",
        booking.span,
        booking.state,
    )
    if meeting := booking.meeting:
        # A booking that was ended during the head start had a session, but its date never began.
        if meeting.left_out or (booking.end_reason and span.end <= meeting.starts_at):
            state, span = BookingState.CANCELLED, Span(span.start, max(span.end, meeting.ends_at))
        if booking.course:
            # The event begins at the class's start, as nobody need be there for the head start.
            title, class_start = booking.course.name, meeting.starts_at
            span = Span(class_start, span.end) if span.start < class_start < span.end else span
    status, label = _FLOATING if is_tentative(booking) else _STATUSES.get(state, _CONFIRMED)
    return FeedEvent(f"booking-{booking.id}", label, title, span, status, f"/bookings/{booking.id}")


def _versions(feed_events: Sequence[FeedEvent]) -> dict[str, FeedVersion]:
    query = select(FeedVersion).where(FeedVersion.key.in_([each.key for each in feed_events]))
    return {version.key: version for version in fetch_all(query)}


def _outdated(
    feed_events: Sequence[FeedEvent], versions: dict[str, FeedVersion]
) -> list[FeedEvent]:
    published = {key: version.fingerprint for key, version in versions.items()}
    return [each for each in feed_events if published.get(each.key) != each.fingerprint]


def _bring_up_to_date(feed_events: Sequence[FeedEvent]) -> None:
    versions, now = _versions(feed_events), clock.now()
    for feed_event in _outdated(feed_events, versions):
        version = versions.get(feed_event.key) or FeedVersion(key=feed_event.key, sequence=-1)
        version.sequence += 1
        version.fingerprint, version.changed_at = feed_event.fingerprint, now
        db.session.add(version)
