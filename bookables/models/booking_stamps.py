"""Has the database itself record in which hours the confirmed bookings have changed.

Each hour has a stamp, which is a random number. Triggers replace it in the transaction that changes
a booking which starts in that hour. So whatever a process has added up for an hour is true for as
long as the hour has the same stamp, whichever process, server or SQL statement did the writing.

The stamps say nothing about the site, so they are not among the models, and are not backed up.
"""

from sqlalchemy import BigInteger, Column, Connection, MetaData, Table

from bookables.models.columns import UtcDateTime

STAMPS = Table(
    "booking_stamps",
    MetaData(),
    Column("hour", UtcDateTime, primary_key=True),
    Column("stamp", BigInteger, nullable=False),
)

# Each of these selects the bookings that a changed row belongs to.
_ITSELF = "SELECT {row}.starts_at AS starts_at, {row}.state AS state"
_OF_SEAT = "SELECT starts_at, state FROM bookings WHERE id = {row}.booking_id"
_OF_DESKTOP = "SELECT starts_at, state FROM bookings WHERE desktop_id = {row}.id"
_OF_CARD = (
    "SELECT starts_at, state FROM bookings JOIN seats ON seats.booking_id = bookings.id "
    "WHERE seats.card_id = {row}.id"
)
# These must cover every column that `services/capacity/booking_totals.py` reads.
_TRIGGERS = (
    ("bookings", "INSERT", _ITSELF),
    ("bookings", "UPDATE", _ITSELF),
    ("bookings", "DELETE", _ITSELF),
    ("seats", "INSERT", _OF_SEAT),
    ("seats", "UPDATE", _OF_SEAT),
    ("seats", "DELETE", _OF_SEAT),
    ("desktops", "UPDATE OF pool_id, purpose, gpu_count", _OF_DESKTOP),
    ("cards", "UPDATE OF node_id, present, removed, obstacle", _OF_CARD),
)
_ROWS = {"INSERT": ["NEW"], "UPDATE": ["OLD", "NEW"], "DELETE": ["OLD"]}
_HOUR = {
    "sqlite": "substr(starts_at, 1, 13) || ':00:00.000000'",
    "postgresql": "date_trunc('hour', starts_at)",
}
_RANDOM = {"sqlite": "random()", "postgresql": "CAST(random() * 9e18 AS bigint)"}
_RESTAMP = """
    INSERT INTO booking_stamps (hour, stamp)
    SELECT {hour}, {random} FROM ({bookings}) AS changed WHERE state = 'confirmed' GROUP BY 1
    ON CONFLICT (hour) DO UPDATE SET stamp = excluded.stamp;
"""


def drop_triggers(connection: Connection) -> None:
    """Call this before migrations, because SQLite cannot rebuild a table that a trigger names."""
    for table, event, _ in _TRIGGERS:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS {_name(table, event)}")
        else:
            connection.exec_driver_sql(f"DROP FUNCTION IF EXISTS {_name(table, event)} CASCADE")


def create_triggers(connection: Connection) -> None:
    """Call this after migrations."""
    dialect, run = connection.dialect.name, connection.exec_driver_sql
    for table, event, bookings in _TRIGGERS:
        changed = " UNION ALL ".join(bookings.format(row=row) for row in _ROWS[event.split()[0]])
        body = _RESTAMP.format(hour=_HOUR[dialect], random=_RANDOM[dialect], bookings=changed)
        name = _name(table, event)
        trigger = f"CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW"
        if dialect == "sqlite":
            run(f"{trigger} BEGIN {body} END")
        else:
            code = f"$$ BEGIN {body} RETURN NULL; END $$ LANGUAGE plpgsql"
            run(f"CREATE FUNCTION {name}() RETURNS trigger AS {code}")
            run(f"{trigger} EXECUTE FUNCTION {name}()")


def _name(table: str, event: str) -> str:
    return f"stamp_{table}_{event.split()[0].lower()}"
