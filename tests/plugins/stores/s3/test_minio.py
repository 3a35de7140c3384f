"""The S3 store on MinIO, which has users' rights and versions."""

import contextlib

import pytest

from glance_core import Caller, PluginContext
from glance_core.errors import DataNotFound, StoreUnavailable
from glance_core.ports import Access, Write
from glance_core.testing import StoreContract
from glance_plugins.stores.s3 import S3Store
from tests.plugins.stores.s3.test_repair import in_brief
from tests.plugins.stores.s3.test_store import begin, read
from tests.support.catalog import stored
from tests.support.config import write_config
from tests.support.disks import MIB
from tests.support.s3 import ACCESS_KEY, SMALL_PARTS, MinIO, store_options

ACCESS = Access(caller=Caller())
ATTEMPT = Write(caller=Caller(), image_id="11111111-2222-3333-4444-555555555555", attempt_id="a")
RIGHT_TO_LIST = "s3:ListBucketMultipartUploads"


@pytest.fixture
def make_store(minio, tmp_path):
    def make(bucket, **options):
        etc = write_config(tmp_path, {"DEFAULT": store_options(minio.port, bucket, **SMALL_PARTS | options)})
        return stack.enter_context(contextlib.closing(S3Store(PluginContext.from_config(etc))))

    with contextlib.ExitStack() as stack:
        yield make


class TestWithTheAdvisedRightsInAVersionedBucket(StoreContract):
    @pytest.fixture
    def bucket(self, minio):
        return minio.new_bucket(versioned=True)

    @pytest.fixture
    def store(self, make_store, bucket):
        return make_store(bucket)

    @pytest.fixture
    def contents(self, minio, bucket):
        return lambda: minio.contents(bucket)


class TestWithOnlyTheRightsThatGlanceNeeds(StoreContract):
    @pytest.fixture
    def bucket(self, minio):
        return minio.new_bucket()

    @pytest.fixture
    def store(self, make_store, bucket):
        return make_store(bucket, access_key=MinIO.LEAST_KEY)

    @pytest.fixture
    def contents(self, minio, bucket):
        return lambda: minio.contents(bucket)

    # These two promises take the right to list uploads. Without it the store goes on, and names the right.

    def test_abandon_discards_unfinished_data(self, store, caplog):
        (writer := store.create(ATTEMPT)).write(bytes(6 * MIB))

        assert store.abandon(ATTEMPT) == []
        assert RIGHT_TO_LIST in caplog.text
        assert ATTEMPT.image_id in caplog.text
        writer.abort()

    def test_an_unfinished_attempt_is_listed_as_one_and_can_be_discarded(self, store, caplog):
        (writer := store.create(ATTEMPT)).write(bytes(6 * MIB))

        assert list(store.entries(ATTEMPT)) == []
        assert RIGHT_TO_LIST in caplog.text
        writer.abort()


def test_wrong_keys_are_not_taken_for_a_missing_right(minio, make_store, caplog):
    store = make_store(minio.new_bucket(), secret_key="mistaken")

    with pytest.raises(StoreUnavailable, match="check the keys"):
        store.abandon(ATTEMPT)
    assert RIGHT_TO_LIST not in caplog.text


@pytest.mark.parametrize(("key", "found"), [(MinIO.LEAST_KEY, []), (ACCESS_KEY, [("partial", "s3", "done")])])
def test_a_check_finds_the_buckets_own_uploads_if_it_may(minio, make_glance, monkeypatch, key, found):
    monkeypatch.setenv("OS_REPAIR__GRACE_SECONDS", "0")
    ours, other = minio.new_bucket(), minio.new_bucket()
    config = {"DEFAULT": {"enabled_backends": "store1:file,s3:s3"}}
    glance = make_glance(config | {"s3": store_options(minio.port, ours, access_key=key)})
    minio.client.create_multipart_upload(Bucket=ours, Key=stored(glance, "s3"))
    minio.client.create_multipart_upload(Bucket=other, Key="another's")

    assert in_brief(glance.as_admin().storage.check(verify=True, repair=True)) == found


def test_a_delete_in_a_versioned_bucket_can_be_undone_and_the_log_says_so(minio, make_store, caplog):
    caplog.set_level("INFO", "glance")
    store = make_store(bucket := minio.new_bucket(versioned=True))
    url = begin(store, b"data").commit().url

    store.delete(url, ACCESS)

    with pytest.raises(DataNotFound):
        read(store, url)
    [version] = minio.client.list_object_versions(Bucket=bucket)["Versions"]
    assert f"{version['Key']} stays in the bucket as version {version['VersionId']}" in caplog.text
