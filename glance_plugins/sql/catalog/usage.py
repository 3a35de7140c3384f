"""Measuring what a project uses, and holding a transaction to its quotas."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    MetaData,
    String,
    Table,
    bindparam,
    case,
    exists,
    func,
    literal,
    or_,
    select,
)

from glance_core.ports import Usage, UsageLimit
from glance_plugins.sql.baseline import image_locations, image_properties, images
from glance_plugins.sql.connection.expressions import is_exactly, live, upsert

quota_locks = Table(
    "glance_core_quota_locks",
    MetaData(),
    Column("project_id", String(255), primary_key=True),
    Column("turn", BigInteger),  # Galera's other nodes learn only of a row that changes
)

_copies = select(func.count()).where(image_locations.c.image_id == images.c.id, live(image_locations))
_is_copying = exists().where(
    image_properties.c.image_id == images.c.id,
    is_exactly(image_properties.c.name, literal("os_glance_importing_to_stores")),
    image_properties.c.value != "",
    live(image_properties),
)
_is_staged = or_(images.c.status.in_(["uploading", "importing"]), _is_copying)
_USAGE = select(
    func.count(),
    func.sum(case((or_(images.c.status == "saving", _is_staged), 1), else_=0)),
    func.sum(images.c.size * _copies.scalar_subquery()),
    func.sum(case((_is_staged, images.c.size), else_=0)),
).where(is_exactly(images.c.owner, bindparam("owner")), live(images), images.c.status != "killed")


def measure(connection: Connection, project_id: str) -> Usage:
    row = connection.execute(_USAGE, {"owner": project_id}).one()
    count, in_transfer, stored, staged = (int(total or 0) for total in row)
    return Usage(images=count, images_in_transfer=in_transfer, stored_bytes=stored, staged_bytes=staged)


def quota_lock(project_id: str | None, limits: Sequence[UsageLimit]) -> list[tuple[str, str]]:
    """Name the row that `within_limits` locks, if any."""
    return [] if project_id is None or not limits else [(quota_locks.name, project_id)]


@contextmanager
def within_limits(connection: Connection, project_id: str | None, limits: Sequence[UsageLimit]) -> Iterator[None]:
    """Let the limits judge what the block writes, while the project's other such blocks wait.

    It must come before the transaction's first read, at which MySQL takes its snapshot.
    """
    if project_id is None or not limits:
        yield
        return
    upsert(connection, quota_locks, {"project_id": project_id, "turn": 0}, {"turn": quota_locks.c.turn + 1})
    before = measure(connection, project_id)
    yield
    after = measure(connection, project_id)
    for limit in limits:
        limit(before, after)
