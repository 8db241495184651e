"""Add what a fresh site has: its settings, two rules and the tiny guest's template."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _insert(
        "site",
        id=1,
        key=secrets.token_hex(4),
        timezone="UTC",
        allow_short_notice=False,
        grace_seconds=120,
        protected_minutes=60,
        changeover_minutes=5,
        host_reserve_mib=2048,
        fatal_xids="46, 48, 54, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143-150, "
        "155, 156, 158",
        application_xids="13, 31, 43",
        sample_days=7,
        is_demo=False,
    )
    common = {"family": "default", "max_items": 1000, "start_now": True, "cooldown": 0}
    _insert(
        "rules",
        name="default",
        description="For everyone who has no other rule.",
        priority=1,
        forbid_time=180,
        max_time=120,
        share_list_id=_share_list(kind="everyone"),
        **common,
    )
    _insert(
        "rules",
        name="admins",
        description="For admins.",
        priority=999,
        forbid_time=1500,
        max_time=1440,
        share_list_id=_share_list(kind="role", role="admin"),
        **common,
    )
    _insert(
        "templates",
        name="Tiny guest",
        description="Boots in seconds, and shows its name and PCI devices.",
        built_in=True,
        system="tiny",
        firmware="bios",
        profiles=sa.literal_column("'[]'"),
        memory_mib=256,
        vcpus=1,
        share_list_id=_share_list(kind="everyone"),
    )


def _insert(table: str, **values: object) -> None:
    op.execute(sa.table(table, *map(sa.column, values)).insert().values(values))


def _share_list(**entry: str) -> int:
    created = op.get_bind().execute(sa.text("INSERT INTO share_lists DEFAULT VALUES RETURNING id"))
    list_id: int = created.scalar_one()
    _insert("share_entries", list_id=list_id, **entry)
    return list_id
