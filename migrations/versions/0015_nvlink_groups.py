"""Record which cards NVLink joins."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    with op.batch_alter_table("cards") as table:
        table.add_column(sa.Column("nvlink_group", sa.JSON(), nullable=False, server_default="[]"))
