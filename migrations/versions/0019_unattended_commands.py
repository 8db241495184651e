"""Let a booking run a command unattended."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("bookings", sa.Column("command", sa.Text()))
    op.create_table(
        "command_runs",
        sa.Column("booking_id", sa.Integer(), sa.ForeignKey("bookings.id"), primary_key=True),
        sa.Column("set_by_id", sa.Integer(), sa.ForeignKey("users.id"), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("boot_id", sa.String(36)),
        sa.Column("started_at", sa.DateTime()),
        sa.Column("ended_at", sa.DateTime()),
        sa.Column("exit_status", sa.Integer()),
        sa.Column("output", sa.Text(), nullable=False),
        sa.Column("silent_since", sa.DateTime()),
        sa.Column("cause", sa.JSON()),
    )
