import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import sqlalchemy

from tests.support.client import identity
from tests.support.databases import MariaDB
from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import need
from tests.support.reference import Reference


@dataclass
class Filled:
    """What Glance has left: a dump of its database, and in one folder an image for each store's id."""

    server: MariaDB
    dump: bytes
    folder: Path
    images: dict
    data: bytes

    def new_database(self):
        url = self.server.new_database()
        subprocess.run(_client("mariadb", url), input=self.dump, check=True)
        return url


def _client(program, url):
    url = sqlalchemy.make_url(url)
    return [need(program), "--no-defaults", f"-h{url.host}", f"-P{url.port}", f"-u{url.username}", url.database]


@pytest.fixture(scope="module")
def filled(mariadb, alice, tmp_path_factory):
    workdir, url, data = tmp_path_factory.mktemp("reference"), mariadb.new_database(), os.urandom(300_000)
    stores, images = ("file", "default_backend"), {}
    folders = {name: {"filesystem_store_datadir": workdir / "images"} for name in stores}
    with Reference(workdir, folders, stores=stores, database=url) as glance:
        client = glance.client.acting_as(identity(alice.project_id))
        for store in stores:
            images[store] = client.create()
            assert client.upload(images[store], data, {"X-Image-Meta-Store": store}).status == 204
    (workdir / "images").chmod(0o750)  # as every one of the tools has it
    dump = subprocess.run(_client("mariadb-dump", url), capture_output=True, check=True).stdout
    return Filled(mariadb, dump, workdir / "images", images, data)


@pytest.fixture(scope="module")
def memcached(tmp_path_factory):
    port = free_port()
    command = [need("memcached"), "-l", "127.0.0.1", "-p", str(port), "-u", "nobody"]
    daemon = Daemon(command, tmp_path_factory.mktemp("memcached") / "log", lambda: listens(port))
    yield f"127.0.0.1:{port}"
    daemon.stop()
