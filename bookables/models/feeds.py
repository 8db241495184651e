"""Calendar feeds, and the versions of the entries that they have published."""

from sqlalchemy import ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment
from bookables.models.courses import Course
from bookables.models.people import User


class Feed(Base):
    """A secret address at which a calendar program reads a person's bookings or a class's dates."""

    __tablename__ = "feeds"

    id: Mapped[Id]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    course_id: Mapped[int | None] = mapped_column(ForeignKey("courses.id"))
    # The hash of the secret in the address.
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    created_at: Mapped[Moment]

    user: Mapped[User] = relationship()
    course: Mapped[Course | None] = relationship()

    @property
    def name(self) -> str:
        return self.course.name if self.course else "My bookings"


class FeedVersion(Base):
    """A calendar entry as it was last published, so that a change gets a higher sequence number."""

    __tablename__ = "feed_versions"

    key: Mapped[str] = mapped_column(String(40), primary_key=True)
    fingerprint: Mapped[str] = mapped_column(String(64))
    sequence: Mapped[int]
    changed_at: Mapped[Moment]
