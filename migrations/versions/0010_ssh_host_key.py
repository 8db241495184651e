"""Store the jump host's key."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    with op.batch_alter_table("site") as table:
        table.add_column(sa.Column("ssh_host_key", sa.Text(), nullable=False, server_default=""))
