"""Add prices, the site's currency and terms, for reports."""

import sqlalchemy as sa
from alembic import op

revision = "0026"
down_revision = "0025"


def upgrade() -> None:
    op.create_table(
        "prices",
        sa.Column("resource_id", sa.Integer(), nullable=False),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["resource_id"], ["resources.id"], name=op.f("fk_prices_resource_id")
        ),
        sa.PrimaryKeyConstraint("resource_id", name=op.f("pk_prices")),
    )
    op.create_table(
        "terms",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(length=80), nullable=False),
        sa.Column("first_day", sa.Date(), nullable=False),
        sa.Column("last_day", sa.Date(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_terms")),
        sa.UniqueConstraint("name", name=op.f("uq_terms_name")),
        sqlite_autoincrement=True,
    )
    op.add_column("site", sa.Column("currency", sa.String(3), nullable=False, server_default=""))
    op.add_column("gpu_sessions", sa.Column("price", sa.BigInteger()))
    op.create_index(
        op.f("ix_gpu_sessions_ended_at_started_at"), "gpu_sessions", ["ended_at", "started_at"]
    )
