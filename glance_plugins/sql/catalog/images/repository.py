"""The image repository."""

from collections.abc import Callable, Sequence

from sqlalchemy import Connection, bindparam, case, exists, func, literal, or_, select

from glance_core import Image
from glance_core.errors import Conflict
from glance_core.ports import Usage
from glance_core.ports.repository import ImageQuery, LeaseWrite, Viewer, is_storable
from glance_plugins.sql.baseline import image_locations, image_properties, images
from glance_plugins.sql.catalog.images.read import read_image
from glance_plugins.sql.catalog.images.search import search
from glance_plugins.sql.catalog.images.write import insert_image, lock_image, write_changes
from glance_plugins.sql.catalog.leases import write_lease
from glance_plugins.sql.catalog.url_cipher import UrlCipher
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.connection.expressions import is_exactly, live
from glance_plugins.sql.connection.failures import DuplicateKey

_SAME_NAMES = "This database takes property names that differ only in case, accents or end spaces for the same."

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


class SqlImages:
    def __init__(self, database: Database, cipher: UrlCipher) -> None:
        self._database, self._cipher = database, cipher

    def add(self, image: Image) -> None:
        try:
            self._database.write(lambda connection: insert_image(connection, image, self._cipher))
        except DuplicateKey:
            is_taken = self.get(image.id, or_deleted=True) is not None
            raise Conflict(f"Image ID {image.id} already exists." if is_taken else _SAME_NAMES) from None

    def get(self, image_id: str, *, or_deleted: bool = False) -> Image | None:
        if not is_storable(image_id):
            return None
        image = self._database.read(lambda connection: read_image(connection, image_id, or_deleted=or_deleted))
        return image and self._cipher.decrypted(image)

    def find(self, query: ImageQuery, viewer: Viewer, *, after: Image | None) -> Sequence[Image]:
        found = self._database.read(lambda connection: search(connection, query, viewer, after))
        return list(map(self._cipher.decrypted, found))

    def update(self, image_id: str, change: Callable[[Image], Image], lease: LeaseWrite | None = None) -> Image:
        def work(connection: Connection) -> Image:
            lock_image(connection, image_id, updated_at=self._database.now())
            if lease is not None:
                write_lease(connection, lease)
            old = read_image(connection, image_id)
            assert old is not None  # it is locked
            new = change(old := self._cipher.decrypted(old))
            write_changes(connection, old, new, self._cipher)
            return new

        try:
            return self._database.write(work)
        except DuplicateKey:
            raise Conflict(_SAME_NAMES) from None

    def usage(self, project_id: str) -> Usage:
        if not is_storable(project_id):
            return Usage(images=0, images_in_transfer=0, stored_bytes=0, staged_bytes=0)
        row = self._database.read(lambda connection: connection.execute(_USAGE, {"owner": project_id}).one())
        count, in_transfer, stored, staged = (int(total or 0) for total in row)
        return Usage(images=count, images_in_transfer=in_transfer, stored_bytes=stored, staged_bytes=staged)
