from sqlalchemy import CheckConstraint, ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.priorities import DEFAULT_FAMILY, RuleTerms
from bookables.core.quotas import Quota
from bookables.db import Base
from bookables.models.columns import Id, Moment, live_unique
from bookables.models.shares import ShareList


class Rule(Base):
    __tablename__ = "rules"
    __table_args__ = (
        live_unique("rules", "name"),
        CheckConstraint("forbid_time >= 0 AND max_time > 0 AND max_items >= 0", name="limits"),
    )

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80))
    description: Mapped[str] = mapped_column(String(500), default="")
    family: Mapped[str] = mapped_column(String(80), default=DEFAULT_FAMILY)
    priority: Mapped[int]
    forbid_time: Mapped[int]
    max_time: Mapped[int]
    max_items: Mapped[int]
    start_now: Mapped[bool] = mapped_column(default=False)
    cooldown: Mapped[int] = mapped_column(default=0)
    # Ends a session whose GPU is measured idle for this long.
    idle_minutes: Mapped[int | None]
    # How long a seat may go unclaimed. None is for ever.
    no_show_minutes: Mapped[int | None]
    # Limits on each person. None is no limit.
    max_upcoming: Mapped[int | None]
    max_gpus: Mapped[int | None]
    weekly_hours: Mapped[int | None]
    days_ahead: Mapped[int | None]
    share_list_id: Mapped[int] = mapped_column(ForeignKey("share_lists.id"))
    deleted_at: Mapped[Moment | None]

    share_list: Mapped[ShareList] = relationship(lazy="selectin")

    @property
    def terms(self) -> RuleTerms:
        return RuleTerms(
            id=self.id,
            name=self.name,
            family=self.family,
            priority=self.priority,
            forbid_time=self.forbid_time,
            max_time=self.max_time,
            max_items=self.max_items,
            start_now=self.start_now,
            cooldown=self.cooldown,
            quota=Quota(self.max_upcoming, self.max_gpus, self.weekly_hours, self.days_ahead),
            shares=self.share_list.shares,
        )
