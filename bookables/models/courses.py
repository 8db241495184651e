"""Classes, weekly series and their dates. A class is called a course in the code."""

from datetime import date
from enum import StrEnum
from zoneinfo import ZoneInfo

from sqlalchemy import JSON, CheckConstraint, Column, ForeignKey, String, Table, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.spans import MINUTE, Span
from bookables.core.zones import zone_named
from bookables.db import Base, db
from bookables.models.columns import Id, Moment, OptionalMessage, text_enum
from bookables.models.desktops import Desktop
from bookables.models.hardware import Resource
from bookables.models.people import Group, User
from bookables.models.site import Site
from bookables.models.templates import Template

co_teaching = Table(
    "co_teaching",
    Base.metadata,
    Column("course_id", ForeignKey("courses.id"), primary_key=True),
    Column("user_id", ForeignKey("users.id"), primary_key=True, index=True),
)


class Course(Base):
    """A class: a group of people who each have a desktop, and whose seats are booked together."""

    __tablename__ = "courses"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(120))
    # The class's bookings are made under this person's rule.
    teacher_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    # The group that the class follows, if any. This becomes None when the group is deleted.
    group_id: Mapped[int | None] = mapped_column(ForeignKey("groups.id", ondelete="SET NULL"))
    template_id: Mapped[int] = mapped_column(ForeignKey("templates.id"))
    resource_id: Mapped[int] = mapped_column(ForeignKey("resources.id"))
    # The size of each of its desktops. None means the template's, and 0 no data disk.
    memory_mib: Mapped[int | None]
    vcpus: Mapped[int | None]
    disk_gib: Mapped[int | None]
    data_gib: Mapped[int] = mapped_column(default=0, server_default="0")
    created_at: Mapped[Moment]
    # When its term was ended and its desktops were removed.
    ended_at: Mapped[Moment | None]

    teacher: Mapped[User] = relationship()
    co_teachers: Mapped[list[User]] = relationship(secondary=co_teaching, order_by=User.username)
    group: Mapped[Group | None] = relationship()
    template: Mapped[Template] = relationship()
    resource: Mapped[Resource] = relationship()

    @property
    def teachers(self) -> list[User]:
        return [self.teacher, *self.co_teachers]


class MemberSource(StrEnum):
    """How someone came to be in a class."""

    GROUP = "group"
    TEACHER = "teacher"
    LINK = "link"


class Enrolment(Base):
    """Someone who was added to a class or removed from it, whatever its group says.

    No share list can name a class, so this gives the person nothing outside it.
    """

    __tablename__ = "enrolments"

    course_id: Mapped[int] = mapped_column(ForeignKey("courses.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True, index=True)
    source: Mapped[MemberSource] = mapped_column(text_enum(MemberSource))
    removed: Mapped[bool] = mapped_column(default=False)

    course: Mapped[Course] = relationship()
    user: Mapped[User] = relationship()


class JoinLink(Base):
    """The secret address at which people can join a class by themselves."""

    __tablename__ = "join_links"

    course_id: Mapped[int] = mapped_column(ForeignKey("courses.id"), primary_key=True)
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    # The secret is also kept encrypted, so that teachers can show the link again.
    sealed_secret: Mapped[str] = mapped_column("secret", Text)
    # The link admits nobody once the class has this many students, however they came.
    seats: Mapped[int]

    course: Mapped[Course] = relationship()


class Series(Base):
    """Dates that were booked together, for a class or for one desktop."""

    __tablename__ = "series"
    __table_args__ = (
        CheckConstraint("(course_id IS NULL) <> (desktop_id IS NULL)", name="one_subject"),
    )

    id: Mapped[Id]
    course_id: Mapped[int | None] = mapped_column(ForeignKey("courses.id"), index=True)
    desktop_id: Mapped[int | None] = mapped_column(ForeignKey("desktops.id"), index=True)
    # The zone in whose wall-clock time the series repeats.
    timezone: Mapped[str] = mapped_column(String(64))

    course: Mapped[Course | None] = relationship()
    desktop: Mapped[Desktop | None] = relationship()

    @property
    def zone(self) -> ZoneInfo:
        return zone_named(self.timezone) or db.session.get_one(Site, 1).zone

    @property
    def name(self) -> str:
        subject = self.course or self.desktop
        assert subject is not None
        return subject.name


class Meeting(Base):
    """One date of a series. It keeps its id when it is moved to another time."""

    __tablename__ = "meetings"

    id: Mapped[Id]
    series_id: Mapped[int] = mapped_column(ForeignKey("series.id"), index=True)
    # When the class itself starts. Its bookings start `head_start` minutes earlier.
    starts_at: Mapped[Moment] = mapped_column(index=True)
    ends_at: Mapped[Moment]
    head_start: Mapped[int] = mapped_column(default=0)
    # Why this date was never booked, or was cancelled. Editing the series does not bring it back.
    left_out: Mapped[str | None] = mapped_column(Text)
    # The same cause, for readers of other languages. Read both through `why_left_out`.
    message: Mapped[OptionalMessage]
    # When the readiness check last asked the nodes whether its desktops can start.
    checked_at: Mapped[Moment | None]
    # The problems that its teachers have already been told about.
    alerted: Mapped[list[str]] = mapped_column(JSON, default=list)

    series: Mapped[Series] = relationship()

    @property
    def span(self) -> Span:
        return Span(self.starts_at, self.ends_at)

    @property
    def booked_span(self) -> Span:
        """The span of its bookings, which includes the head start."""
        return Span(self.starts_at - self.head_start * MINUTE, self.ends_at)

    @property
    def day(self) -> date:
        return self.starts_at.astimezone(self.series.zone).date()
