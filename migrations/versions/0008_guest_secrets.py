"""Encrypt each desktop's first password, and give each desktop a secret for its services."""

import secrets

import sqlalchemy as sa
from alembic import op

from bookables.sealing import seal

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    with op.batch_alter_table("desktops") as table:
        table.alter_column("guest_password", existing_type=sa.String(length=32), type_=sa.Text())
        table.add_column(sa.Column("guest_secret", sa.Text(), nullable=True))
    desktops = sa.table("desktops", *map(sa.column, ("id", "guest_password", "guest_secret")))
    connection = op.get_bind()
    for key, password in connection.execute(
        sa.select(desktops.c.id, desktops.c.guest_password)
    ).all():
        connection.execute(
            desktops.update()
            .where(desktops.c.id == key)
            .values(guest_password=seal(password), guest_secret=seal(secrets.token_hex(32)))
        )
    with op.batch_alter_table("desktops") as table:
        table.alter_column("guest_secret", existing_type=sa.Text(), nullable=False)
