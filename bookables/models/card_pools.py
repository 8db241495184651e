"""Card pools, which reserve cards for some people."""

from sqlalchemy import ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id
from bookables.models.shares import ShareList


class CardPool(Base):
    """A set of cards that only the people on its share list can use. A card that is in no pool is
    open to everyone.
    """

    __tablename__ = "card_pools"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80), unique=True)
    share_list_id: Mapped[int] = mapped_column(ForeignKey("share_lists.id"))

    share_list: Mapped[ShareList] = relationship()
