"""Have each existing desktop get a new seed disk, with the site's keys, at its next start."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    with op.batch_alter_table("desktops") as table:
        table.add_column(
            sa.Column("seed_outdated", sa.Boolean(), nullable=False, server_default=sa.true())
        )
