"""Record whether a session's guest has NVIDIA's driver and a licence."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    for column in (
        sa.Column("guest_driver", sa.String(80)),
        sa.Column("guest_unready_since", sa.DateTime()),
        sa.Column("guest_problem", sa.String(32)),
        sa.Column("functions_avoided", sa.Boolean(), nullable=False, server_default=sa.false()),
    ):
        op.add_column("gpu_sessions", column)
