"""What Glance itself leaves when it is killed, and a reset beside a Glance that still works."""

import json
import os
import signal
from contextlib import ExitStack, closing

import pytest

from glance_plugins.cli import manage
from glance_plugins.cli.status import main as status
from tests.support.client import ADMIN, until
from tests.support.config import sync
from tests.support.databases import run_sql
from tests.support.disks import noise
from tests.support.reference import Reference
from tests.support.servers import Server

DATA = noise(1 << 20)
CONFIG = {
    "DEFAULT": {"enabled_import_methods": "[glance-direct,web-download,copy-image]"},
    "import_filtering_opts": {"allowed_hosts": "[127.0.0.1]", "allowed_ports": "[]"},
    "image_import_opts": {"max_parallel_stores": 2},
}


@pytest.fixture
def command(tmp_path, capsys):
    def run(main, *words):
        capsys.readouterr()
        code = main(["--config-dir", str(tmp_path / "etc"), *words, "--json"])
        return code, json.loads(capsys.readouterr().out)

    return run


def test_what_a_killed_glance_left_is_found_and_reset(mariadb, origin, command, tmp_path):
    url = mariadb.new_database()

    def start_import(image, method, stores, **parameters):
        body = {"method": {"name": method, **parameters}, "stores": stores}
        assert client.call("POST", f"/v2/images/{image}/import", body, ADMIN).status == 202

    with Reference(tmp_path, CONFIG, database=url, threads=12) as theirs, ExitStack() as connections:
        client = theirs.client
        upload, stage, download, parallel, waiting = (client.create() for _ in range(5))
        connections.enter_context(closing(theirs.half_upload(upload, DATA)))
        connections.enter_context(closing(theirs.half_upload(stage, DATA, to="stage")))
        start_import(download, "web-download", ["store2"], uri=origin.trickling("/slow", DATA))
        for image in (parallel, waiting):
            assert client.upload(image, DATA, to="stage").status == 204
        copied = client.uploaded(DATA)
        # A pipe in the place of a file holds Glance up in the middle of its work.
        (staged := tmp_path / "staging" / parallel).unlink()
        os.mkfifo(staged)
        start_import(parallel, "glance-direct", ["store1", "store2"])
        (original := tmp_path / "store1" / copied).rename(tmp_path / "aside")
        os.mkfifo(original)
        start_import(copied, "copy-image", ["store2"])
        placeholders = "SELECT id FROM image_locations WHERE value LIKE 'pending%' AND NOT deleted"
        until(lambda: len(run_sql(url, placeholders)) == 2 and origin.seen)
        until(lambda: client.show(copied).get("os_glance_importing_to_stores"))
        until(lambda: all(path.exists() for path in (tmp_path / "store1" / upload, tmp_path / "staging" / stage)))
        theirs.stop(signal.SIGKILL)
    (tmp_path / "aside").replace(original)
    staged.unlink()
    staged.write_bytes(DATA)
    emptied = [upload, stage, download, parallel]

    def stored_data_row():
        (row,) = (it for it in command(status.main, "upgrade", "check")[1]["checks"] if it["check"] == "Stored data")
        return row

    assert not stored_data_row()["details"]
    run_sql(url, *(f"UPDATE {table} SET updated_at = updated_at - INTERVAL 2 HOUR" for table in ("images", "tasks")))
    for path in theirs.data_files():
        os.utime(path, (0, 0))
    assert (stored_data_row()["result"], "and 2 more. After db expand" in stored_data_row()["details"]) == (0, True)

    with Server(tmp_path, CONFIG, database=url, port=theirs.port) as ours:
        code, report = command(manage.main, "image", "stranded")
        assert (code, {each["image_id"] for each in report["findings"]}) == (3, {*emptied, copied})
        assert command(manage.main, "image", "reset", *emptied, copied)[0] == 0

        assert ours.data_files() == {original, tmp_path / "staging" / waiting}
        assert not run_sql(url, placeholders) + run_sql(url, "SELECT id FROM tasks WHERE status <> 'failure'")
        for shown in map(client.show, (*emptied, copied)):
            assert not [name for name, value in shown.items() if name.startswith("os_glance") and value]
        for image in emptied:
            assert [client.show(image)[name] for name in ("status", "size", "checksum")] == ["queued", None, None]
            assert client.upload(image, DATA).status == 204
        start_import(waiting, "glance-direct", ["store1"])
        start_import(copied, "copy-image", ["store2"])
        until(lambda: client.show(waiting)["status"] == "active" and "store2" in client.show(copied)["stores"])
        assert all(client.holds(each, DATA) for each in (*emptied, waiting, copied))


@pytest.mark.servers
def test_glances_running_upload_is_left_alone_and_cannot_activate_a_reset_image(command, tmp_path):
    with Reference(tmp_path) as theirs:
        sync(theirs.etc)
        for flags, code, end in (([], 3, "active"), (["--idle", "0"], 0, "queued")):
            with closing(theirs.half_upload(image := theirs.client.create(), DATA)) as connection:
                until((tmp_path / "store1" / image).exists)
                assert command(manage.main, "image", "reset", *flags, image)[0] == code
                connection.sendall(DATA[len(DATA) // 2 :])
                connection.recv(12)

            assert theirs.client.show(image)["status"] == end
