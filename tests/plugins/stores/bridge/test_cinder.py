"""glance_store's own Cinder driver, against a stand-in for the APIs of Keystone and Cinder. No volume is attached.

The driver keeps its session and config in globals, so it runs in a process of its own.
"""

import http.server
import json
import subprocess
import sys
import threading

import pytest

from glance_core import Caller
from tests.support.catalog import DATA, edit, stored
from tests.support.config import write_config
from tests.support.programs import BIN

pytestmark = pytest.mark.slow

VOLUME = "11111111-2222-3333-4444-555555555555"
DOWNLOAD = """
import sys
from glance_core import Caller, Glance
from glance_core.errors import GlanceError
from glance_core.ports import Read

with Glance.from_config(sys.argv[1]) as glance:
    for _ in range(3):
        try:
            glance._assembly.stores.named("volumes").driver.open(sys.argv[2], Read(caller=Caller()))
        except GlanceError as error:
            print(type(error).__name__)
"""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(self.server.of_volume.pop(0), {"error": {"message": "no"}})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/volumes"):
            self.server.asked_for.append(body["volume"])
            return self.answer(400, {"badRequest": {"message": "no"}})
        endpoint = {"interface": "public", "url": f"{self.server.url}/volume/v3"}
        catalog = [{"type": "volumev3", "name": "cinderv3", "endpoints": [endpoint]}]
        token = {"token": {"expires_at": "2999-01-01T00:00:00Z", "catalog": catalog, "methods": ["password"]}}
        return self.answer(self.server.of_login.pop(0) if self.server.of_login else 201, token)

    def answer(self, status, document):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("X-Subject-Token", "token")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def cloud():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked_for, server.of_login = f"http://127.0.0.1:{server.server_port}", [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def etc(glance, cloud, tmp_path):
    """The config of `glance`, with a Cinder store as well."""
    account = {"auth_address": f"{cloud.url}/v3", "user_name": "glance", "password": "pw", "project_name": "service"}
    options = {f"cinder_store_{name}": value for name, value in account.items()} | {"cinder_http_retries": 0}
    return write_config(tmp_path, {"DEFAULT": {"enabled_backends": "store1:file,volumes:cinder"}, "volumes": options})


def test_a_drain_names_each_images_owner_in_its_volume(glance, cloud, etc):
    images = glance.acting_as(Caller(project_id="p1", roles={"member", "reader"})).images
    images.upload(owned := images.create(disk_format="raw", container_format="bare").id, DATA)
    edit(glance, ownerless := stored(glance), owner=None)

    subprocess.run([BIN / "glance-manage", "--config-dir", etc, "store", "drain", "store1", "volumes"], timeout=60)

    owners = {each["metadata"]["glance_image_id"]: each["metadata"]["image_owner"] for each in cloud.asked_for}
    assert owners == {owned: "p1", ownerless: "admin"}


def test_only_cinders_own_404_means_that_the_data_is_missing(cloud, etc):
    cloud.of_login, cloud.of_volume = [404], [503, 404]

    command = [sys.executable, "-c", DOWNLOAD, etc, f"cinder://volumes/{VOLUME}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)

    assert done.stdout.split() == ["StoreUnavailable", "StoreUnavailable", "DataNotFound"], done.stderr
    assert cloud.of_volume == []
