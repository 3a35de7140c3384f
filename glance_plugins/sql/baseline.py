"""The tables of Glance 2026.2, exactly. This file never changes: the first revision creates what it says."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Dialect,
    Enum,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
)
from sqlalchemy.schema import SchemaItem

VERSION = "2024_1_contract01"  # the last revision that Glance had by 2026.2

metadata = MetaData()


class UtcTime(TypeDecorator[datetime]):
    """Stored with no zone, in UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


_Long = BigInteger().with_variant(Integer, "sqlite")


def _table(name: str, *items: SchemaItem) -> Table:
    return Table(name, metadata, *items, mysql_engine="InnoDB", mysql_charset="utf8")


def _required(name: str, *arguments: Any, **options: Any) -> Column[Any]:
    return Column(name, *arguments, nullable=False, **options)


def _flag() -> Boolean:
    return Boolean(create_constraint=True)


def _times() -> list[Column[Any]]:
    return [_required("created_at", UtcTime), Column("updated_at", UtcTime)]


def _times_and_deletion() -> list[Column[Any]]:
    return [*_times(), Column("deleted_at", UtcTime), _required("deleted", _flag())]


def _child_of(parent: str, column: str, kind: Any) -> list[Column[Any]]:
    return [Column("id", Integer, primary_key=True), _required(column, kind, ForeignKey(f"{parent}.id"))]


def _indexes(table: str, *columns: str) -> list[Index]:
    return [Index(f"ix_{table}_{column}", column) for column in columns]


alembic_version = Table(
    "alembic_version",
    metadata,
    _required("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)

images = _table(
    "images",
    Column("id", String(36), primary_key=True),
    Column("name", String(255)),
    Column("size", _Long),
    _required("status", String(30)),
    *_times(),
    Column("deleted_at", UtcTime),
    _required("deleted", Boolean),
    Column("disk_format", String(20)),
    Column("container_format", String(20)),
    Column("checksum", String(32)),
    Column("owner", String(255)),
    _required("min_disk", Integer),
    _required("min_ram", Integer),
    _required("protected", Boolean, server_default=false()),
    Column("virtual_size", _Long),
    _required(
        "visibility",
        Enum("private", "public", "shared", "community", name="image_visibility"),
        server_default="shared",
    ),
    _required("os_hidden", Boolean, server_default=false()),
    Column("os_hash_algo", String(64)),
    Column("os_hash_value", String(128)),
    # Glance's own migrations leave this table with these names on MariaDB, and with no checks on SQLite.
    CheckConstraint("deleted IN (0, 1)", name="CONSTRAINT_2").ddl_if(dialect="mysql"),
    CheckConstraint("protected IN (0, 1)", name="CONSTRAINT_3").ddl_if(dialect="mysql"),
    *_indexes("images", "deleted"),
    *(
        Index(f"{column}_image_idx", column)
        for column in (
            "checksum",
            "owner",
            "created_at",
            "updated_at",
            "visibility",
            "os_hidden",
            "os_hash_value",
        )
    ),
)

image_properties = _table(
    "image_properties",
    *_child_of("images", "image_id", String(36)),
    _required("name", String(255)),
    Column("value", Text),
    *_times_and_deletion(),
    UniqueConstraint("image_id", "name", name="ix_image_properties_image_id_name"),
    *_indexes("image_properties", "deleted", "image_id"),
)

image_tags = _table(
    "image_tags",
    *_child_of("images", "image_id", String(36)),
    _required("value", String(255)),
    *_times_and_deletion(),
    *_indexes("image_tags", "image_id"),
    Index("ix_image_tags_image_id_tag_value", "image_id", "value"),
)

image_locations = _table(
    "image_locations",
    *_child_of("images", "image_id", String(36)),
    _required("value", Text),
    *_times_and_deletion(),
    Column("meta_data", Text),
    _required("status", String(30), server_default="active"),
    *_indexes("image_locations", "deleted", "image_id"),
)

image_members = _table(
    "image_members",
    *_child_of("images", "image_id", String(36)),
    _required("member", String(255)),
    _required("can_share", _flag()),
    *_times_and_deletion(),
    _required("status", String(20), server_default="pending"),
    UniqueConstraint("image_id", "member", "deleted_at", name="image_members_image_id_member_deleted_at_key"),
    *_indexes("image_members", "deleted", "image_id"),
    Index("ix_image_members_image_id_member", "image_id", "member"),
)

tasks = _table(
    "tasks",
    Column("id", String(36), primary_key=True),
    _required("type", String(30)),
    _required("status", String(30)),
    _required("owner", String(255)),
    Column("expires_at", UtcTime),
    *_times_and_deletion(),
    Column("image_id", String(36)),
    Column("request_id", String(64)),
    Column("user_id", String(64)),
    *_indexes("tasks", "deleted", "owner", "status", "type", "updated_at", "image_id"),
)

task_info = _table(
    "task_info",
    Column("task_id", String(36), ForeignKey("tasks.id"), primary_key=True),
    Column("input", Text),
    Column("result", Text),
    Column("message", Text),
)

node_reference = _table(
    "node_reference",
    Column("node_reference_id", _Long, primary_key=True),
    _required("node_reference_url", String(255)),
    UniqueConstraint("node_reference_url", name="uq_node_reference_node_reference_url"),
)

cached_images = _table(
    "cached_images",
    Column("id", _Long, primary_key=True),
    _required("image_id", String(36)),
    _required("last_accessed", UtcTime),
    _required("last_modified", UtcTime),
    _required("size", BigInteger),
    _required("hits", Integer),
    Column("checksum", String(32)),
    _required("node_reference_id", _Long, ForeignKey("node_reference.node_reference_id")),
    UniqueConstraint("image_id", "node_reference_id", name="ix_cached_images_image_id_node_reference_id"),
)

metadef_namespaces = _table(
    "metadef_namespaces",
    Column("id", Integer, primary_key=True),
    _required("namespace", String(80)),
    Column("display_name", String(80)),
    Column("description", Text),
    Column("visibility", String(32)),
    Column("protected", _flag()),
    _required("owner", String(255)),
    *_times(),
    UniqueConstraint("namespace", name="uq_metadef_namespaces_namespace"),
    *_indexes("metadef_namespaces", "owner"),
)


def _namespace_content(name: str, *columns: Column[Any]) -> Table:
    return _table(
        name,
        *_child_of("metadef_namespaces", "namespace_id", Integer),
        _required("name", String(80)),
        *columns,
        *_times(),
        UniqueConstraint("namespace_id", "name", name=f"uq_{name}_namespace_id_name"),
        *_indexes(name, "name"),
    )


metadef_objects = _namespace_content(
    "metadef_objects", Column("description", Text), Column("required", Text), _required("json_schema", Text)
)
metadef_properties = _namespace_content("metadef_properties", _required("json_schema", Text))
metadef_tags = _namespace_content("metadef_tags")

metadef_resource_types = _table(
    "metadef_resource_types",
    Column("id", Integer, primary_key=True),
    _required("name", String(80)),
    _required("protected", _flag()),
    *_times(),
    UniqueConstraint("name", name="uq_metadef_resource_types_name"),
)

metadef_namespace_resource_types = _table(
    "metadef_namespace_resource_types",
    Column("resource_type_id", Integer, primary_key=True),
    Column("namespace_id", Integer, primary_key=True),
    Column("properties_target", String(80)),
    Column("prefix", String(80)),
    *_times(),
    ForeignKeyConstraint(["namespace_id"], ["metadef_namespaces.id"]),
    ForeignKeyConstraint(["resource_type_id"], ["metadef_resource_types.id"]),
    Index("ix_metadef_ns_res_types_namespace_id", "namespace_id"),
)
