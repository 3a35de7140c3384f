"""A local folder that commit 0c1165c wrote opens whole, and only gains tables. Its database is kept as a dump."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from glance_core import Glance

DELETED = "a7731f70-3762-469c-8700-4cbbd13249ec"


def test_the_last_releases_folder_opens_whole(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("last_release"), tmp_path / "catalog")
    with closing(sqlite3.connect(folder / "glance.sqlite")) as database:
        database.executescript((folder / "glance.sql").read_text())
        database.executescript("UPDATE tasks SET expires_at = NULL")
        ledger = database.execute("SELECT * FROM glance_core_version").fetchall()

        with Glance.open(folder) as glance:
            session = glance.as_admin("p1")
            session.scrubber.restore(DELETED)
            images = {
                image.name: image for image in session.images.list(tags=["lts"], properties={"os_distro": "debian"})
            }
            session.tasks.wait(session.imports.start(images["staged"], "glance-direct"))

            for name in ("uploaded", "imported", "staged", "deleted"):
                session.images.save(images[name], tmp_path / name)
                assert (tmp_path / name).read_text() == f"the data of {name}\n"
            assert [each.member_id for each in session.members.list(images["uploaded"])] == ["p2"]
            [task] = session.tasks.of_image(images["imported"])
            assert (task.status, task.result, task.bytes_total) == ("success", {"image_id": task.image_id}, None)
        assert set(database.execute("SELECT * FROM glance_core_version")) > set(ledger)
