"""Let a booking float within a window."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("bookings", sa.Column("not_before", sa.DateTime()))
    op.add_column("bookings", sa.Column("finish_by", sa.DateTime()))
    op.add_column(
        "bookings", sa.Column("floats", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_index(
        "ix_bookings_floats_state_starts_at", "bookings", ["floats", "state", "starts_at"]
    )
    op.add_column("refused_requests", sa.Column("finish_by", sa.DateTime()))
