"""Record what the campus last said of each person, and the SAML requests that were answered."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.add_column(
        "identities", sa.Column("domain", sa.String(255), nullable=False, server_default="")
    )
    op.add_column("identities", sa.Column("groups", sa.JSON()))
    op.create_table(
        "other_usernames",
        sa.Column("username", sa.String(80), nullable=False),
        sa.Column("user_id", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("username", name="pk_other_usernames"),
        sa.ForeignKeyConstraint(
            ["user_id"],
            ["identities.user_id"],
            name="fk_other_usernames_user_id_identities",
            ondelete="CASCADE",
        ),
    )
    op.create_index("ix_other_usernames_user_id", "other_usernames", ["user_id"])
    op.create_table(
        "answered_saml_requests",
        sa.Column("id", sa.String(64), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_answered_saml_requests"),
    )
