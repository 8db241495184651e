"""Let a node be renamed, and be removed while its history stays."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    with op.batch_alter_table("nodes") as nodes:
        nodes.add_column(sa.Column("simulation_key", sa.String(length=100), nullable=True))
        nodes.add_column(sa.Column("deleted_at", sa.DateTime(), nullable=True))
        nodes.alter_column("fleet_id", existing_type=sa.Integer(), nullable=True)
        nodes.drop_constraint("uq_nodes_name", type_="unique")
    live = sa.text("deleted_at IS NULL")
    op.create_index(
        "uq_nodes_live_name",
        "nodes",
        ["name"],
        unique=True,
        sqlite_where=live,
        postgresql_where=live,
    )
