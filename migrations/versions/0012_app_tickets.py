"""Add the tickets with which browsers enter desktops' web apps."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "app_tickets",
        sa.Column("digest", sa.String(length=64), nullable=False),
        sa.Column("label", sa.String(length=63), nullable=False),
        sa.Column("site_url", sa.Text(), nullable=False),
        sa.Column("cookie", sa.Text(), nullable=True),
        sa.Column("issued_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_app_tickets")),
    )
    op.create_index(op.f("ix_app_tickets_label"), "app_tickets", ["label"])
