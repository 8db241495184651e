"""Runs migrations on the caller's connection, or on a new one for `flask db`."""

from alembic import context
from sqlalchemy import Connection

from bookables.db import Base, db
from bookables.models import booking_stamps


def migrate(connection: Connection) -> None:
    context.configure(
        connection=connection,
        target_metadata=Base.metadata,
        render_as_batch=True,
        include_name=lambda name, *_: name != booking_stamps.STAMPS.name,
    )
    with context.begin_transaction():
        booking_stamps.drop_triggers(connection)
        context.run_migrations()
        # The triggers are written for the newest tables.
        if context.get_context().get_current_revision() == context.get_head_revision():
            booking_stamps.create_triggers(connection)


if given := context.config.attributes.get("connection"):
    migrate(given)
else:
    with db.engine.begin() as opened:
        migrate(opened)
