"""Store notices, events and their deliveries as messages, which are worded when they are shown."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("notices", "events", "deliveries", "tasks"):
        op.add_column(table, sa.Column("message", sa.JSON(), nullable=True))
    op.add_column("notices", sa.Column("path", sa.String(length=200), nullable=True))
    op.add_column("events", sa.Column("changes_text", sa.Text(), nullable=True))
    _fill_changes_text()


def _fill_changes_text() -> None:
    """Makes the old and new values of existing events searchable.

    Their JSON cannot be searched, because it holds an escape for each letter outside ASCII.
    """
    events = sa.table(
        "events", sa.column("id"), sa.column("changes", sa.JSON), sa.column("changes_text")
    )
    connection = op.get_bind()
    changed = sa.cast(events.c.changes, sa.Text) != "{}"
    rows = [
        {"event_id": event_id, "words": _words(list(changes.items()))}
        for event_id, changes in connection.execute(
            sa.select(events.c.id, events.c.changes).where(changed)
        )
    ]
    if rows:
        one = events.update().where(events.c.id == sa.bindparam("event_id"))
        connection.execute(one.values(changes_text=sa.bindparam("words")), rows)


def _words(value: object) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(_words, value))
    return "" if value is None else str(value)
