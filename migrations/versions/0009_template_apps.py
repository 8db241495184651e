"""List the web apps that a template's guests serve."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    with op.batch_alter_table("templates") as table:
        table.add_column(sa.Column("apps", sa.JSON(), nullable=False, server_default="[]"))
