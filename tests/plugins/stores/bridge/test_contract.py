"""The store contract through the bridge, over the drivers of glance_store that need no cluster."""

import functools
from importlib.util import find_spec

import pytest

from glance_core.testing import StoreContract
from tests.support.bridge import MIB, LongAttempts, attempt, bridged, noise, single
from tests.support.programs import absent
from tests.support.s3 import SECRET_KEY, store_options


@pytest.fixture(scope="module", autouse=True)
def _glance_store():
    if not find_spec("glance_store"):
        absent("glance_store")


class TestFileDriver(StoreContract, LongAttempts):
    @pytest.fixture(scope="class")
    @classmethod
    def folder(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("images")

    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, folder, tmp_path_factory):
        return bridged(tmp_path_factory.mktemp("store"), "file", {"filesystem_store_datadir": folder})

    @pytest.fixture
    def contents(self, folder):
        return lambda: set(folder.iterdir())


@pytest.fixture(scope="module")
def s3(seaweedfs):
    from glance_store._drivers.s3 import Store

    with pytest.MonkeyPatch.context() as patch:
        # The driver builds a client for every operation, which takes longer than the operation.
        create, drivers = Store._create_s3_client, []
        client = functools.cache(lambda: create(drivers[0]))
        patch.setattr(Store, "_create_s3_client", lambda driver: drivers.append(driver) or client())
        yield seaweedfs


class TestS3Driver(StoreContract, LongAttempts):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, s3, tmp_path_factory):
        parts = {"large_object_size": 6, "large_object_chunk_size": 5}
        options = store_options(s3.port, s3.bucket, bucket_url_format="path", region_name="us-east-1", **parts)
        return bridged(tmp_path_factory.mktemp("store"), "s3", options, single)

    @pytest.fixture
    def contents(self, s3):
        return lambda: s3.contents(s3.bucket)

    @pytest.fixture
    def secrets(self):
        return [SECRET_KEY]

    def test_an_abort_ends_a_multipart_upload(self, store, contents):
        before, writer = contents(), store.create(attempt(size=20 * MIB))
        writer.write(noise(12 * MIB))

        assert contents() != before
        writer.abort()
        assert contents() == before
