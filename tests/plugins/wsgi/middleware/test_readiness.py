"""/readiness: each way in which a part fails, and what a probe may cost."""

import errno
import logging
import os
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from glance_core import PluginContext
from glance_core.errors import ConfigError, StoreUnavailable, Unavailable
from glance_core.ports import hookimpl
from glance_plugins.stores.file import FileStore
from glance_plugins.wsgi import Route, make_app, no_content
from tests.support.bridge import attempt, bridged, named, single
from tests.support.client import Client, until
from tests.support.config import moved_away, write_config
from tests.support.databases import run_sql
from tests.support.processes import free_port
from tests.support.s3 import ACCESS_KEY, READER_KEY, SECRET_KEY, store_options

UNCACHED = {"readiness": {"cache_seconds": 0, "timeout_seconds": 30}}


def failing(api):
    answer = api.acting_as({}).get("/readiness")
    assert (answer.status, answer.json["ready"]) == ((503, False) if answer.json["failing"] else (200, True))
    return answer.json["failing"]


class Bringing:
    def __init__(self, checks):
        self.checks = checks

    @hookimpl
    def readiness_checks(self):
        return self.checks


@pytest.fixture
def with_checks(make_glance_service):
    def make(checks, **options):
        glance = make_glance_service({"readiness": options}, hooks={"mine": lambda context: Bringing(checks)})
        return Client(make_app(glance))

    return make


def test_only_the_default_store_counts_and_liveness_does_not_care(make_api, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    api = make_api(UNCACHED)
    caplog.clear()
    with moved_away(tmp_path / "store2"):
        assert failing(api) == {}
    with moved_away(tmp_path / "store1"):
        assert failing(api) == failing(api) == {"store": "The file store's folder is missing."}
        assert (api.get("/healthcheck").status, api.call("HEAD", "/readiness/").status) == (200, 503)
    assert failing(api) == {}

    assert caplog.messages == [
        f"Not ready: store: The file store's folder is missing. Path: {tmp_path}/store1",
        "Ready again: store",
    ]
    assert list((tmp_path / "store1").iterdir()) == []
    assert api.call("POST", "/readiness").status == 405


def test_the_health_checks_file_and_a_closed_service(make_glance, tmp_path):
    glance = make_glance({"healthcheck": {"disable_by_file_path": tmp_path / "off"}})
    api = Client(make_app(glance))

    (tmp_path / "off").touch()
    assert failing(api) == {"service": "The health check is disabled by its file."}
    (tmp_path / "off").unlink()
    glance.close()
    assert failing(api) == {"service": "The service is closed."}


@contextmanager
def without_root():
    was = os.geteuid()
    os.seteuid(was or 65534)
    try:
        yield
    finally:
        os.seteuid(was)


@pytest.mark.parametrize("is_bridged", [False, True])
def test_a_folder_that_takes_uploads_must_be_writable(tmp_path, is_bridged):
    with tempfile.TemporaryDirectory() as name:  # pytest's folders are closed to other users
        new, old = Path(name, "new"), Path(name, "old")
        folders = f"{new}:2\nfilesystem_store_datadirs = {old}:1"
        options = {"filesystem_store_datadirs": folders, "filesystem_store_datadir": ""}
        context = PluginContext.from_config(write_config(tmp_path, {"DEFAULT": options}))
        store = bridged(tmp_path, "file", options, single) if is_bridged else FileStore(context)
        for folder, mode in ((Path(name), 0o755), (new, 0o777), (old, 0o555)):
            folder.chmod(mode)
        with without_root():
            store.check_readiness(attempt())
        new.chmod(0o555)
        with without_root(), pytest.raises(StoreUnavailable, match="Permission"):
            store.check_readiness(attempt())


@pytest.mark.parametrize(
    ("code", "expected"),
    [(errno.ENOSPC, {}), (errno.EROFS, {"store": "The file store cannot write to its folder: Read-only file system."})],
)
def test_a_full_disk_is_ready_and_a_read_only_one_is_not(make_api, monkeypatch, code, expected):
    def refuse(**options):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)

    assert failing(make_api()) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        pytest.param({}, None, id="good"),
        pytest.param({"bucket": "absent", "create_bucket_on_put": True}, None, id="to be made"),
        pytest.param({"bucket": "absent"}, "bucket is missing", id="missing"),
        pytest.param({"secret_key": "wrong"}, "403", id="wrong key"),
        pytest.param({"access_key": READER_KEY}, "cannot write to its bucket", id="read-only key"),
        pytest.param({"host": f"http://127.0.0.1:{free_port()}"}, "cannot be reached", id="down"),
    ],
)
def test_s3(make_api, seaweedfs, options, cause):
    before = seaweedfs.contents(seaweedfs.bucket)

    found = failing(make_api(named("s3", store_options(seaweedfs.port, seaweedfs.bucket, **options)) | UNCACHED))

    assert cause in found["store"] if cause else found == {}
    assert not any(secret in str(found) for secret in (ACCESS_KEY, READER_KEY, SECRET_KEY, "127.0.0.1"))
    assert seaweedfs.contents(seaweedfs.bucket) == before
    assert "absent" not in str(seaweedfs.client.list_buckets())


def test_a_store_with_no_check_of_its_own_is_asked_to_find(make_glance_service, tmp_path):
    def older_store(context):
        store = FileStore(context)
        return SimpleNamespace(**{name: getattr(store, name) for name in vars(FileStore) if "_" not in name})

    config = {"older": {"filesystem_store_datadir": tmp_path / "older"}, "glance_store": {"default_backend": "older"}}
    api = Client(make_app(make_glance_service(config | UNCACHED, stores={"older": older_store})))

    assert failing(api) == {}
    with moved_away(tmp_path / "older"):
        assert list(failing(api)) == ["store"]


@pytest.mark.parametrize("server", ["mariadb", "postgresql"])
def test_a_database_that_is_down_or_read_only(make_glance, request, server):
    database = request.getfixturevalue(server)
    glance = make_glance(UNCACHED, database=(url := database.new_database()))
    api = Client(make_app(glance))
    assert failing(api) == {}

    database.stop()
    try:
        assert failing(api) == {"database": "The database cannot be reached."}
    finally:
        database.start()
    until(lambda: failing(api) == {})

    if server == "mariadb":  # its read_only does not bind root
        on, off = (f"SET GLOBAL tx_read_only = {value}" for value in (1, 0))
    else:
        on, off = f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = on", "SELECT 1"
    run_sql(database.url(), on)
    try:
        glance._assembly.repository.disconnect()
        assert failing(api) == {"database": "The database refuses to write."}
    finally:
        run_sql(database.url(), off)


def test_a_frozen_database(make_api, mariadb):
    api = make_api({"readiness": {"cache_seconds": 0, "timeout_seconds": 1}}, database=mariadb.new_database())
    until(lambda: failing(api) == {})

    mariadb.daemon.process.send_signal(signal.SIGSTOP)
    try:
        until(lambda: failing(api) == {"database": "It did not answer within 1 s."})
    finally:
        mariadb.daemon.process.send_signal(signal.SIGCONT)
    until(lambda: failing(api) == {})


def test_a_check_that_hangs_runs_once_and_holds_nobody_past_the_deadline(with_checks):
    thawed, calls = threading.Event(), []
    api = with_checks({"slow": lambda: calls.append(thawed.wait(30))}, cache_seconds=0, timeout_seconds=0.3)
    threads, began = threading.active_count(), time.monotonic()

    with ThreadPoolExecutor(10) as pool:
        causes = {each["slow"] for each in pool.map(failing, [api] * 100)}

    assert (causes, time.monotonic() - began < 10) == ({"It did not answer within 0.3 s."}, True)
    until(lambda: threading.active_count() <= threads + 1)
    thawed.set()
    assert until(lambda: calls) == [True]
    until(lambda: "slow" not in failing(api))


def test_a_check_that_passes_late_fails(with_checks):
    passed = threading.Event()
    api = with_checks({"slow": lambda: time.sleep(0.1) or passed.set()}, cache_seconds=60, timeout_seconds=0.05)

    failing(api)
    passed.wait()
    time.sleep(0.05)

    assert "slow" in failing(api)


def test_verdicts_are_kept_and_show_nothing_private(with_checks):
    def refuse():
        calls.append(1)
        error = Unavailable("Its certificate is not trusted.")
        error.add_note("Host: private")
        raise error

    calls = []
    api = with_checks({"keystone": refuse, "bug": lambda: {}["secret"], "false": lambda: False}, cache_seconds=60)

    assert failing(api) == failing(api)
    assert failing(api) == {
        "keystone": "Its certificate is not trusted.",
        "bug": "An unexpected KeyError occurred.",
        "false": "Its check returned a value; a check fails by raising, and returns nothing.",
    }
    assert calls == [1]


@pytest.mark.parametrize("checks", [[print], {"database": print}, {"No Name": print}, {"mine": 1}])
def test_a_malformed_check_stops_start_up(with_checks, checks):
    with pytest.raises(ConfigError, match="readiness"):
        with_checks(checks)


def test_a_plugins_own_route_takes_its_place(make_glance_service):
    route = Route("GET", "/readiness", lambda *_: no_content(), anonymous=True)

    assert Client(make_app(make_glance_service(routes={"own": lambda context: [route]}))).get(route.path).status == 204


@pytest.mark.parametrize("options", [{"bucket": "absent"}, {"secret_key": "wrong-s3cret"}])
def test_the_bridged_s3_driver(seaweedfs, tmp_path, options):
    store = bridged(tmp_path, "s3", store_options(seaweedfs.port, seaweedfs.bucket, **options))

    with pytest.raises(StoreUnavailable) as failure:
        store.check_readiness(attempt())

    assert not any(secret in str(failure.value) for secret in (ACCESS_KEY, SECRET_KEY, "s3cret"))
