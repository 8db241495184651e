"""Add self-tests, with the results of their cards and profiles."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def _key(name: str, table: str, nullable: bool = False, ondelete: str | None = None) -> sa.Column:
    target = sa.ForeignKey(f"{table}.id", ondelete=ondelete)
    return sa.Column(name, sa.Integer(), target, nullable=nullable, index=True)


def upgrade() -> None:
    op.create_table(
        "self_tests",
        sa.Column("id", sa.Integer(), primary_key=True),
        _key("node_id", "nodes"),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("finished_at", sa.DateTime()),
        sa.Column("stopped", sa.Boolean(), nullable=False),
        sa.Column("findings", sa.JSON(none_as_null=True)),
    )
    op.create_table(
        "card_tests",
        sa.Column("id", sa.Integer(), primary_key=True),
        _key("test_id", "self_tests"),
        _key("card_id", "cards"),
        sa.Column("outcome", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("stage", sa.String(32)),
        sa.Column("stage_began_at", sa.DateTime()),
        _key("plan_id", "plans", nullable=True, ondelete="SET NULL"),
        sa.Column("blocked_until", sa.DateTime()),
        sa.Column("guest_uuid", sa.String(36)),
        sa.Column("settings", sa.JSON(none_as_null=True)),
    )
    op.create_table(
        "profile_tests",
        sa.Column("id", sa.Integer(), primary_key=True),
        _key("card_test_id", "card_tests"),
        sa.Column("profile", sa.String(120), nullable=False),
        sa.Column("slot", sa.Integer()),
        sa.Column("device_uuid", sa.String(36), nullable=False, unique=True),
        sa.Column("outcome", sa.String(32), nullable=False),
        sa.Column("failed_stage", sa.String(32)),
        sa.Column("reason", sa.Text()),
        sa.Column("seconds", sa.JSON(), nullable=False),
        sa.Column("seen_as", sa.String(32)),
        sa.Column("left_behind", sa.Boolean(), nullable=False),
        sa.Column("finished_at", sa.DateTime()),
    )
