"""Runs migrations on the caller's connection, or on a new one for `flask db`."""

from alembic import context
from sqlalchemy import Connection

from bookables.db import Base, db


def migrate(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=Base.metadata, render_as_batch=True)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    migrate(given)
else:
    with db.engine.begin() as opened:
        migrate(opened)
