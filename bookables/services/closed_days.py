"""The days on which the site holds no classes."""

from datetime import date

from sqlalchemy import select

from bookables.db import fetch_all
from bookables.models.closed_days import ClosedDay


def between(first: date, last: date) -> dict[date, str]:
    """The name of each closed day, with both ends included."""
    query = select(ClosedDay).where(ClosedDay.day.between(first, last)).order_by(ClosedDay.day)
    return {closed.day: closed.name for closed in fetch_all(query)}
