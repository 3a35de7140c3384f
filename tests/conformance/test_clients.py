"""Local mode, as a new user meets it: with the stock clients, and then the library."""

import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from glance_core import Glance
from tests.support.client import Client
from tests.support.disks import DISK_SIZE, disk
from tests.support.processes import Daemon
from tests.support.programs import BIN, need

pytestmark = pytest.mark.slow


@contextmanager
def serving(workdir, *program):
    log = workdir / "log"
    command = [*program, "--local", "my catalog", "--port", "0"]
    daemon = Daemon(command, log, lambda: "image list" in log.read_text(), cwd=workdir)
    try:
        url, port = re.search(r"http://127\.0\.0\.1:(\d+)", log.read_text()).group(0, 1)
        yield SimpleNamespace(workdir=workdir, welcome=log.read_text(), url=url, api=Client(int(port), {}))
    finally:
        daemon.stop()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("local"), need("glance-api")) as running:
        yield running


def run(local, program, *arguments, status=0):
    """Run a client with none of the user's own clouds, proxies or caches."""
    environment = {"HOME": str(local.workdir), "PATH": f"{BIN}:{os.environ['PATH']}"}
    options = {"cwd": local.workdir, "env": environment, "stdin": subprocess.DEVNULL}
    done = subprocess.run([need(program), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_a_disk_goes_in_by_the_printed_command_and_comes_back_three_ways(local):
    (local.workdir / "disk.qcow2").write_bytes(disk())

    run(local, *shlex.split(re.search("openstack --os.* image create .*", local.welcome)[0]))

    (image,) = local.api.listed("name=my-disk")
    openstack = ("openstack", "--os-auth-type", "none", "--os-endpoint", local.url)
    run(local, *openstack, "image", "save", "--file", "saved", "my-disk")
    glance = ("glance", "--os-image-url", local.url, "--os-auth-token", "unused")
    run(local, *glance, "image-download", "--file", "downloaded", image)
    assert (local.workdir / "saved").read_bytes() == disk()
    assert (local.workdir / "downloaded").read_bytes() == disk()
    with Glance.open(local.workdir / "my catalog") as library, library.as_admin().images.download(image) as data:
        assert (data.image.virtual_size, data.read()) == (DISK_SIZE, disk())


@pytest.mark.parametrize("client", ["openstack", "glance"])
def test_a_client_prints_why_a_file_was_refused_before_it_was_all_sent(local, client):
    with (local.workdir / "large.img").open("wb") as file:
        file.write(disk())
        file.truncate(200 << 30)  # more than can be sent before the server hangs up
    commands = {
        "openstack": f"--os-auth-type none --os-endpoint {local.url} image create large",
        "glance": f"--os-image-url {local.url} --os-auth-token unused image-create --container-format bare",
    }

    output = run(local, client, *commands[client].split(), "--disk-format", "raw", "--file", "large.img", status=1)

    assert "--disk-format qcow2" in output


def test_the_server_sees_what_the_library_adds(local):
    with Glance.open(local.workdir / "my catalog") as library:
        images = library.as_admin().images
        image = images.upload(images.create(disk_format="raw", container_format="bare").id, b"data")

    assert local.api.holds(image.id, b"data")


def test_only_the_loopback_address_is_taken(local):
    # A listener on every address would make this fail with "address in use".
    with socket.socket() as neighbour:
        neighbour.bind(("127.0.0.2", local.api.target))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        pytest.param({"Host": "LocalHost:8080"}, 201, id="through a tunnel"),
        pytest.param({"Host": "localhost:1", "Origin": "http://localhost:1"}, 201, id="own origin"),
        pytest.param({"Host": "page.example"}, 403, id="foreign host"),
        pytest.param({"Host": "127.0.0.1.page.example"}, 403, id="host that begins as ours"),
        pytest.param({"Host": "page.example", "X-Forwarded-Host": "localhost"}, 403, id="forwarded host"),
        pytest.param({"Origin": "http://page.example"}, 403, id="foreign origin"),
        pytest.param({"Origin": "http://127.0.0.1:1"}, 403, id="another local port"),
        pytest.param({"Origin": "null"}, 403, id="opaque origin"),
    ],
)
def test_web_pages_are_kept_out(local, headers, status):
    before = local.api.listed()

    assert local.api.call("POST", "/v2/images", {}, headers).status == status
    assert len(local.api.listed()) - len(before) == (status == 201)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
@pytest.mark.parametrize("address", ["127.0.0.1", "[::ffff:127.0.0.1]"])
def test_only_the_user_who_started_it_is_served(local, address):
    url = f"http://{address}:{local.api.target}/v2/images"
    curl = [need("curl"), "-q", "--noproxy", "*", "-sg", "-H", "Host: localhost", "-w", "%{http_code}", url]

    own, other = (subprocess.check_output(curl, text=True, user=user, cwd="/") for user in ("root", "nobody"))

    assert (own[-3:], other[-3:]) == ("200", "401")
    assert "only the user who started it" in other


def test_where_the_system_cannot_tell_who_connects_the_printed_commands_carry_a_secret(tmp_path):
    without_netlink = "import socket; socket.AF_NETLINK = socket.AF_UNSPEC"
    program = f"{without_netlink}; from glance_plugins.wsgi.server.command import main; main()"
    (tmp_path / "disk.qcow2").write_bytes(disk())

    with serving(tmp_path, sys.executable, "-c", program) as local:
        run(local, "sh", "-ec", local.welcome.partition("try:")[2])
        secret = re.search("OS_TOKEN=(.+)", local.welcome)[1]
        refusals = [local.api.get("/v2/images", {"X-Auth-Token": token}) for token in ("", secret[:-1], "\xe9")]
        assert len(local.api.acting_as({"X-Auth-Token": secret}).listed("name=my-disk&status=active")) == 1

    assert all(each.status == 401 and "the secret that it printed" in each.text for each in refusals)
    assert (tmp_path / "log").read_text().count(secret) == 1


def test_the_server_names_the_options_that_it_overrides(tmp_path):
    (tmp_path / "my catalog").mkdir()
    settings = "[DEFAULT]\nbind_host = 0.0.0.0\nlog_file = x\nworkers = 1\n[paste_deploy]\nflavor = keystone\n"
    (tmp_path / "my catalog/site.conf").write_text(settings + "[database]\nconnection = sqlite:///other")

    with serving(tmp_path, need("glance-api")) as local:
        named = re.findall(r"site.conf: \[\w+\] (\w+): is overridden", local.welcome)

    assert sorted(named) == ["bind_host", "connection", "flavor", "log_file"]
