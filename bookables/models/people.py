"""People, their categories and groups, and the ways in which they sign in."""

from typing import Any

from sqlalchemy import JSON, Column, ForeignKey, String, Table, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.i18n import ENGLISH
from bookables.core.sharing import Person, Role
from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum

# An identity's issuer is `LDAP`, this prefix and a SAML entity id, or an OpenID provider's issuer.
LDAP, SAML_PREFIX = "ldap", "saml:"

memberships = Table(
    "memberships",
    Base.metadata,
    Column("user_id", ForeignKey("users.id", ondelete="CASCADE"), primary_key=True),
    Column("group_id", ForeignKey("groups.id", ondelete="CASCADE"), primary_key=True, index=True),
)


class Category(Base):
    """A part of the organisation, such as a department. Each person is in exactly one."""

    __tablename__ = "categories"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80), unique=True)
    # These limits apply to each person in the category. A class's desktops do not count.
    max_desktops: Mapped[int | None]
    max_memory_gib: Mapped[int | None]
    max_disk_gib: Mapped[int | None]


class Group(Base):
    """A named set of people. A person can be in any number of groups."""

    __tablename__ = "groups"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80), unique=True)


class User(Base):
    """A person's account. It can be deactivated but never deleted, because history refers to it."""

    __tablename__ = "users"

    id: Mapped[Id]
    # A username is stored in lower case.
    username: Mapped[str] = mapped_column(String(80), unique=True)
    name: Mapped[str] = mapped_column(String(120), default="")
    email: Mapped[str] = mapped_column(String(254), default="")
    role: Mapped[Role] = mapped_column(text_enum(Role), default=Role.USER)
    category_id: Mapped[int] = mapped_column(ForeignKey("categories.id"), index=True)
    password_hash: Mapped[str | None] = mapped_column(String(255))
    timezone: Mapped[str | None] = mapped_column(String(64))
    # The language that the person has chosen. Without one, pages follow their browser.
    language: Mapped[str | None] = mapped_column(String(16))
    # Mail cannot ask a browser, so this is the language of the last sign-in or invitation.
    last_language: Mapped[str | None] = mapped_column(String(16))
    ssh_keys: Mapped[list[str] | None] = mapped_column(JSON, deferred=True)
    active: Mapped[bool] = mapped_column(default=True)
    # When the person's details were erased. Only the row stays, so that their hours still count.
    erased_at: Mapped[Moment | None]
    # Whether an admin has allowed the first campus sign-in with this username to take this account.
    awaits_identity: Mapped[bool] = mapped_column(default=False)
    # The `Topic` values for which the person has turned mail off.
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
        """Whether this is an admin who can sign in even if the campus's servers are down."""
        return self.is_admin and self.active and bool(self.password_hash) and not self.identity

    @property
    def display_name(self) -> str:
        return self.name or self.username

    @property
    def mail_language(self) -> str:
        return self.language or self.last_language or ENGLISH

    @property
    def person(self) -> Person:
        """The facts about the user that share lists are matched against."""
        return Person(self.id, self.role, self.category_id, frozenset(g.id for g in self.groups))


class Identity(Base):
    """Links a user to their account in the LDAP directory, or at an identity provider."""

    __tablename__ = "identities"
    __table_args__ = (UniqueConstraint("issuer", "subject"),)

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    issuer: Mapped[str] = mapped_column(String(500))
    subject: Mapped[str] = mapped_column(String(255))
    # What the group mappings gave the user at the last sign-in, so that it can be taken back.
    granted: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)
    # What the campus last said of the person. The groups are None until it has named them.
    domain: Mapped[str] = mapped_column(String(255), default="", server_default="")
    groups: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True), deferred=True)

    user: Mapped[User] = relationship(back_populates="identity")
    other_usernames: Mapped[list["OtherUsername"]] = relationship(cascade="all, delete-orphan")

    @property
    def protocol(self) -> str:
        if self.issuer == LDAP:
            return "LDAP"
        return "SAML" if self.issuer.startswith(SAML_PREFIX) else "OpenID Connect"


class OtherUsername(Base):
    """A name that the directory gives a person, besides the username of their account."""

    __tablename__ = "other_usernames"

    username: Mapped[str] = mapped_column(String(80), primary_key=True)
    user_id: Mapped[int] = mapped_column(
        ForeignKey("identities.user_id", ondelete="CASCADE"), index=True
    )


class AnsweredSamlRequest(Base):
    """A SAML request whose answer has been used, and so cannot be used again."""

    __tablename__ = "answered_saml_requests"

    id: Mapped[str] = mapped_column(String(64), primary_key=True)
    expires_at: Mapped[Moment]


class GroupMapping(Base):
    """The role, category or group that the members of a directory group get on this site."""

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
    """A person's token for the API. Only its hash is stored."""

    __tablename__ = "api_tokens"

    id: Mapped[Id]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    label: Mapped[str] = mapped_column(String(80), default="")
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    created_at: Mapped[Moment]

    user: Mapped[User] = relationship()


class SignIn(Base):
    """A signed-in browser. It is kept in the database, so that signing out really ends it, for
    every web process and every copy of the cookie.
    """

    __tablename__ = "sign_ins"

    id: Mapped[Id]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    expires_at: Mapped[Moment] = mapped_column(index=True)

    user: Mapped[User] = relationship()


class SignInAttempt(Base):
    """A recent attempt to sign in. Attempts are counted to slow down password guessing."""

    __tablename__ = "sign_in_attempts"

    id: Mapped[Id]
    username: Mapped[str] = mapped_column(String(80), index=True)
    address: Mapped[str] = mapped_column(String(64), index=True)
    at: Mapped[Moment] = mapped_column(index=True)
