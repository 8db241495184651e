"""Priority rules. `core.priorities` decides which rule applies to a person."""

from sqlalchemy import CheckConstraint, ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.priorities import DEFAULT_FAMILY, RuleTerms
from bookables.core.quotas import Quota
from bookables.db import Base
from bookables.models.columns import Id, Moment, unique_unless_deleted
from bookables.models.shares import ShareList


class Rule(Base):
    """A priority rule. Its forbid time, max time and cool-down are in minutes."""

    __tablename__ = "rules"
    __table_args__ = (
        unique_unless_deleted("rules", "name"),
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
    # A session is ended once its GPU has been measured idle for this long. None means never.
    idle_minutes: Mapped[int | None]
    # How long a booking keeps its seat if its owner does not check in. None means no limit.
    no_show_minutes: Mapped[int | None]
    # For how long a desktop may run without a GPU, and how many at once. None allows none.
    no_gpu_minutes: Mapped[int | None]
    no_gpu_items: Mapped[int] = mapped_column(default=10, server_default="10")
    # These four are the quota, which limits each person separately. None means no limit.
    max_upcoming: Mapped[int | None]
    max_gpus: Mapped[int | None]
    weekly_hours: Mapped[int | None]
    days_ahead: Mapped[int | None]
    share_list_id: Mapped[int] = mapped_column(ForeignKey("share_lists.id"))
    deleted_at: Mapped[Moment | None]

    share_list: Mapped[ShareList] = relationship(lazy="selectin")

    @property
    def terms(self) -> RuleTerms:
        """The rule as plain values, for the checks in `core`."""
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
            no_show_minutes=self.no_show_minutes,
            idle_minutes=self.idle_minutes,
            no_gpu_minutes=self.no_gpu_minutes,
            no_gpu_items=self.no_gpu_items,
        )
