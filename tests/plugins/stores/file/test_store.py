import errno
import json
import os
import stat
import uuid

import pytest

from glance_core import Caller, PluginContext
from glance_core.errors import AlreadyStored, ConfigError, StoreFull, StoreUnavailable
from glance_core.ports import Write
from glance_core.testing import StoreContract
from glance_plugins.stores.file import FileStore, block_writer
from tests.support.config import moved_away

MIB = 1 << 20


def file_store(tmp_path, *lines):
    config = tmp_path / "store.conf"
    config.write_text("\n".join(["[DEFAULT]", f"filesystem_store_datadir = {tmp_path / 'images'}", *lines]))
    return FileStore(PluginContext.from_config(config))


def begin(store, size=None):
    return store.create(Write(caller=Caller(), image_id=str(uuid.uuid4()), attempt_id="a", size=size))


def path_of(store, data):
    writer = begin(store)
    try:
        writer.write(data)
        return writer.commit().url.removeprefix("file://")
    finally:
        writer.abort()


def failing(number):
    def fail(*arguments):
        raise OSError(number, os.strerror(number))

    return fail


class TestFileStore(StoreContract):
    @pytest.fixture(params=["plain", "thin", "no hard links"])
    def store(self, request, tmp_path, monkeypatch):
        if request.param == "no hard links":
            monkeypatch.setattr(os, "link", failing(errno.EPERM))
        return file_store(tmp_path, f"filesystem_thin_provisioning = {request.param == 'thin'}")

    @pytest.fixture
    def contents(self, tmp_path):
        return lambda: set((tmp_path / "images").iterdir())

    @pytest.fixture
    def outage(self, tmp_path):
        return lambda: moved_away(tmp_path / "images")


class OverwritingStore(FileStore):
    def create(self, request):
        (self._folders[0] / request.image_id).unlink(missing_ok=True)
        return super().create(request)


def test_the_contract_fails_a_store_that_overwrites(tmp_path):
    file_store(tmp_path)
    store, caller = OverwritingStore(PluginContext.from_config(tmp_path / "store.conf")), Caller()

    def begin(image_id):
        return store.create(Write(caller=caller, image_id=image_id, attempt_id=uuid.uuid4().hex))

    with pytest.raises(pytest.fail.Exception, match=AlreadyStored.__name__):
        StoreContract().test_the_first_commit_wins(store, begin, caller)


def test_commit_syncs_the_file_before_naming_it_and_the_folder_after(tmp_path, monkeypatch):
    writer, calls = begin(file_store(tmp_path)), []
    writer.write(b"data")
    fsync, link = os.fsync, os.link
    kind = lambda descriptor: "folder" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "file"  # noqa: E731
    monkeypatch.setattr(os, "fsync", lambda descriptor: (calls.append(kind(descriptor)), fsync(descriptor)))
    monkeypatch.setattr(os, "link", lambda *paths: (calls.append("link"), link(*paths)))

    writer.commit()

    assert calls == ["file", "link", "folder"]


def test_a_failed_background_sync_fails_the_commit(tmp_path, monkeypatch):
    monkeypatch.setattr(block_writer, "_O_DIRECT", 0)
    writer = begin(file_store(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing(errno.EIO))
        writer.write(bytes(17 * MIB))

    with pytest.raises(StoreUnavailable, match="Input/output error"):
        writer.commit()
    writer.abort()
    assert not list((tmp_path / "images").iterdir())


@pytest.mark.parametrize(
    ("number", "error"),
    [(errno.ENOSPC, StoreFull), (errno.EDQUOT, StoreFull), (errno.EFBIG, StoreFull), (errno.EROFS, StoreUnavailable)],
)
@pytest.mark.parametrize("size", [4, block_writer.BLOCK_SIZE])
def test_a_failed_write_says_why(tmp_path, monkeypatch, number, error, size):
    store = file_store(tmp_path)
    monkeypatch.setattr(os, "pwrite", failing(number))

    with pytest.raises(error, match=os.strerror(number)):
        path_of(store, bytes(size))


@pytest.mark.parametrize(
    "calls",
    [
        pytest.param({"mmap.mmap": errno.ENOMEM}, id="no memory for the block"),
        pytest.param({"os.link": errno.EPERM, "pathlib.Path.replace": errno.EIO}, id="no hard links, and no rename"),
    ],
)
def test_a_writer_that_cannot_begin_or_publish_leaves_no_file(tmp_path, monkeypatch, calls):
    store = file_store(tmp_path)
    for name, number in calls.items():
        monkeypatch.setattr(name, lambda *arguments, number=number, **flags: failing(number)())

    with pytest.raises(StoreUnavailable):
        path_of(store, b"data")

    assert not list((tmp_path / "images").iterdir())


def test_thin_provisioning_leaves_holes(tmp_path):
    path = path_of(file_store(tmp_path, "filesystem_thin_provisioning = true"), b"boot" + bytes(8 * MIB))

    assert os.stat(path).st_size == 8 * MIB + 4
    assert os.stat(path).st_blocks * 512 < MIB


def test_files_get_the_configured_mode(tmp_path):
    path = path_of(file_store(tmp_path, "filesystem_store_file_perm = 0640"), b"data")

    assert stat.S_IMODE(os.stat(path).st_mode) == 0o640


def test_the_folder_with_the_highest_priority_is_used_while_it_has_room(tmp_path):
    folders = [f"filesystem_store_datadirs = {tmp_path}/{entry}" for entry in ("low:1", "high:200", "none")]
    store = file_store(tmp_path, *folders)

    assert path_of(store, b"data").startswith(f"{tmp_path}/high/")
    with pytest.raises(StoreFull):
        begin(store, size=1 << 62)


def test_a_location_carries_its_mount(tmp_path):
    mounts = [{"id": "other", "mountpoint": "/elsewhere"}, {"id": "nfs", "mountpoint": str(tmp_path)}]
    (tmp_path / "mounts.json").write_text(json.dumps(mounts))

    assert (
        begin(file_store(tmp_path, f"filesystem_store_metadata_file = {tmp_path}/mounts.json")).commit().metadata
        == (mounts[1])
    )


@pytest.mark.parametrize(
    "line",
    [
        "filesystem_store_file_perm = 999",
        "filesystem_store_file_perm = 044",
        "filesystem_store_datadirs = /a:high",
        "filesystem_store_datadirs = /a:--1",
        "filesystem_store_datadir =",
        "filesystem_store_datadir = /dev/null/images",
    ],
)
def test_a_bad_option_is_named(tmp_path, line):
    with pytest.raises(ConfigError, match=rf"store\.conf: \[DEFAULT\] {line.split()[0]}: "):
        file_store(tmp_path, line)
