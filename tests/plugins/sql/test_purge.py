from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from glance_core import Location, Status
from glance_core.ports.repository import FastDigest
from glance_plugins.cli import manage
from glance_plugins.sql import baseline
from tests.plugins.sql.records import a_task, add_image, change, share
from tests.support.databases import run_sql

CHILDREN = ("image_properties", "image_tags", "image_locations", "image_members")


@pytest.fixture
def db(etc):
    return lambda words: manage.main(["--config-dir", str(etc), "db", *words.split()])


@pytest.fixture
def counts(url):
    return lambda *tables: [run_sql(url, f"SELECT count(*) FROM {table}")[0][0] for table in tables]


@pytest.fixture
def backdate(database):
    """A function that gives every row this deletion time, as Glance leaves one on a row that it brings back."""

    def backdate(days):
        moment, tables = database.now() - timedelta(days=days), baseline.metadata.tables
        for name in ("images", *CHILDREN):
            statement = update(tables[name]).values(deleted_at=moment)
            database.write(lambda connection, statement=statement: connection.execute(statement))

    return backdate


def full_image(repository, status=None):
    """An image with one row in each of CHILDREN."""
    image = add_image(repository, tags=frozenset("t"), properties={"a": "1"}, locations=(Location("file:///a"),))
    share(repository, image, "p2")
    if status:
        change(repository, image, status=status)
    return image


@pytest.mark.parametrize(
    ("command", "days", "images", "children"),
    [
        pytest.param("purge", 29, 3, 3, id="younger than the default"),
        pytest.param("purge", 31, 3, 0, id="purge keeps the ids taken"),
        pytest.param("purge --age_in_days 40", 39, 3, 3, id="younger than asked"),
        pytest.param("purge --age_in_days 0", 0, 3, 0, id="deleted just now"),
        pytest.param("purge --max_rows 2", 31, 3, 1, id="limit for each table"),
        pytest.param("purge --max_rows 0", 31, 3, 3, id="limit of none"),
        pytest.param("purge --max_rows -1", 31, 3, 0, id="no limit"),
        pytest.param("purge 5 1", 6, 3, 2, id="positional"),
        pytest.param("purge_images_table", 179, 3, 3, id="images younger than the default"),
        pytest.param("purge_images_table", 181, 0, 0, id="images go with their children"),
        pytest.param("purge_images_table --age_in_days 1 --max_rows 2", 2, 1, 1, id="limit on images"),
    ],
)
def test_what_is_left_of_three_deleted_images(
    repository, db, counts, backdate, monkeypatch, command, days, images, children
):
    monkeypatch.setattr("glance_plugins.sql.purge.BATCH", 2)
    alive = full_image(repository)
    for _ in range(3):
        full_image(repository, Status.DELETED)
    backdate(days)

    assert db(command) == 0

    assert counts("images", *CHILDREN) == [1 + images, *[1 + children] * 4]
    assert repository.images.get(alive.id) == alive


def assert_whole(repository, image):
    restored = repository.images.get(image.id)
    assert (restored.properties, restored.tags, restored.locations) == (image.properties, image.tags, image.locations)
    assert [each.member_id for each in repository.members.find(image.id)] == ["p2"]


def test_an_image_that_can_be_restored_stays_whole(repository, db, counts, backdate):
    image = full_image(repository, Status.PENDING_DELETE)
    full_image(repository, Status.DELETED)
    backdate(365)

    assert (db("purge"), db("purge_images_table")) == (0, 0)

    assert counts("images", *CHILDREN) == [1] * 5
    repository.pending.restore(image.id)
    assert_whole(repository, image)


def test_a_purge_takes_nothing_from_restores_that_run_beside_it(repository, db, backdate):
    pending = [full_image(repository, Status.PENDING_DELETE) for _ in range(20)]
    backdate(365)

    with ThreadPoolExecutor(2) as pool:
        restores = [pool.submit(repository.pending.restore, image.id) for image in pending]
        while not restores[-1].done():
            assert (db("purge"), db("purge_images_table")) == (0, 0)

    for image, restore in zip(pending, restores, strict=True):
        restore.result()
        assert_whole(repository, image)


def test_tasks_go_once_they_have_been_expired_long_enough(repository, db, counts, capsys):
    for days in (None, 29, 31):
        repository.tasks.add(a_task(expires_at=days and repository.now() - timedelta(days=days)))

    assert db("purge") == 0

    assert counts("tasks", "task_info") == [2, 2]
    assert "Deleted 1 row(s) from table tasks" in capsys.readouterr().out


@pytest.mark.parametrize("flags", ["--age_in_days -1", "--age_in_days 99999999", "--max_rows -2", "--max_rows many"])
def test_a_bad_flag_is_refused(tmp_path, capsys, flags):
    with pytest.raises(SystemExit, match="2"):
        manage.main(["--local", str(tmp_path), "db", "purge", *flags.split()])

    assert f"argument {flags.split()[0]}" in capsys.readouterr().err


def test_a_purged_image_takes_its_digest_along(repository, db, counts, backdate):
    for image in (full_image(repository, Status.DELETED), full_image(repository)):
        repository.integrity.save_digest(image.id, FastDigest("md5:0", "0"))
    backdate(200)

    assert db("purge_images_table") == 0

    assert counts("glance_core_digests") == [1]


def test_digests_are_matched_to_images_of_another_collation(make_glance, mariadb, tmp_path):
    glance = make_glance(database=(url := mariadb.new_database()))
    kept = "SELECT table_name, constraint_name FROM information_schema.referential_constraints"
    keys = run_sql(url, f"{kept} WHERE constraint_schema = DATABASE() AND referenced_table_name = 'images'")
    run_sql(url, *(f"ALTER TABLE {table} DROP FOREIGN KEY {key}" for table, key in keys))
    for table in ("images", *CHILDREN):
        run_sql(url, f"ALTER TABLE {table} CONVERT TO CHARACTER SET utf8 COLLATE utf8_unicode_ci")
    images = glance.as_admin().images
    image = images.upload(images.create(disk_format="raw", container_format="bare"), b"data")

    assert glance._assembly.repository.integrity.unscrubbed(60, limit=5) == [image.id]
    assert manage.main(["--config-dir", str(tmp_path / "etc"), "db", "purge_images_table"]) == 0
