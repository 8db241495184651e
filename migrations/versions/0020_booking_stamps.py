"""Add the table of the hours' stamps. `env.py` creates the triggers that write it."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.create_table(
        "booking_stamps",
        sa.Column("hour", sa.DateTime(), nullable=False),
        sa.Column("stamp", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("hour", name="pk_booking_stamps"),
    )
