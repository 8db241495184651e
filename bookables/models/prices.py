"""The prices of resources."""

from decimal import Decimal

from sqlalchemy import BigInteger, Dialect, ForeignKey, TypeDecorator
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base

PRICE_DECIMALS = 4


class ExactPrice(TypeDecorator[Decimal]):
    """A price that is stored in whole ten-thousandths, because SQLite has no decimal type."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> int | None:
        return None if value is None else int(value.scaleb(PRICE_DECIMALS))

    def process_result_value(self, value: int | None, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value).scaleb(-PRICE_DECIMALS)


class Price(Base):
    """What one seat of a resource now costs for an hour, in the site's currency."""

    __tablename__ = "prices"

    resource_id: Mapped[int] = mapped_column(ForeignKey("resources.id"), primary_key=True)
    amount: Mapped[Decimal] = mapped_column(ExactPrice)
