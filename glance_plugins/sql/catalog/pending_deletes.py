"""The images whose data waits for the scrubber."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, exists, or_, select, update

from glance_core import Location, Status
from glance_core.errors import Conflict, NotFound, quoted
from glance_core.ports.repository import Actor
from glance_plugins.sql.baseline import image_locations as locations
from glance_plugins.sql.baseline import image_members, image_properties, image_tags, images
from glance_plugins.sql.catalog.images.read import json_object, read_image
from glance_plugins.sql.catalog.images.write import write_fields
from glance_plugins.sql.catalog.transaction import Transaction, Transactions, Triggers
from glance_plugins.sql.catalog.url_cipher import UrlCipher
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.connection.expressions import equals, live

PENDING = "pending_delete"
HAS_PENDING_DATA = exists().where(locations.c.image_id == images.c.id, locations.c.status == PENDING)

_REVIVED = {"deleted": False, "deleted_at": None}


class SqlPendingDeletes:
    def __init__(self, database: Database, cipher: UrlCipher, transactions: Transactions, triggers: Triggers) -> None:
        self._database, self._cipher, self._transactions, self._triggers = database, cipher, transactions, triggers

    def due(self, cutoff: datetime, *, after: str, limit: int) -> Sequence[str]:
        unfinished = or_(images.c.status == PENDING, HAS_PENDING_DATA)
        found = select(images.c.id).where(~live(images), unfinished, images.c.deleted_at <= cutoff, images.c.id > after)
        return self._database.read(
            lambda connection: connection.scalars(found.order_by(images.c.id).limit(limit)).all()
        )

    def begin_scrub(self, image_id: str) -> Mapping[int, Location] | None:
        def work(connection: Connection) -> dict[int, Location] | None:
            this_image = update(images).where(images.c.id == image_id, ~live(images))
            if not connection.execute(this_image.values(status="deleted")).rowcount:
                return None
            rows = connection.execute(
                select(locations).where(locations.c.image_id == image_id, locations.c.status == PENDING)
            )
            return {row.id: Location(self._cipher.decrypt(row.value), json_object(row.meta_data) or {}) for row in rows}

        return self._database.write(work, frees_space=True)

    def forget(self, key: int) -> None:
        statement = update(locations).where(locations.c.id == key).values(status="deleted")
        self._database.write(lambda connection: connection.execute(statement), frees_space=True)

    def restore(self, image_id: str, actor: Actor | None = None) -> None:
        def work(transaction: Transaction) -> None:
            connection, now = transaction.connection, transaction.now
            image = connection.execute(select(images).where(equals(images.c.id, image_id))).first()
            if image is None:
                raise NotFound(f"No image found with ID {quoted(image_id)}.")
            if_pending = update(images).where(images.c.id == image.id, images.c.status == PENDING)
            if not connection.execute(if_pending.values(status="active", updated_at=now, **_REVIVED)).rowcount:
                raise Conflict(f"Only a {PENDING} image can be restored, and image {image.id} is not.")
            copies = update(locations).where(locations.c.image_id == image.id, locations.c.status == PENDING)
            connection.execute(copies.values(status="active", **_REVIVED))
            for table in (image_properties, image_tags, image_members):
                # What was deleted with the image, and not what its owner had removed earlier.
                with_image = update(table).where(table.c.image_id == image.id, table.c.deleted_at == image.deleted_at)
                connection.execute(with_image.values(**_REVIVED))
            restored = read_image(connection, image.id)
            assert restored is not None  # it is locked
            restored = self._cipher.decrypted(restored)
            new = self._triggers.fire(transaction, replace(restored, status=Status.PENDING_DELETE), restored)
            write_fields(connection, restored, new)

        self._transactions.run(actor or self._triggers.nobody, work)
