"""Quotas are the optional limits that a rule sets on each person separately."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo

from bookables.core.i18n import _
from bookables.core.spans import Load, Span, peak
from bookables.core.wallclock import add_days, format_day, format_minutes, format_moment

WEEK = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class Quota:
    """A rule's limits on each person. None means no limit."""

    max_upcoming: int | None = None
    max_gpus: int | None = None
    weekly_hours: int | None = None
    days_ahead: int | None = None

    def latest_start(self, now: datetime, site_zone: tzinfo) -> datetime | None:
        """Returns the latest start that `days_ahead` allows, in the calendar days of the site."""
        return None if self.days_ahead is None else add_days(now, self.days_ahead, site_zone)


NO_QUOTA = Quota()


def week_of(moment: datetime, zone: tzinfo) -> Span:
    """Returns the week that contains the moment, from Monday 00:00 to Monday 00:00 in the zone."""
    day = moment.astimezone(zone).date()
    monday = datetime.combine(day - timedelta(days=day.weekday()), time(), zone)
    return Span(monday.astimezone(UTC), (monday + WEEK).astimezone(UTC))


def gpu_minutes(use: Sequence[Load], window: Span) -> float:
    """Returns the minutes booked inside the window, counted once for each GPU."""
    return sum(span.clipped(window).minutes * gpus for span, gpus in use if span.overlaps(window))


def count_upcoming(use: Sequence[Load], now: datetime) -> int:
    """Returns how many of the bookings have not started yet."""
    return sum(span.start > now for span, _gpus in use)


def violations(
    rule: str,
    quota: Quota,
    use: Sequence[Load],
    asked: Load,
    now: datetime,
    site_zone: tzinfo,
    zone: tzinfo,
) -> Iterator[str]:
    """Yields a sentence for each way in which `asked` would break the quota of the named rule.

    `use` has the span and number of GPUs of each of the person's other bookings. Days and weeks
    are counted in `site_zone`, and times are stated in `zone`.
    """
    span, gpus = asked
    if (latest := quota.latest_start(now, site_zone)) and span.start > latest:
        yield (
            _(
                "Your rule, “%(rule)s”, lets you book %(days_ahead)s days ahead, so the "
                "latest start is %(when)s.",
                rule=rule,
                days_ahead=quota.days_ahead,
                when=format_moment(latest, zone, now),
            )
        )
    limit = quota.max_upcoming
    if limit is not None and span.start > now and count_upcoming(use, now) >= limit:
        yield _(
            "Your rule, “%(rule)s”, limits your upcoming bookings to %(limit)s, and you "
            "have %(upcoming)s.",
            rule=rule,
            limit=limit,
            upcoming=count_upcoming(use, now),
        )
    remaining = Span(now, span.end) if span.contains(now) else span
    if quota.max_gpus is not None and peak(use, remaining) + gpus > quota.max_gpus:
        yield _(
            "Your rule, “%(rule)s”, limits the GPUs that you hold at once to %(max_gpus)s.",
            rule=rule,
            max_gpus=quota.max_gpus,
        )
    if quota.weekly_hours is not None:
        week = week_of(span.start, site_zone)
        while week.start < span.end:
            left = quota.weekly_hours * 60 - gpu_minutes(use, week)
            if gpu_minutes([asked], week) > left:
                monday, today = (at.astimezone(site_zone).date() for at in (week.start, now))
                rest = format_minutes(max(0, left) // 1)
                yield (
                    _(
                        "Your rule, “%(rule)s”, allows %(weekly_hours)s GPU hours a week, and you "
                        "have %(rest)s left in the week of %(day)s.",
                        rule=rule,
                        weekly_hours=quota.weekly_hours,
                        rest=rest,
                        day=format_day(monday, today),
                    )
                )
            week = week_of(week.end, site_zone)
