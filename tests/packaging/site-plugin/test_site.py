"""The installed glance-site-rules, tested through the real programs and the contract suites."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from importlib.metadata import distribution
from pathlib import Path

import pytest
from webob import Request

from glance_core import Caller
from glance_core.testing import HookContract
from glance_plugins.cli.testing import CommandContract
from glance_plugins.wsgi.testing import AuthenticatorContract

BIN, PLUGINS = Path(sys.executable).parent, distribution("glance-site-rules").entry_points


def run(program, *words):
    return subprocess.run([BIN / program, *words], capture_output=True, text=True, timeout=30)


def wait_for(condition):
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        with suppress(ConnectionError):
            if condition():
                return
        time.sleep(0.1)
    pytest.fail("The server did not get there in time.")


class Site:
    """A deployment in a folder."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port, self.config = probe.getsockname()[1], ("--config-dir", folder)
        (folder / "api.conf").write_text(
            f"[DEFAULT]\nbind_host = 127.0.0.1\nbind_port = {self.port}\nworkers = 2\nenabled_backends = main:file\n"
            f"[glance_store]\ndefault_backend = main\n[main]\nfilesystem_store_datadir = {folder}/images\n"
            f"[os_glance_staging_store]\nfilesystem_store_datadir = {folder}/staging\n"
            f"[database]\nconnection = sqlite:///{folder}/glance.sqlite\n[paste_deploy]\nflavor = site-key\n"
            "[site_keys]\nkey = dev dana p1 member,reader\nkey = law lee p1 member,reader,legal\n"
            "key = root ada ops admin,member,reader\n"
        )
        assert self.manage("db", "sync").returncode == 0

    def manage(self, *words):
        return run("glance-manage", *self.config, *words)

    def ask(self, method, path="", key="dev", body=None, kind="json"):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=10)
        headers = {"Content-Type": f"application/{kind}"} | ({"X-Site-Key": key} if key else {})
        connection.request(method, f"/v2/images/{path}".rstrip("/"), body, headers | {"Connection": "close"})
        with connection.getresponse() as response:
            self.text = response.read().decode()
        return response.status

    def add(self, day, **fields):
        fields |= {"disk_format": "raw", "container_format": "bare", "expires_on": day}
        assert self.ask("POST", body=json.dumps(fields)) == 201
        image = json.loads(self.text)["id"]
        assert self.ask("PUT", f"{image}/file", body="a disk", kind="octet-stream") == 204
        return image

    @contextmanager
    def serving(self):
        with subprocess.Popen([BIN / "glance-api", *self.config]) as server:
            try:
                wait_for(lambda: server.poll() is not None or self.ask("GET"))
                yield
            finally:
                server.terminate()


def test_images_expire_unless_they_are_held(tmp_path):
    site, off = Site(tmp_path), tmp_path / "off.conf"
    off.write_text("[plugins]\ndisabled_hooks = site-expiry,site-veto\n")
    assert "expire-images" not in site.manage("jobs", "list").stdout
    assert site.manage("jobs", "run", "expire-images").returncode == 1
    with site.serving():
        assert [site.ask("GET", key=key) for key in ("dev", "wrong", None)] == [200, 401, 401]
        old, held = site.add("2001-01-01", os_hidden=True, visibility="community"), site.add("2002-02-02")
        fresh, unguarded = site.add("2999-01-01"), site.add("someday")
        assert [site.ask("PUT", f"{held}/hold", key) for key in (None, "dev", "law")] == [401, 403, 204]
        assert (site.ask("PUT", f"{unguarded}/hold", "root"), site.ask("DELETE", unguarded)) == (204, 204)
    assert site.manage("expired").stdout.splitlines() == [f"{held} 2002-02-02 held", f"{old} 2001-01-01 due"]

    off.unlink()
    with site.serving():  # the job has never run, so the server runs it at once
        wait_for(lambda: site.ask("GET", old) == 404)
        assert [site.ask("DELETE", held, key) for key in ("dev", "root")] == [403, 403]
        assert "legal hold" in site.text
        assert site.ask("DELETE", f"{held}/tags/legal-hold") == 403
        late = site.add("2003-03-03")
        assert "expire-images" in site.manage("jobs", "list").stdout
    with site.serving():  # a restart does not repeat it
        refused = site.manage("expired", "--check")
        assert (refused.returncode, refused.stderr) == (1, "glance-manage: Expired images remain: 2.\n")
        assert site.ask("GET", late) == 200
        (tmp_path / "policy.yaml").write_text('"set_legal_hold": "user_id:dana"\n')
        assert [site.ask("DELETE", f"{held}/hold", key) for key in ("law", "dev")] == [403, 204]
        assert site.manage("jobs", "run", "expire-images").returncode == 0
        assert [site.ask("GET", image) for image in (held, late, fresh)] == [404, 404, 200]
    assert [file.name for file in (tmp_path / "images").iterdir() if file.is_file()] == [fresh]


def test_the_sample_policy_has_the_rule():
    sample = run("oslopolicy-sample-generator", "--namespace", "glance").stdout
    assert '#"set_legal_hold": "rule:context_is_admin or (role:legal and project_id:%(owner)s)"' in sample


class TestKeys(AuthenticatorContract):
    @pytest.fixture
    def authenticator(self, make_glance_plugin):
        return make_glance_plugin(PLUGINS["site-key"].load(), {"site_keys": {"key": "0pen-sesame dana p1 reader"}})

    @pytest.fixture
    def good_request(self):
        return Request.blank("/v2/images", headers={"X-Site-Key": "0pen-sesame"})

    @pytest.fixture
    def wrong_request(self):
        return Request.blank("/v2/images", headers={"X-Site-Key": "0pen-barley"})

    @pytest.fixture
    def caller(self):
        return Caller(user_id="dana", project_id="p1", roles={"reader"})


class TestHooks(HookContract):
    @pytest.fixture(params=["site-expiry", "site-veto"])
    def factory(self, request):
        return PLUGINS[request.param].load()


class TestCommands(CommandContract):
    @pytest.fixture
    def commands(self):
        return PLUGINS["site-report"].load()
