"""The index in the catalog's database, where every node can see it."""

from contextlib import suppress
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from glance_plugins.cache.indexes.protocol import IndexEntry
from glance_plugins.sql import Database, DuplicateKey, baseline

_entries, _nodes = baseline.cached_images, baseline.node_reference


class CentralIndex:
    def __init__(self, database: Database, node_url: str) -> None:
        self._database, self._node_url = database, node_url
        self._node_id = select(_nodes.c.node_reference_id).where(_nodes.c.node_reference_url == node_url)
        self._is_here = _entries.c.node_reference_id == self._node_id.scalar_subquery()

    def entries(self) -> list[IndexEntry]:
        query = select(_entries).where(self._is_here).order_by(_entries.c.id)
        return [
            IndexEntry(
                id=row.id,
                image_id=row.image_id,
                last_accessed=row.last_accessed.timestamp(),
                last_modified=row.last_modified.timestamp(),
                size=row.size,
                hits=row.hits,
                checksum=row.checksum,
            )
            for row in self._database.read(lambda connection: connection.execute(query).all())
        ]

    def add(self, image_id: str, size: int, written_at: float) -> None:
        time = datetime.fromtimestamp(written_at, UTC)
        values = {"size": size, "hits": 0, "last_accessed": time, "last_modified": time}
        node_id = self._registered_node_id()

        def put(connection: Connection) -> None:
            if not connection.execute(update(_entries).where(self._is_entry_of(image_id)).values(values)).rowcount:
                connection.execute(insert(_entries).values(image_id=image_id, node_reference_id=node_id, **values))

        with suppress(DuplicateKey):  # another worker came first
            self._database.write(put, locks=[(_entries.name, image_id)])

    def count_hit(self, image_id: str) -> bool:
        values = {"hits": _entries.c.hits + 1, "last_accessed": self._database.now()}
        statement = update(_entries).where(self._is_entry_of(image_id)).values(values)
        locks = [(_entries.name, image_id)]
        return self._database.write(lambda connection: connection.execute(statement).rowcount > 0, locks=locks)

    def forget(self, image_id: str) -> None:
        self._database.write(lambda connection: connection.execute(delete(_entries).where(self._is_entry_of(image_id))))

    def nodes_with(self, image_id: str) -> list[str]:
        url = _nodes.c.node_reference_url
        query = select(url).join_from(_nodes, _entries).where(_entries.c.image_id == image_id).order_by(url)
        return self._database.read(lambda connection: list(connection.scalars(query)))

    def _is_entry_of(self, image_id: str) -> ColumnElement[bool]:
        return self._is_here & (_entries.c.image_id == image_id)

    def _registered_node_id(self) -> int:
        while (node_id := self._database.read(lambda connection: connection.scalar(self._node_id))) is None:
            with suppress(DuplicateKey):
                self._database.write(self._register_node)
        return int(node_id)

    def _register_node(self, connection: Connection) -> None:
        connection.execute(insert(_nodes).values(node_reference_url=self._node_url))
