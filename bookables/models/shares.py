"""Share lists, which say who may use something. `core.sharing` matches people against them."""

from collections.abc import Iterable

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.sharing import Role, Share, ShareKind
from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum


class ShareEntry(Base):
    """One entry of a share list: everyone, or one role, category, group or user."""

    __tablename__ = "share_entries"

    id: Mapped[Id]
    list_id: Mapped[int] = mapped_column(ForeignKey("share_lists.id"), index=True)
    kind: Mapped[ShareKind] = mapped_column(text_enum(ShareKind))
    role: Mapped[Role | None] = mapped_column(text_enum(Role))
    category_id: Mapped[int | None] = mapped_column(ForeignKey("categories.id", ondelete="CASCADE"))
    group_id: Mapped[int | None] = mapped_column(ForeignKey("groups.id", ondelete="CASCADE"))
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"))
    expires_at: Mapped[Moment | None]

    @classmethod
    def of(cls, share: Share) -> "ShareEntry":
        entry = cls(kind=share.kind, expires_at=share.expires_at)
        if share.kind is not ShareKind.EVERYONE:
            column = "role" if share.kind is ShareKind.ROLE else f"{share.kind}_id"
            setattr(entry, column, share.target)
        return entry

    @property
    def share(self) -> Share:
        target = self.role or self.category_id or self.group_id or self.user_id
        return Share(self.kind, target, self.expires_at)


class ShareList(Base):
    """The people with whom one rule, resource, template, fleet or card pool is shared.

    An empty list means nobody.
    """

    __tablename__ = "share_lists"

    id: Mapped[Id]

    entries: Mapped[list[ShareEntry]] = relationship(
        cascade="all, delete-orphan", lazy="joined", order_by=ShareEntry.id
    )

    @classmethod
    def of(cls, shares: Iterable[Share]) -> "ShareList":
        return cls(entries=[ShareEntry.of(share) for share in shares])

    @property
    def shares(self) -> tuple[Share, ...]:
        return tuple(entry.share for entry in self.entries)

    def replace(self, shares: Iterable[Share]) -> None:
        """Sets the list's entries. The rows are left alone if the shares are the same as before."""
        wanted = list(dict.fromkeys(shares))
        if set(wanted) != set(self.shares):
            self.entries = [ShareEntry.of(share) for share in wanted]
