"""Column types that behave alike on SQLite and PostgreSQL."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any

from sqlalchemy import JSON, DateTime, Dialect, Enum, Index, TypeDecorator, text
from sqlalchemy.orm import mapped_column

from bookables.core.messages import Message, from_json, to_json


class UtcDateTime(TypeDecorator[datetime]):
    """A time that is stored in UTC, and read back with its zone set.

    SQLite drops an offset without converting the time, so the conversion is done here.
    """

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        if value.tzinfo is None:
            raise ValueError("A stored time needs a zone")
        return value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return None if value is None else value.replace(tzinfo=UTC)


class MessageJson(TypeDecorator[Message]):
    """A message that is stored as JSON."""

    impl = JSON(none_as_null=True)
    cache_ok = True

    def process_bind_param(self, value: Message | None, dialect: Dialect) -> Any:
        return to_json(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> Message | None:
        message: Message | None = from_json(value)
        return message


def text_enum(kind: type[StrEnum]) -> Enum:
    """A column type that stores an enum's values as text, so a new member needs no migration."""
    return Enum(
        kind, native_enum=False, length=32, values_callable=lambda kind: [m.value for m in kind]
    )


def unique_unless_deleted(table: str, column: str) -> Index:
    """An index that makes a column unique among the rows that are not marked as deleted.

    A deleted row stays in its table, because history refers to it.
    """
    live = text("deleted_at IS NULL")
    name = f"uq_{table}_live_{column}"
    return Index(name, column, unique=True, sqlite_where=live, postgresql_where=live)


Id = Annotated[int, mapped_column(primary_key=True)]
Moment = Annotated[datetime, mapped_column(UtcDateTime)]
OptionalMessage = Annotated[Message | None, mapped_column(MessageJson)]
