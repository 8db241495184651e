"""Record each person's language, and when a leaver was erased."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("users", sa.Column("language", sa.String(16)))
    op.add_column("users", sa.Column("last_language", sa.String(16)))
    op.add_column("users", sa.Column("erased_at", sa.DateTime()))
