from typing import Any

from sqlalchemy import JSON, Column, ForeignKey, String, Table, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.sharing import Person, Role
from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum

memberships = Table(
    "memberships",
    Base.metadata,
    Column("user_id", ForeignKey("users.id", ondelete="CASCADE"), primary_key=True),
    Column("group_id", ForeignKey("groups.id", ondelete="CASCADE"), primary_key=True, index=True),
)


class Category(Base):
    __tablename__ = "categories"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80), unique=True)
    # For each person, over the desktops that are not a class's.
    max_desktops: Mapped[int | None]
    max_memory_gib: Mapped[int | None]
    max_disk_gib: Mapped[int | None]


class Group(Base):
    __tablename__ = "groups"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80), unique=True)


class User(Base):
    """Deactivated, never deleted, so that history keeps its names."""

    __tablename__ = "users"

    id: Mapped[Id]
    # Lower case.
    username: Mapped[str] = mapped_column(String(80), unique=True)
    name: Mapped[str] = mapped_column(String(120), default="")
    email: Mapped[str] = mapped_column(String(254), default="")
    role: Mapped[Role] = mapped_column(text_enum(Role), default=Role.USER)
    category_id: Mapped[int] = mapped_column(ForeignKey("categories.id"), index=True)
    password_hash: Mapped[str | None] = mapped_column(String(255))
    timezone: Mapped[str | None] = mapped_column(String(64))
    ssh_keys: Mapped[list[str] | None] = mapped_column(JSON, deferred=True)
    active: Mapped[bool] = mapped_column(default=True)
    # An admin's word that the first campus sign-in under this username is this person.
    awaits_identity: Mapped[bool] = mapped_column(default=False)
    # The topics on which they want no mail.
    muted: Mapped[list[str]] = mapped_column(JSON, default=list)
    reminder_minutes: Mapped[int] = mapped_column(default=30)

    identity: Mapped["Identity | None"] = relationship(
        back_populates="user", cascade="all, delete-orphan"
    )
    category: Mapped[Category] = relationship()
    groups: Mapped[list[Group]] = relationship(secondary=memberships, order_by=Group.name)

    @property
    def is_admin(self) -> bool:
        return self.role is Role.ADMIN

    @property
    def is_local_admin(self) -> bool:
        """Such a person gets in whatever the campus's servers do."""
        return self.is_admin and self.active and bool(self.password_hash) and not self.identity

    @property
    def display_name(self) -> str:
        return self.name or self.username

    @property
    def person(self) -> Person:
        return Person(self.id, self.role, self.category_id, frozenset(g.id for g in self.groups))


class Identity(Base):
    """Who a person is to the directory or the OpenID provider."""

    __tablename__ = "identities"
    __table_args__ = (UniqueConstraint("issuer", "subject"),)

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    # "ldap", or the provider's issuer.
    issuer: Mapped[str] = mapped_column(String(500))
    subject: Mapped[str] = mapped_column(String(255))
    # What the mappings gave at the last sign-in, so that it can be taken back.
    granted: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)

    user: Mapped[User] = relationship(back_populates="identity")


class GroupMapping(Base):
    """What the members of a directory group get here."""

    __tablename__ = "group_mappings"

    id: Mapped[Id]
    directory_group: Mapped[str] = mapped_column(String(500))
    role: Mapped[Role | None] = mapped_column(text_enum(Role))
    category_id: Mapped[int | None] = mapped_column(
        ForeignKey("categories.id", ondelete="SET NULL")
    )
    group_id: Mapped[int | None] = mapped_column(ForeignKey("groups.id", ondelete="SET NULL"))

    category: Mapped[Category | None] = relationship()
    group: Mapped[Group | None] = relationship()


class ApiToken(Base):
    __tablename__ = "api_tokens"

    id: Mapped[Id]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    label: Mapped[str] = mapped_column(String(80), default="")
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    created_at: Mapped[Moment]

    user: Mapped[User] = relationship()


class SignIn(Base):
    """A browser's session. It lives here so that signing out ends it everywhere."""

    __tablename__ = "sign_ins"

    id: Mapped[Id]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    expires_at: Mapped[Moment] = mapped_column(index=True)

    user: Mapped[User] = relationship()


class SignInAttempt(Base):
    __tablename__ = "sign_in_attempts"

    id: Mapped[Id]
    username: Mapped[str] = mapped_column(String(80), index=True)
    address: Mapped[str] = mapped_column(String(64), index=True)
    at: Mapped[Moment] = mapped_column(index=True)
