"""A file holds what was written, with direct writes or buffered ones. With thin provisioning it takes little room."""

import errno
import fcntl
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glance_core import Glance
from glance_core.ports import Payload
from glance_plugins.cli import manage
from glance_plugins.imports.injection import Injection
from glance_plugins.stores.file import block_writer
from glance_plugins.stores.file.block_writer import BLOCK_SIZE, HOLE_SIZE, BlockWriter
from tests.support.catalog import queued, stored
from tests.support.config import STORES
from tests.support.disks import MIB, noise
from tests.support.origin import LOOPBACK_ALLOWED

NOISE = noise(BLOCK_SIZE + 1)
DISK = b"boot" + bytes(9 * MIB) + noise(100_000) + bytes(7 * MIB + 3)
THIN = {store: {"filesystem_thin_provisioning": True} for store in STORES}
SIZES = st.sampled_from([0, 1, 511, 4096, HOLE_SIZE - 1, HOLE_SIZE, MIB, BLOCK_SIZE - 1, BLOCK_SIZE, BLOCK_SIZE + 1])


def written(path, chunks, *, sparse=False):
    with path.open("wb", buffering=0) as file:
        target = BlockWriter(file, sparse=sparse)
        for chunk in chunks:
            target.append(chunk)
        target.finish()
        target.close()
    return path.read_bytes()


@pytest.fixture
def writes(tmp_path, monkeypatch):
    """A list that records, for each write, whether it went past the page cache."""
    if not os.major(tmp_path.stat().st_dev):
        pytest.skip("the temporary folder is not on a block device")
    seen, pwrite = [], os.pwrite

    def noted(descriptor, *arguments):
        seen.append(bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_DIRECT))
        return pwrite(descriptor, *arguments)

    monkeypatch.setattr(os, "pwrite", noted)
    monkeypatch.setattr(block_writer, "DIRECT_GRACE_SECONDS", 3600)
    return seen


@given(runs=st.lists(st.tuples(SIZES, st.booleans()), max_size=5), sparse=st.booleans())
@settings(max_examples=40)
def test_the_file_holds_exactly_the_chunks(tmp_path_factory, runs, sparse):
    chunks = [bytes(size) if is_zeros else NOISE[:size] for size, is_zeros in runs]

    assert written(tmp_path_factory.getbasetemp() / "written", chunks, sparse=sparse) == b"".join(chunks)


def test_whole_blocks_go_past_the_cache_and_the_end_through_it(tmp_path, writes):
    assert written(tmp_path / "file", [NOISE, NOISE]) == NOISE * 2
    assert writes == [True, True, False]


def test_a_slow_disk_gets_the_rest_through_the_cache(tmp_path, writes, monkeypatch):
    monkeypatch.setattr(block_writer, "DIRECT_GRACE_SECONDS", -1)

    assert written(tmp_path / "file", [NOISE, NOISE]) == NOISE * 2
    assert writes == [True, False, False]


def test_a_file_system_that_refuses_direct_writes_gets_plain_ones(tmp_path, writes, monkeypatch):
    pwrite = os.pwrite

    def refusing(descriptor, *arguments):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_DIRECT:
            raise OSError(errno.EINVAL, "Invalid argument")
        return pwrite(descriptor, *arguments)

    monkeypatch.setattr(os, "pwrite", refusing)

    assert written(tmp_path / "file", [NOISE, NOISE]) == NOISE * 2
    assert writes == [False, False, False]


def is_thin(path):
    return path.read_bytes() == DISK and path.stat().st_blocks * 512 < MIB


def imported(glance, image_id, method, parameters=None):
    admin = glance.as_admin()
    assert admin.tasks.wait(admin.imports.start(image_id, method, parameters, all_stores=True).id).status == "success"


def test_local_mode_keeps_an_upload_sparse(tmp_path):
    with Glance.open(tmp_path) as glance:
        image_id = stored(glance, data=DISK)

    assert [is_thin(path) for path in tmp_path.rglob(image_id)] == [True]


def test_without_thin_provisioning_every_block_is_allocated(glance, tmp_path):
    assert (tmp_path / "store1" / stored(glance, data=DISK)).stat().st_blocks * 512 >= len(DISK)


def test_staged_data_and_its_copies_are_sparse(make_glance, tmp_path):
    glance = make_glance(THIN)
    glance.as_admin().imports.stage(image_id := queued(glance), DISK)
    assert is_thin(tmp_path / "staging" / image_id)

    imported(glance, image_id, "glance-direct")

    assert all(is_thin(tmp_path / store / image_id) for store in STORES)


def test_an_import_by_url_is_sparse_and_so_is_a_steps_scratch_file(make_glance, tmp_path, origin, monkeypatch):
    verdicts = []

    def spooling(step, payload, request, workspace):
        verdicts.append(is_thin(path := workspace.spool(payload)))
        return Payload(stream=path.open("rb"), disk_format="raw", container_format="bare")

    monkeypatch.setattr(Injection, "apply", spooling)
    steps = {"image_import_opts": {"image_import_plugins": "[inject_image_metadata]"}}
    glance = make_glance(THIN | LOOPBACK_ALLOWED | steps)

    imported(glance, image_id := queued(glance), "web-download", {"uri": origin.serve("/disk", DISK)})

    assert verdicts == [True]
    assert all(is_thin(tmp_path / store / image_id) for store in STORES)


def test_copies_by_import_and_by_repair_are_sparse(make_glance, tmp_path):
    glance = make_glance(THIN)
    imported(glance, image_id := stored(glance, data=DISK), "copy-image")
    assert all(is_thin(tmp_path / store / image_id) for store in STORES)

    (tmp_path / "store2" / image_id).unlink()
    manage.main(["--config-dir", str(tmp_path / "etc"), "store", "check", "--repair"])

    assert is_thin(tmp_path / "store2" / image_id)
