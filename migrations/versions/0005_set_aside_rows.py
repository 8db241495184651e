"""Record the rows on which background work fails, and when each part of the site was last down."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "set_aside_rows",
        sa.Column("duty", sa.String(length=32), nullable=False),
        sa.Column("row_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        sa.Column("first_failed_at", sa.DateTime(), nullable=False),
        sa.Column("last_failed_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("duty", "row_id", name=op.f("pk_set_aside_rows")),
    )
    op.add_column("heartbeats", sa.Column("down_from", sa.DateTime(), nullable=True))
    op.add_column("heartbeats", sa.Column("down_until", sa.DateTime(), nullable=True))
