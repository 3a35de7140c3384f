"""Data on its way in, through the library."""

import hashlib
import io
import os
import threading
import tracemalloc
from pathlib import Path

import pytest

from glance_core.errors import Conflict, Forbidden, Gone, Invalid, InvalidImageData, LimitExceeded, StoreUnavailable
from tests.support.config import data_files, open_glance
from tests.support.disks import MIB, noise

DATA = noise(2 * MIB + 5)


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="module")
def glance(workdir):
    with open_glance(workdir) as service:
        yield service


class Trickle(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 70_001))


def overwriting_one_buffer():
    buffer = bytearray(MIB)
    source = io.BytesIO(DATA)
    while size := source.readinto(buffer):
        yield memoryview(buffer)[:size]


def clearing_one_buffer():
    buffer = bytearray()
    for start in range(0, len(DATA), 500_000):
        buffer += DATA[start : start + 500_000]
        yield buffer
        buffer.clear()


def failing(error):
    yield DATA
    raise error


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(lambda: DATA, id="bytes"),
        pytest.param(lambda: bytearray(DATA), id="bytearray"),
        pytest.param(lambda: memoryview(DATA), id="memoryview"),
        pytest.param(lambda: io.BytesIO(DATA), id="file"),
        pytest.param(lambda: Trickle(DATA), id="file with short reads"),
        pytest.param(lambda: [DATA[:1], b"", DATA[1 : MIB + 1], DATA[MIB + 1 :]], id="uneven and empty pieces"),
        pytest.param(overwriting_one_buffer, id="one buffer, overwritten"),
        pytest.param(
            clearing_one_buffer,
            id="one buffer, cleared",
        ),
    ],
)
def test_every_kind_of_source_is_stored_and_measured(images, queued, source):
    image = images.upload(queued(images), source())

    assert (image.status, image.size, image.virtual_size) == ("active", len(DATA), len(DATA))
    assert image.checksum == hashlib.md5(DATA).hexdigest()
    assert (image.os_hash_algo, image.os_hash_value) == ("sha512", hashlib.sha512(DATA).hexdigest())
    assert images.get(image.id) == image
    with images.download(image.id) as data:
        assert data.read() == DATA


REFUSALS = {
    "text-mode file": (lambda: io.StringIO("text"), {}, Invalid, "'rb'"),
    "empty text-mode file": (lambda: io.StringIO(), {}, Invalid, "'rb'"),
    "a file's name": (lambda: "disk.raw", {}, Invalid, "must be bytes"),
    "a missing file": (lambda: Path("disk.raw"), {}, Invalid, "No such file"),
    "None": (lambda: None, {}, Invalid, "must be bytes"),
    "source that raises": (lambda: failing(OSError("unplugged")), {}, OSError, "unplugged"),
    "Ctrl-C": (lambda: failing(KeyboardInterrupt()), {}, KeyboardInterrupt, None),
    "a byte short": (lambda: DATA, {"size": len(DATA) + 1}, Invalid, "ended after"),
    "a byte long": (lambda: DATA, {"size": len(DATA) - 1}, Invalid, "longer than"),
    "negative size": (lambda: DATA, {"size": -1}, Invalid, "size"),
    "wrong digest": (lambda: DATA, {"digests": {"sha256": "0" * 64}}, Invalid, hashlib.sha256(DATA).hexdigest()),
    "unknown hash": (lambda: DATA, {"digests": {"crc": "0" * 8}}, Invalid, "crc"),
    "hash of no fixed length": (lambda: DATA, {"digests": {"shake_128": "0" * 8}}, Invalid, "shake_128"),
    "digest not in hex": (lambda: DATA, {"digests": {"md5": "z" * 32}}, Invalid, "hex"),
    "unknown store": (lambda: DATA, {"store": "nowhere"}, Invalid, "store1, store2, store3"),
}


@pytest.mark.parametrize(("source", "options", "error", "words"), REFUSALS.values(), ids=REFUSALS)
def test_a_failed_upload_leaves_nothing_and_can_be_repeated(images, queued, workdir, source, options, error, words):
    image, files, threads = queued(images), data_files(workdir), set(threading.enumerate())

    with pytest.raises(error, match=words):
        images.upload(image, source(), **options)

    after = images.get(image)
    assert (after.status, after.size, after.checksum, after.locations) == ("queued", None, None, ())
    assert data_files(workdir) == files
    assert set(threading.enumerate()) <= threads
    assert images.upload(image, b"again").size == 5


def test_right_size_and_digests_pass(images, queued):
    digests = {"md5": hashlib.md5(DATA).hexdigest().upper(), "sha1": hashlib.sha1(DATA).hexdigest()}

    assert images.upload(queued(images), DATA, size=len(DATA), digests=digests).status == "active"


def test_data_of_another_format_is_refused(images, workdir):
    image, files = images.create(disk_format="qcow2", container_format="bare"), data_files(workdir)

    with pytest.raises(InvalidImageData):
        images.upload(image.id, DATA)

    assert data_files(workdir) == files


def test_an_active_image_keeps_its_data(images, stored):
    image = stored(images, b"first")

    with pytest.raises(Conflict):
        images.upload(image, b"second")

    with images.download(image) as data:
        assert data.read() == b"first"


def test_a_running_upload_is_neither_visible_nor_disturbed(images, queued, workdir):
    image = queued(images)

    def source():
        yield DATA
        assert images.get(image).status == "saving"
        assert not (workdir / "store1" / image).exists()
        with pytest.raises(Conflict):
            images.upload(image, b"rival")
        with pytest.raises(Forbidden):
            images.update(image, disk_format="qcow2")
        images.update(image, name="renamed", properties={"added": "meanwhile"})

    done = images.upload(image, source())

    assert (done.size, done.name, done.properties) == (len(DATA), "renamed", {"added": "meanwhile"})


def test_deleting_the_image_ends_its_upload(images, queued, workdir):
    image, files = queued(images), data_files(workdir)

    def source():
        yield DATA
        images.delete(image)

    with pytest.raises(Gone):
        images.upload(image, source())

    assert data_files(workdir) == files


def test_file_and_folder_are_synced_before_the_image_is_active(images, queued, workdir, monkeypatch):
    image, synced, fsync = queued(images), {}, os.fsync

    def watched(descriptor):
        fsync(descriptor)
        synced[os.fstat(descriptor).st_ino] = images.get(image).status

    monkeypatch.setattr(os, "fsync", watched)
    images.upload(image, DATA)

    assert synced == {path.stat().st_ino: "saving" for path in (workdir / "store1", workdir / "store1" / image)}


def test_memory_does_not_grow_with_the_image(images, queued):
    image = queued(images)
    tracemalloc.start()
    try:
        images.upload(image, (bytes([number]) * MIB for number in range(64)))
        with images.download(image) as data:
            size = sum(map(len, iter(data.read1, b"")))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    images.delete(image)

    assert size == 64 * MIB
    assert peak < 20 * MIB


def test_size_cap(make_glance, queued, tmp_path):
    images = make_glance({"DEFAULT": {"image_size_cap": 1000}}).as_admin().images
    image = queued(images)

    with pytest.raises(LimitExceeded, match="1000 bytes"):
        images.upload(image, bytes(1001))
    with pytest.raises(LimitExceeded):
        images.upload(image, failing(AssertionError("read though declared too large")), size=1001)
    with pytest.raises(LimitExceeded):
        images.upload(image, iter(lambda: DATA, None))

    assert not data_files(tmp_path)
    assert images.upload(image, bytes(1000)).size == 1000


def test_storage_quota_is_the_owners_and_is_freed_by_deletion(make_glance, member, queued, stored):
    glance = make_glance({"DEFAULT": {"user_storage_quota": "1KB"}})
    images = member(glance).images
    first = stored(images, bytes(1000))

    with pytest.raises(LimitExceeded, match="24 bytes are left"):
        glance.as_admin().images.upload(queued(images), bytes(25))
    stored(images, bytes(24))
    stored(member(glance, "p2").images, bytes(1024))
    images.delete(first)
    stored(images, bytes(1000))


def test_storage_quota_counts_an_upload_that_finished_meanwhile(make_glance, member, stored, tmp_path):
    images = member(make_glance({"DEFAULT": {"user_storage_quota": 1000}})).images

    def overtaken():
        yield bytes(600)
        stored(images, bytes(600))

    with pytest.raises(LimitExceeded):
        stored(images, overtaken())

    assert len(data_files(tmp_path)) == 1


def test_hashing_algorithm_is_the_operators_choice(make_glance, queued):
    images = make_glance({"DEFAULT": {"hashing_algorithm": "sha256"}}).as_admin().images

    image = images.upload(queued(images), b"data")

    assert (image.os_hash_algo, image.os_hash_value) == ("sha256", hashlib.sha256(b"data").hexdigest())


def test_a_store_that_has_lost_its_folder_is_unavailable(make_glance, queued, tmp_path):
    images = make_glance().as_admin().images
    image = queued(images)
    (tmp_path / "store1").rmdir()

    with pytest.raises(StoreUnavailable) as refusal:
        images.upload(image, b"data")

    assert str(tmp_path) not in str(refusal.value)
    assert images.upload(image, b"data", store="store2").locations[0].store == "store2"
