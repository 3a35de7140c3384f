"""The store column: what reads it is right whoever wrote the rows."""

import io
import json

import pytest

from glance_core import Caller
from glance_core.errors import Forbidden
from glance_plugins.cli import manage
from glance_plugins.sql.catalog.images.store_column import store_columns
from tests.support.databases import run_sql

AS_GLANCE_WRITES = {
    "ours": "SELECT 1",
    "new rows": "UPDATE image_locations SET store = NULL, store_source = NULL",
    "no label": "UPDATE image_locations SET store = NULL, store_source = NULL, meta_data = '{}'",
    "no metadata": "UPDATE image_locations SET meta_data = NULL",
    "former label": """UPDATE image_locations SET meta_data = '{"store": "renamed"}'""",
    "changed label": """UPDATE image_locations SET store = 'store3', store_source = '{"store": "store3"}'""",
    "changed case": "UPDATE image_locations SET store = 'store3', store_source = upper(meta_data)",
}


@pytest.fixture
def site(make_glance, new_database, tmp_path, capsys):
    url = new_database()
    glance = make_glance({"DEFAULT": {"delayed_delete": True}, "repair": {"grace_seconds": 0}}, database=url)
    images = glance.as_admin().images

    def run(*words):
        capsys.readouterr()
        status = manage.main(["--config-dir", str(tmp_path / "etc"), *words])
        return status, capsys.readouterr().out

    run.url, run.glance, run.ids = url, glance, []
    for store, size in [("store1", 10), ("store1", 20), ("store2", 5), ("store2", 7)]:
        run.ids.append(images.create(disk_format="raw", container_format="bare").id)
        images.upload(run.ids[-1], io.BytesIO(b"x" * size), store=store)
    images.delete(run.ids[-1])
    return run


def usage(site):
    stores = json.loads(site("store", "usage", "--json")[1])["stores"]
    return {each["store"]: (each["copies"], each["bytes"], each["pending_bytes"]) for each in stores}


def test_usage_and_check_agree_with_the_metadata_before_and_after_migration(site, tmp_path):
    (tmp_path / "store2" / site.ids[2]).unlink()
    original = run_sql(site.url, "SELECT id, meta_data FROM image_locations")
    for case, statement in AS_GLANCE_WRITES.items():
        for key, metadata in original:
            run_sql(site.url, f"UPDATE image_locations SET meta_data = '{metadata}' WHERE id = {key}")
        site("db", "migrate")
        run_sql(site.url, statement)
        for status in (0 if case == "ours" else 4, 0):
            assert site("db", "check")[0] == status, case
            assert usage(site) == {"store1": (2, 30, 0), "store2": (1, 5, 7), "store3": (0, 0, 0)}, case
            assert site("store", "check", "--store", "store1")[0] == 0, case
            assert site.ids[2] in site("store", "check", "--store", "store2")[1], case
            assert site("store", "drain", "store1", "store3", "--dry-run")[1].endswith("2 planned.\n"), case
            assert site("db", "online_data_migrations")[0] == 0


def test_a_write_to_an_image_moves_its_rows_and_no_others(site):
    run_sql(site.url, AS_GLANCE_WRITES["new rows"])

    site.glance.as_admin().images.update(site.ids[0], name="edited")

    filled = run_sql(site.url, "SELECT image_id, store FROM image_locations WHERE store IS NOT NULL")
    assert filled == [(site.ids[0], "store1")]


def test_a_store_that_is_not_configured_is_shown_too(site):
    foreign = """value = 'rbd://pool/x', meta_data = '{"store": "ceph"}'"""
    run_sql(site.url, f"UPDATE image_locations SET {foreign} WHERE image_id = '{site.ids[0]}'")

    assert site("store", "usage")[1].splitlines() == [
        "Store                  Copies  Bytes  Pending copies  Pending bytes",
        "store1                      1     20               0              0",
        "store2                      1      5               1              7",
        "store3                      0      0               0              0",
        "ceph (not configured)       1     10               0              0",
    ]
    with pytest.raises(Forbidden):
        site.glance.acting_as(Caller(project_id="p1", roles={"member"})).storage.usage()


@pytest.mark.parametrize(
    "metadata",
    [
        None,
        "",
        "{",
        "[]",
        "null",
        "[" * 10**5,
        *(json.dumps({"store": each}) for each in (1, "a ", "\0", "😀", "a" * 256)),
    ],
    ids=lambda text: ascii(text)[:20],
)
def test_metadata_with_no_plain_store_id_is_filed_under_none(metadata):
    assert store_columns(metadata) == {"store": "", "store_source": metadata or ""}
