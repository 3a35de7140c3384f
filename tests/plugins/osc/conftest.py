import re
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support.client import Client
from tests.support.openstack import Openstack
from tests.support.processes import Daemon
from tests.support.programs import need

# Pages of two, so that listings take several. No source can reach beyond this machine.
CONFIG = """
[DEFAULT]
limit_param_default = 2
[import_filtering_opts]
allowed_hosts = [127.0.0.1]
allowed_ports = []
"""


@pytest.fixture(scope="session")
def openstack(tmp_path_factory):
    with closing(Openstack(tmp_path_factory.mktemp("openstack"))) as command:
        yield command


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    """A server in local mode."""
    folder = tmp_path_factory.mktemp("local")
    (folder / "site.conf").write_text(CONFIG)
    log = tmp_path_factory.mktemp("log") / "server.log"
    daemon = Daemon(
        [need("glance-api"), "--local", folder, "--port", "0"], log, lambda: "image list" in log.read_text()
    )
    url, port = re.search(r"http://127\.0\.0\.1:(\d+)", log.read_text()).group(0, 1)
    yield SimpleNamespace(url=url, api=Client(int(port), {}), login={"OS_AUTH_TYPE": "none", "OS_ENDPOINT": url})
    daemon.stop()
