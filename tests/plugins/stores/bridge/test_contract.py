"""The store contract through the bridge, over the drivers of glance_store that need no cluster."""

import functools
from importlib.util import find_spec

import pytest

from glance_core.errors import Conflict, StoreUnavailable
from glance_core.ports import Access, Fence, Read
from glance_core.testing import StoreContract
from tests.support.bridge import CALLER, MIB, LongAttempts, attempt, bridged, noise, single
from tests.support.config import mode_of, moved_away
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

    @pytest.fixture
    def outage(self, folder):
        return lambda: moved_away(folder)

    def test_a_delete_stays_inside_the_folder(self, store, put, folder, tmp_path):
        (outside := tmp_path / "disk").write_bytes(b"theirs")
        (tmp_path / "alias").symlink_to(folder)
        own = folder / put(b"ours").rpartition("/")[2]

        for path in (outside, f"{folder}/../{tmp_path.name}/disk", tmp_path / "alias" / own.name):
            store.delete(f"file://{path}", attempt())

        assert (outside.exists(), own.exists()) == (True, False)

    def test_a_delete_that_freezes_after_its_fence_spares_a_later_commit(self, store, put):
        def freeze():
            if later:
                raise Conflict("The lease is lost.")
            store.delete(url, attempt())
            later.append(store.create(attempt(url.rpartition("/")[2])).commit())

        url, later = put(b""), []

        with pytest.raises(Conflict):
            store.delete(url, Access(caller=CALLER, fence=Fence(confirm=freeze, seconds=1)))
        assert store.stat(url, attempt()).size == 0

    @pytest.mark.parametrize(("perm", "modes"), [(None, (0o750, 0o640, 0o640)), (644, (0o755, 0o644, 0o644))])
    def test_files_are_closed_to_others_unless_configured(self, tmp_path, usual_umask, perm, modes):
        options = {"filesystem_store_datadir": (new := tmp_path / "new"), "filesystem_store_file_perm": perm}
        writer = bridged(tmp_path, "file", options).create(request := attempt())
        partial = mode_of(next(new.iterdir()))
        writer.commit()

        assert (mode_of(new), partial, mode_of(new / request.image_id)) == modes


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

    def test_another_bucket_is_left_alone(self, s3, store):
        s3.client.put_object(Bucket=(other := s3.new_bucket()), Key="private", Body=b"")

        store.delete(f"s3://127.0.0.1:{s3.port}/{other}/private", attempt())

        assert s3.contents(other) == {"private"}

    def test_a_missing_bucket_is_not_missing_data(self, s3, tmp_path):
        store = bridged(tmp_path, "s3", store_options(s3.port, "absent", region_name="us-east-1"), single)

        for action in (store.open, store.stat, store.delete):
            with pytest.raises(StoreUnavailable, match="no bucket absent"):
                action(f"s3://127.0.0.1:{s3.port}/absent/image", Read(caller=CALLER))

    def test_an_abort_ends_a_multipart_upload(self, store, contents):
        before, writer = contents(), store.create(attempt(size=20 * MIB))
        writer.write(noise(12 * MIB))

        assert contents() != before
        writer.abort()
        assert contents() == before
