"""Keeps why a date was left out as a message, which each reader sees in their own language."""

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.add_column("meetings", sa.Column("message", sa.JSON(none_as_null=True), nullable=True))
