"""The commands of docs/backup.md, on a catalog that changes while they run."""

import io
import os
import re
import shlex
import shutil
import subprocess
from contextlib import redirect_stdout
from string import Template

import pytest
from sqlalchemy import make_url

from glance_core import Glance, Status
from glance_plugins.cli import manage
from tests.support.catalog import DATA, downloaded, edit, queued, record, stored
from tests.support.config import open_glance
from tests.support.databases import run_sql
from tests.support.programs import ROOT, need

_, BACK_UP, RESTORE, FOR_POSTGRESQL = (
    block.splitlines() for block in re.findall(r"```sh\n(.*?)```", (ROOT / "docs/backup.md").read_text(), re.DOTALL)
)


def shell_on(url, folder):
    """Return a function that runs a line of the page, with the names and the login that the page asks for."""
    need("rsync")
    (folder / ".my.cnf").write_text(f"[client]\nhost={url.host}\nport={url.port}\nprotocol=tcp\nuser={url.username}\n")
    names = {"DB": url.database, "ETC": folder / "etc", "STORE": folder / "store1", "BACKUP": folder / "backup"}
    login = {"HOME": folder, "PGHOST": url.host, "PGPORT": url.port, "PGUSER": url.username}
    given = {name: str(value) for name, value in (names | login).items()}

    def run(line, status=0):
        if url.get_backend_name() == "postgresql" and line.startswith("mariadb"):
            line = FOR_POSTGRESQL[0 if line.startswith("mariadb-dump") else 1]
        if line.startswith("glance-manage"):  # in this process, which is quicker
            with redirect_stdout(io.StringIO()) as out:
                assert manage.main(shlex.split(Template(line).substitute(given))[1:]) == status
            return out.getvalue()
        done = subprocess.run(["sh", "-c", line], env=os.environ | given, capture_output=True, text=True)
        assert done.returncode == status, (line, done.stdout, done.stderr)
        return done.stdout

    return run


@pytest.mark.parametrize("server", ["mariadb", "postgresql"])
def test_a_backup_of_a_running_service_is_restored_as_the_page_says(server, request, tmp_path):
    server = request.getfixturevalue(server)
    url = server.new_database()
    run, (*before, dump, copy_again) = shell_on(make_url(url), tmp_path), BACK_UP
    config = {"DEFAULT": {"metadata_encryption_key": "0123456789abcdef"}, "repair": {"grace_seconds": 0}}

    with open_glance(tmp_path, config, database=url, stores=["store1"]) as glance:
        admin = glance.as_admin()
        kept, deleted_before, deleted_after = (stored(glance) for _ in range(3))
        admin.imports.stage(staged := queued(glance), DATA)
        edit(glance, of_glance := queued(glance), status=Status.SAVING)
        (tmp_path / "store1" / of_glance).write_bytes(DATA[:100])
        for line in before:
            run(line)
        admin.images.delete(deleted_before)
        made_before, in_the_gap = stored(glance), stored(glance)

        def data_amid_the_dump():
            yield DATA[:100]
            run(dump)
            yield DATA[100:]

        admin.images.upload(in_flight := queued(glance), data_amid_the_dump())
        made_after = stored(glance)
        for image in (deleted_after, in_the_gap):
            admin.images.delete(image)
        run(copy_again)

    for folder in ("etc", "store1", "staging"):
        shutil.rmtree(tmp_path / folder)
    name = make_url(url).database
    run_sql(server.url(), f"DROP DATABASE {name}", f"CREATE DATABASE {name}")
    *restore, check, list_stranded = RESTORE
    for line in restore:
        run(line)
    run_sql(url, "UPDATE glance_core_leases SET expires_at = expires_at - 60")  # a minute has passed
    report = run(check, 3) + run(list_stranded, 3)

    assert set(re.findall(r"^(\w+) +(\w+) .*?([0-9a-f-]{36}):", report, re.MULTILINE)) == {
        ("done", "orphan", deleted_before),
        ("done", "orphan", in_flight),
        ("left", "stranded", of_glance),
        ("skipped", "staged", staged),
        ("left", "unknown", made_after),
        ("left", "missing", in_the_gap),
    }
    with Glance.from_config(tmp_path / "etc") as glance:
        admin = glance.as_admin()
        assert [each.outcome for each in admin.storage.reset(of_glance, idle_seconds=0)] == ["done"]
        for image in (in_flight, of_glance):
            admin.images.upload(image, DATA)
        admin.imports.stage(staged, DATA)
        admin.images.delete(in_the_gap)
        assert {downloaded(glance, each) for each in (kept, deleted_after, made_before, in_flight, of_glance)} == {DATA}
        assert (record(glance, deleted_before), record(glance, made_after)) == (None, None)


def test_a_copy_of_a_local_folder_works_at_another_path(tmp_path):
    with Glance.open(tmp_path / "catalog") as glance:
        image = stored(glance)
    shutil.copytree(tmp_path / "catalog", tmp_path / "copy")
    shutil.rmtree(tmp_path / "catalog")

    with Glance.open(tmp_path / "copy") as glance:
        assert downloaded(glance, image) == DATA
