"""Add ISOs, restore points, disk operations, sessions without a GPU, and kept deleted desktops."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def _number(name: str, default: int) -> sa.Column[int]:
    return sa.Column(name, sa.Integer(), server_default=str(default), nullable=False)


def _flag(name: str, default: bool) -> sa.Column[bool]:
    value = sa.true() if default else sa.false()
    return sa.Column(name, sa.Boolean(), server_default=value, nullable=False)


def _hardware() -> list[sa.Column]:
    return [
        _flag("secure_boot", True),
        sa.Column("disk_bus", sa.String(32), server_default="virtio", nullable=False),
        sa.Column("network_model", sa.String(32), server_default="virtio", nullable=False),
    ]


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.Integer(), primary_key=True)


def _key(name: str, table: str, nullable: bool = False, ondelete: str | None = None) -> sa.Column:
    return sa.Column(
        name, sa.Integer(), sa.ForeignKey(f"{table}.id", ondelete=ondelete), nullable=nullable
    )


def upgrade() -> None:
    _create_tables()
    columns = {
        "site": [_number("keep_deleted_days", 14)],
        "rules": [sa.Column("no_gpu_minutes", sa.Integer()), _number("no_gpu_items", 10)],
        "templates": [*_hardware(), _flag("isolated", True)],
        "template_versions": [_flag("cleaned", False)],
        "courses": [
            *(sa.Column(name, sa.Integer()) for name in ("memory_mib", "vcpus", "disk_gib")),
            _number("data_gib", 0),
        ],
        "desktops": [
            *_hardware(),
            *(_number(name, 0) for name in ("system_serial", "data_serial")),
            sa.Column("disc_ids", sa.JSON(), server_default="[]", nullable=False),
            _flag("boot_from_disc", False),
            _flag("owner_may_bring_back", False),
            sa.Column("kept_until", sa.DateTime()),
        ],
        "tasks": [sa.Column("volumes", sa.JSON()), sa.Column("iso_id", sa.Integer())],
    }
    for table, added in columns.items():
        for column in added:
            op.add_column(table, column)
    op.create_index(op.f("ix_desktops_kept_until"), "desktops", ["kept_until"])
    with op.batch_alter_table("tasks") as tasks:
        tasks.create_foreign_key(op.f("fk_tasks_iso_id"), "isos", ["iso_id"], ["id"])
    # Each existing domain is isolated, and gets the settings for Windows, before its next start.
    op.execute(sa.table("desktops", sa.column("seed_outdated")).update().values(seed_outdated=True))


def _create_tables() -> None:
    op.create_table(
        "isos",
        _id(),
        sa.Column("name", sa.String(255), nullable=False),
        _key("node_id", "nodes"),
        _key("pool_id", "storage_pools", True, "SET NULL"),
        sa.Column("adopted_volume", sa.String(255)),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("size", sa.BigInteger()),
        sa.Column("copied", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
    )
    op.create_table(
        "restore_points",
        _id(),
        _key("desktop_id", "desktops"),
        _key("template_id", "templates"),
        _key("version_id", "template_versions", True),
        sa.Column("name", sa.String(80), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("expires_at", sa.DateTime()),
        sa.Column("disk_gib", sa.Integer(), nullable=False),
        _number("system_serial", 0),
        sa.Column("firmware", sa.String(32), nullable=False),
        *_hardware(),
        sqlite_autoincrement=True,
    )
    for column in ("desktop_id", "version_id"):
        op.create_index(op.f(f"ix_restore_points_{column}"), "restore_points", [column])
    op.create_table(
        "disk_operations",
        _id(),
        _key("desktop_id", "desktops"),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("name", sa.String(255), nullable=False),
        _key("point_id", "restore_points", True, "SET NULL"),
        _key("node_id", "nodes"),
        _key("pool_id", "storage_pools", True, "SET NULL"),
        sa.Column("disks", sa.JSON(), nullable=False),
        sa.Column("size", sa.BigInteger()),
        sa.Column("copied", sa.BigInteger(), nullable=False),
        sa.Column("verified", sa.BigInteger(), nullable=False),
        sa.Column("checksum", sa.String(64), nullable=False),
        sa.Column("read_checksum", sa.String(64), nullable=False),
        sa.Column("written_at", sa.DateTime()),
        sa.Column("error", sa.Text()),
        _key("made_by_id", "users"),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("expires_at", sa.DateTime()),
    )
    op.create_index(op.f("ix_disk_operations_state"), "disk_operations", ["state"])
    op.create_index(
        op.f("ix_disk_operations_desktop_id_state"), "disk_operations", ["desktop_id", "state"]
    )
    op.create_table(
        "cpu_sessions",
        _id(),
        _key("desktop_id", "desktops"),
        _key("rule_id", "rules", True),
        sa.Column("ends_at", sa.DateTime()),
        sa.Column("memory_mib", sa.Integer(), nullable=False),
        sa.Column("shutdown_at", sa.DateTime()),
        sa.Column("force_off_at", sa.DateTime()),
        sa.Column("warned_at", sa.DateTime()),
        sa.UniqueConstraint("desktop_id", name=op.f("uq_cpu_sessions_desktop_id")),
    )
