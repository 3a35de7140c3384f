"""A large catalog, written straight to the database, and what each caller should find in it."""

import json
import random
import uuid
from datetime import datetime, timedelta

import sqlalchemy

PROPERTIES = {f"prop_{length:02}": length for length in range(1, 16)}  # the value is that much of the image's id
STORE = "store1"
LONER = "project-99"  # owns a hundredth of the images, and is a member of none

_IMAGE_COLUMNS = (
    "id, name, owner, visibility, status, deleted, deleted_at, os_hidden, created_at, updated_at, size,"
    " disk_format, container_format, min_disk, min_ram, protected"
)


class Catalog:
    """Images of 100 projects, of which `reader` lists about an eighth. Pairs tie on created_at.

    `listed`, `listed_for_admin` and `listed_for_loner` hold the fields of the images, newest first.
    """

    def __init__(self, count, *, reader="project-0", properties=15):
        rng, projects = random.Random(1), [reader, *(f"project-{number}" for number in range(1, 100))]
        self.count, self._properties = count, dict(list(PROPERTIES.items())[:properties])
        self._image_rows, self._member_rows, self.sizes = [], [], {}
        self.listed, self.listed_for_admin, self.listed_for_loner = [], [], []
        for number in range(count):
            image_id = str(uuid.UUID(int=rng.getrandbits(128), version=4))
            created = datetime.fromisoformat("2024-01-01") + timedelta(minutes=number // 2)
            owner, stamp = projects[rng.randrange(100)], f"'{created}.000000'"
            (visibility,) = rng.choices(("public", "community", "shared", "private"), (10, 5, 25, 60))
            deleted, hidden = rng.random() < 0.05, rng.random() < 0.02
            state = f"'deleted',True,{stamp}" if deleted else "'active',False,NULL"
            self._image_rows.append(
                f"('{image_id}','image-{number}','{owner}','{visibility}',{state},{hidden},{stamp},{stamp},"
                f"{number + 1},'raw','bare',0,0,False)"
            )
            is_shared = False
            for index in rng.sample(range(20), 2) if visibility in ("shared", "private") and number % 2 else ():
                (status,) = rng.choices(("accepted", "pending", "rejected"), (8, 1, 1))
                revoked = rng.random() < 0.1
                self._member_rows.append(
                    f"('{image_id}','{projects[index]}','{status}',False,{revoked},{stamp},{stamp})"
                )
                is_shared |= (index, status, revoked, visibility) == (0, "accepted", False, "shared")
            if not deleted:
                self.sizes[image_id] = number + 1
            if deleted or hidden:
                continue
            image = self._fields(image_id, number, created) | {"owner": owner, "visibility": visibility}
            for images, is_listed in (
                (self.listed, owner == reader or visibility == "public" or is_shared),
                (self.listed_for_loner, owner == LONER or visibility == "public"),
                (self.listed_for_admin, visibility != "community"),
            ):
                if is_listed:
                    images.append(image)
        for images in (self.listed, self.listed_for_admin, self.listed_for_loner):
            images.sort(key=lambda image: (image["created_at"], image["id"]), reverse=True)

    def seed(self, url, store_folder, *, detailed=None):
        """Write the images to the database. The newest `detailed`, or else all, get properties, tags and a location."""
        bare = 0 if detailed is None else self.count - detailed  # an image's size is its rank
        store_folder.mkdir(exist_ok=True)  # the server makes none that images are recorded in

        def insert(into, rows):
            return [f"INSERT INTO {into} VALUES {','.join(rows[i : i + 2000])}" for i in range(0, len(rows), 2000)]

        def derive(table, columns, values, join=""):
            common = "deleted, deleted_at, created_at, updated_at"
            select = f"SELECT id, {common}, {values} FROM images {join} WHERE size > {bare} ORDER BY id"
            return f"INSERT INTO {table} (image_id, {common}, {columns}) {select}"

        engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
        names = " UNION ALL ".join(f"SELECT '{name}' AS k, {length} AS n" for name, length in self._properties.items())
        prefix = f"'file://{store_folder}/'"
        location = f"CONCAT({prefix}, id)" if engine.name == "mysql" else f"{prefix} || id"
        # After the rows come the statistics that the database servers would gather by themselves.
        before, after = {
            "sqlite": (["PRAGMA cache_size = -500000"], []),
            "postgresql": ([], ["VACUUM ANALYZE"]),
            "mysql": ([], ["ANALYZE TABLE images, image_members, image_properties, image_tags, image_locations"]),
        }[engine.name]
        member_columns = "image_id, member, status, can_share, deleted, created_at, updated_at"
        statements = [
            *insert(f"images ({_IMAGE_COLUMNS})", sorted(self._image_rows)),
            *insert(f"image_members ({member_columns})", sorted(self._member_rows)),
            derive("image_properties", "name, value", "k, SUBSTR(id, 1, n)", f"CROSS JOIN ({names}) names"),
            derive("image_tags", "value", "SUBSTR(id, 36, 1)"),
            derive("image_tags", "value", "SUBSTR(id, 34, 2)"),
            derive("image_locations", "value, meta_data", f"{location}, '{json.dumps({'store': STORE})}'"),
        ]
        with engine.connect() as connection:
            for statement in (*before, "BEGIN", *statements, "COMMIT", *after):
                connection.exec_driver_sql(statement)

    def _fields(self, image_id, number, created):
        return {name: image_id[:length] for name, length in self._properties.items()} | {
            "id": image_id,
            "name": f"image-{number}",
            "status": "active",
            "size": number + 1,
            "checksum": None,
            "protected": False,
            "created_at": f"{created.isoformat()}Z",
            "file": f"/v2/images/{image_id}/file",
            "tags": sorted((image_id[-1], image_id[-3:-1])),
            "stores": STORE,
        }
